/* readings.h: what each provider's headers say about its rate limits. */
#pragma once
#include "base/headers.h"
#include "policy/error_body.h"
#include "policy/meter.h"

/* Fills in one reading for each measure. False when none is usable. */
bool readings_from_headers(const struct headers *headers, int64_t wall_ms,
                           struct reading readings[MEASURE_COUNT]);

/* When the last of the limits that are spent renews, by any provider's rate-limit headers and by
 * those that OpenRouter quotes in its body. Milliseconds from now, or NO_HINT. */
int64_t hint_from_limits(const struct headers *headers, const struct error_body *error,
                         int64_t wall_ms);
