#include "policy/backoff.h"

#include "base/clock.h"

#include <math.h>

enum { MAX_HINT_JITTER_MS = 1000 };

int64_t backoff_ms(const struct retry_policy *policy, int failures, int64_t previous_ms,
                   struct random *random)
{
    double grown = (double)policy->base_delay_ms * pow(policy->multiplier, failures - 1);
    int64_t ceiling = (int64_t)fmin(grown, (double)policy->max_delay_ms);
    switch (policy->jitter) {
    case JITTER_FULL:
        return random_between(random, 0, ceiling);
    case JITTER_EQUAL:
        return random_between(random, ceiling / 2, ceiling);
    case JITTER_DECORRELATED: {
        int64_t base = policy->base_delay_ms;
        return earlier(random_between(random, base, 3 * later(previous_ms, base)),
                       policy->max_delay_ms);
    }
    default:
        return ceiling;
    }
}

int64_t hint_jitter_ms(const struct retry_policy *policy, int64_t wait_ms, struct random *random)
{
    if (policy->jitter == JITTER_NONE)
        return 1;
    return random_between(random, 1, later(1, earlier(wait_ms / 10, MAX_HINT_JITTER_MS)));
}
