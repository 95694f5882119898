#include "call/allowance.h"
#include "call/failover.h"
#include "call/fitness.h"
#include "call/terms.h"

/* Node's fetch gives up on a response head after five minutes. */
enum { THREAD_HEAD_WAIT_MS = 4 * 60 * 1000 };

struct leg *failover_new_leg(struct failover *failover, size_t target, int key,
                             bool has_alternative)
{
    struct call *call = failover->stage.call;
    struct history history = history_of(call->ledger, target);
    struct leg *leg = leg_new(call, target);
    leg_use_key(leg, key);
    call->ledger->repeat = terms_repeat_at(call, leg->target);
    leg->hedge = failover->hedge;
    leg->step.streamed = call_wants_stream(call);
    leg->strip_reasoning = history.refused_reasoning;
    leg->fresh_connection = call->ledger->repeat == REPEAT_NEVER || history.needs_fresh_connection;
    leg->response_timeout_ms = response_timeout_ms(leg->target, has_alternative);
    failover->standings[target].unable = fitness_choose_dialect(call, leg);
    if (!failover->standings[target].unable)
        return leg;
    leg_free(leg);
    return NULL;
}

void failover_follow_leg(struct failover *failover, struct leg *leg)
{
    struct call *call = failover->stage.call;
    failover->leg = leg;
    failover->number = call->ledger->attempts + 1;
    call->head_wait_ms = leg->target->policy.stream.head_wait_ms;
    /* SDKs send a thread's history again only on an HTTP error, not on one in a stream. */
    if (failover->thread_holder && call->route->target_count > 1)
        call->head_wait_ms = later(call->head_wait_ms, THREAD_HEAD_WAIT_MS);
}

void failover_record_leg(struct failover *failover, struct leg *leg, struct berth *berth,
                         bool may_retry)
{
    const struct call *call = failover->stage.call;
    struct standing *standing = &failover->standings[leg->step.target];
    leg->recorded = true;
    berth_leave(berth, leg);
    if (leg->step.kind == STEP_SKIP) {
        leg->step.started_ms = leg->step.ended_ms = call_now_ms(call);
        standing->noted = leg->step.reason;
        if (leg->step.reason == REASON_UNABLE)
            standing->unable = "it cannot take this request";
        ledger_add(call->ledger, &leg->step);
        return;
    }
    if (leg->step.kind == STEP_ATTEMPT && leg->step.verdict.status == 409 &&
        may_hold_key(call->ledger, call->route, leg->step.target))
        leg->step.verdict.class = CLASS_IN_PROGRESS;
    struct step *step = ledger_add(call->ledger, &leg->step);
    leg->step.message = NULL;
    /* The ledger numbers attempts as they end, and a hedge may end before the one it ran beside. */
    if (step->kind == STEP_ATTEMPT)
        step->number = leg == failover->leg ? failover->number : step->number + 1;
    step->delivered = leg->committed && step->verdict.class == CLASS_OK;
    if (may_retry)
        schedule_retry(call->ledger, &leg->target->policy.retry, &call->desk->random);
    allowance_record(failover->stage.call, step);
    report_attempt(call->desk->reporter, call->ledger, step);
}

void failover_keep_failure(struct failover *failover, struct leg *leg)
{
    if (!leg || leg->step.kind != STEP_ATTEMPT || leg->step.outrun) {
        leg_free(leg);
        return;
    }
    held_free(&leg->body);
    struct standing *standing = &failover->standings[leg->step.target];
    leg_free(standing->failed);
    standing->failed = leg;
}
