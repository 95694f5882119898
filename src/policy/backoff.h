/* backoff.h: how long to wait before trying again. */
#pragma once
#include "base/random.h"
#include "config/config.h"

/* After the given number of failures, from 1. previous_ms is the wait before the last attempt, or
 * 0. Never above max_delay. */
int64_t backoff_ms(const struct retry_policy *policy, int failures, int64_t previous_ms,
                   struct random *random);

/* What to add to a wait that an upstream asked for, so that the calls it held back do not return
 * as one: up to a tenth of it, and at most a second. At least 1, since clocks round down. */
int64_t hint_jitter_ms(const struct retry_policy *policy, int64_t wait_ms, struct random *random);
