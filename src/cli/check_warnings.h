/* check_warnings.h: settings that are valid, but cannot do what they say. */
#pragma once
#include "config/config.h"

/* Appends a line for each. */
void check_warn(const struct route *route, struct buffer *out);

/* The same for an upstream's operations. */
void check_warn_of_contracts(const struct upstream *upstream, struct buffer *out);
