/* ending.h: what the client is told when no attempt succeeded. */
#pragma once
#include "policy/plan.h"

struct ending {
    const struct step *verbatim; /* the attempt whose answer goes back as it is; or NULL and: */
    enum error_code code;
    bool retryable;
    bool over_budget;       /* a limit of our own refused it, so there is nothing to escalate */
    int64_t retry_after_ms; /* or NO_HINT */
};

/* watched: a key or a contract says that the client wants to know whether the effect happened. */
struct ending decide_ending(const struct situation *situation, bool deadline_passed, bool watched);

/* Whether the request itself is at fault, so that nothing has failed. */
bool ending_is_verdict(const struct ending *ending);
