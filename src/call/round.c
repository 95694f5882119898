#include "call/round.h"

#include "base/alloc.h"

void round_prepare(struct round_body *next, struct held *body)
{
    struct held taken = held_move(body);
    held_free(&next->body);
    next->body = taken;
    next->prompt_tokens = request_estimate_tokens(held_bytes(&taken));
    next->refers_to_state = request_find_state(held_bytes(&taken), next->state_id);
}

bool round_may_begin(const struct stage *stage)
{
    return stage->call->jobs == 0;
}

static void swap_body(struct call *call, struct round_body *next)
{
    struct round_body old = {.body = call->body, .prompt_tokens = call->prompt_tokens};
    /* A body without findings is small enough to be searched here. */
    old.refers_to_state = call_find_state(call, old.state_id);
    if (!call->findings)
        call->findings = alloc_zeroed(1, sizeof *call->findings);
    call->body = next->body;
    call->prompt_tokens = next->prompt_tokens;
    call->findings->refers_to_state = next->refers_to_state;
    memcpy(call->findings->state_id, next->state_id, STATE_ID_SIZE);
    *next = old;
}

void round_begin(struct stage *stage, struct round_body *next)
{
    stage_free(stage->child);
    stage->child = NULL;
    stage->call->ledger->round_start = stage->call->ledger->step_count;
    if (next)
        swap_body(stage->call, next);
}
