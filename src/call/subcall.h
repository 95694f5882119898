/* subcall.h: a request of our own to a model, on behalf of a call. It goes through failover and
 * the stages below, draws on the call's budgets, and is cancelled with it. */
#pragma once
#include "call/stage.h"

/* Its owner keeps it until the stage has ended. */
struct subcall {
    const struct route *route;
    struct held request; /* in Anthropic's API, not streamed; the stage takes it */
    int64_t deadline_ms;

    /* These are set when the stage ends or is cancelled. The step is a STEP_REPAIR with what all
     * attempts used and, if none succeeded, the last one's words. It is in no ledger yet. */
    struct held answer;
    struct step step;
};

/* A stage that emits only its end. Free it once round_may_begin. */
struct stage *subcall_new(struct call *call, struct subcall *subcall);
