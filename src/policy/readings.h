/* readings.h: what each provider's headers say about its rate limits. */
#pragma once
#include "base/headers.h"
#include "policy/meter.h"

/* Fills in one reading for each measure. False when none is usable. */
bool readings_from_headers(const struct headers *headers, int64_t wall_ms,
                           struct reading readings[MEASURE_COUNT]);
