/* timeout_advice.h: judges a timeout by the latency that was observed under it. */
#pragma once
#include <stdint.h>

enum { ADVICE_MIN_ATTEMPTS = 20 };

struct timeout_evidence {
    int64_t timeout_ms; /* in force; 0 when unknown */
    int64_t samples;    /* attempts that answered */
    int64_t p99_ms;     /* of those */
    int64_t timeouts;   /* attempts that ran into it, whose true latency nobody knows */
};

enum timeout_finding {
    FINDING_TOO_FEW_SAMPLES,
    FINDING_FINE,
    FINDING_TOO_LOW,  /* below the p99, or with less than a quarter to spare */
    FINDING_REACHED,  /* by more than 1% of attempts, so the true p99 lies beyond it */
    FINDING_TOO_HIGH, /* over ten times the p99 */
};

const char *timeout_finding_name(enum timeout_finding finding);

struct timeout_advice {
    enum timeout_finding finding;
    int64_t suggested_ms; /* a round value; 0 when nothing should change */
};

struct timeout_advice timeout_advise(const struct timeout_evidence *evidence);
