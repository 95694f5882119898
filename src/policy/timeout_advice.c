#include "policy/timeout_advice.h"

#include "base/alloc.h"
#include "base/clock.h"

enum {
    HEADROOM = 3, /* a suggestion is this many times the p99 */
    FAR_ABOVE = 10,
    /* However fast the answers have been, a lost packet or a cold start takes seconds. */
    LOWEST_CUT_MS = 10000,
};

const char *timeout_finding_name(enum timeout_finding finding)
{
    static const char *const names[] = {
        [FINDING_TOO_FEW_SAMPLES] = "too_few_samples",
        [FINDING_FINE] = "fine",
        [FINDING_TOO_LOW] = "too_low",
        [FINDING_REACHED] = "reached",
        [FINDING_TOO_HIGH] = "too_high",
    };
    return names[finding];
}

static int64_t round_up(int64_t ms)
{
    static const int64_t seconds[] = {1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240};
    for (size_t i = 0; i < COUNT_OF(seconds); i++)
        if (ms <= seconds[i] * 1000)
            return seconds[i] * 1000;
    const int64_t five_minutes = 300000;
    return (ms + five_minutes - 1) / five_minutes * five_minutes;
}

struct timeout_advice timeout_advise(const struct timeout_evidence *evidence)
{
    int64_t timeout_ms = evidence->timeout_ms;
    int64_t attempts = evidence->samples + evidence->timeouts;
    if (timeout_ms == 0 || attempts < ADVICE_MIN_ATTEMPTS)
        return (struct timeout_advice){FINDING_TOO_FEW_SAMPLES, 0};

    int64_t p99_ms = evidence->samples > 0 ? evidence->p99_ms : 0;
    int64_t roomy_ms = p99_ms * HEADROOM;
    /* One timeout can be an accident. */
    if (evidence->timeouts > 1 && evidence->timeouts * 100 > attempts)
        return (struct timeout_advice){FINDING_REACHED, round_up(later(timeout_ms * 2, roomy_ms))};
    if (timeout_ms < p99_ms + p99_ms / 4)
        return (struct timeout_advice){FINDING_TOO_LOW, round_up(roomy_ms)};

    int64_t cut_ms = round_up(later(roomy_ms, LOWEST_CUT_MS));
    if (timeout_ms > p99_ms * FAR_ABOVE && timeout_ms >= cut_ms * 2)
        return (struct timeout_advice){FINDING_TOO_HIGH, cut_ms};
    return (struct timeout_advice){FINDING_FINE, 0};
}
