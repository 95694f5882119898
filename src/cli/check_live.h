/* check_live.h: `breakwater check --live`. */
#pragma once
#include "config/config.h"

/* Sends each target of each route one tiny request, prints a table, and returns the exit status. */
int check_live(const struct config *config);
