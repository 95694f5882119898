#include "call/round.h"

#include "base/alloc.h"
#include "call/leg.h"

#include <stdarg.h>
#include <stdio.h>

enum { PATIENCE_MS = 2 };

void round_prepare(struct round_body *next, struct held *body)
{
    struct held taken = held_move(body);
    held_free(&next->body);
    next->body = taken;
    next->prompt_tokens = request_estimate_tokens(held_bytes(&taken));
    next->refers_to_state = request_find_state(held_bytes(&taken), next->state_id);
}

bool round_may_begin(const struct stage *stage, struct timer *timer)
{
    const struct call *call = stage->call;
    if (call->jobs > 0)
        timer_set(call_clock(call), timer, call_now_ms(call) + PATIENCE_MS);
    return call->jobs == 0;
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

void round_note(const struct call *call, size_t target, const char *format, ...)
{
    struct step step = step_at(call, target, STEP_REPAIR);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(step.detail, sizeof step.detail, format, arguments);
    va_end(arguments);
    ledger_add(call->ledger, &step);
}
