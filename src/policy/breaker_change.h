/* breaker_change.h: a breaker's change of state, as a call or the fleet reports it. */
#pragma once
#include "policy/ledger.h"

struct breaker_change {
    const char *upstream;
    const char *model; /* may be empty */
    enum breaker_state from;
    enum breaker_state to;
    const char *why; /* static words */
    int64_t wall_ms;
};
