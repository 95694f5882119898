/* check_warnings.h: settings that are valid, but cannot do what they say. */
#pragma once
#include "config/config.h"

/* Appends a line for each. */
void check_warn(const struct route *route, struct buffer *out);
