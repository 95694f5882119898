/* round.h: another run of the stages below, with another body.
 *
 *   round_prepare(&next, body)   in a chore, where the body was written
 *   round_begin(stage, &next)    on the loop, from a timer or a chore's done
 *   stage_start_child(stage, ...)
 *
 * The new body must ask for the same model, stream and stored state as the client's. */
#pragma once
#include "call/stage.h"

/* A body, with what the stages would otherwise work out from it on the loop. Zero it to start. */
struct round_body {
    struct held body;
    int64_t prompt_tokens;
    bool refers_to_state;
    char state_id[STATE_ID_SIZE];
};

/* Takes *body, frees what next held, and makes two linear passes. On any thread. */
void round_prepare(struct round_body *next, struct held *body);

/* Whether stage's child, which has ended, may be freed: no other thread is at work for the call.
 * If not, it sets timer for asking again. */
bool round_may_begin(const struct stage *stage, struct timer *timer);

/* Frees stage's child, and with it every leg and ending that came from it, so never from one of
 * its callbacks. Then swaps: the call gets next's body, and next gets the call's, to keep or free.
 * With NULL the body stays. Steps so far count no more toward the plan. */
void round_begin(struct stage *stage, struct round_body *next);

/* Adds a repair to the ledger. */
void round_note(const struct call *call, size_t target, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The ledger's last attempt, for a stage that judges its answer after it has ended. */
static inline struct step *latest_attempt(const struct call *call)
{
    return &call->ledger->steps[ledger_last_attempt(call->ledger) - call->ledger->steps];
}
