/* ending.h: what the client is told when no attempt succeeded. */
#pragma once
#include "policy/plan.h"

struct ending {
    const struct step *verbatim; /* the attempt whose answer goes back as it is; or NULL and: */
    enum error_code code;
    bool retryable;
    int64_t retry_after_ms; /* or NO_HINT */
};

/* has_key: the client sent an Idempotency-Key, and so wants to know whether the effect happened. */
struct ending decide_ending(const struct situation *situation, bool deadline_passed, bool has_key);
