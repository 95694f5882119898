#include "call/hedge.h"

#include "base/alloc.h"
#include "call/allowance.h"
#include "call/failover.h"
#include "call/terms.h"
#include "policy/hedge.h"
#include "policy/obstacle.h"
#include "policy/spread.h"
#include "state/health_hedge.h"

#include <stdlib.h>

enum { SWEEP_AGAIN_MS = 10 };

/* An attempt that is out of the race, and cannot be freed yet. */
struct retired {
    struct stage *stage;
    struct leg *leg;
    struct retired *next;
};

struct hedge {
    struct stage stage; /* stands in as the parent of the second attempt */
    struct failover *failover;
    struct leg *leg; /* of that attempt; NULL while there is none */
    struct berth berth;
    int64_t delay_ms;
    bool passed_over; /* a target, which a call does once */
    struct timer due;
    struct timer sweeper;
    struct retired *retired;
};

static void retire(struct hedge *hedge, struct stage *parent, struct leg **leg)
{
    struct retired *retired = alloc_zeroed(1, sizeof *retired);
    *retired = (struct retired){parent->child, *leg, hedge->retired};
    hedge->retired = retired;
    parent->child = NULL;
    *leg = NULL;
    timer_soon(call_clock(hedge->stage.call), &hedge->sweeper);
}

void hedge_sweep(struct hedge *hedge)
{
    for (struct retired **link = hedge ? &hedge->retired : NULL; link && *link;) {
        struct retired *retired = *link;
        struct call *call = hedge->stage.call;
        /* A job on another thread may still be using one that was cancelled. */
        if (call->jobs > 0 && atomic_load(&retired->stage->cancelled)) {
            timer_set(call_clock(call), &hedge->sweeper, call_now_ms(call) + SWEEP_AGAIN_MS);
            link = &retired->next;
            continue;
        }
        *link = retired->next;
        stage_free(retired->stage);
        failover_keep_failure(hedge->failover, retired->leg);
        free(retired);
    }
}

static void on_sweeper(struct timer *timer)
{
    hedge_sweep(CONTAINER_OF(timer, struct hedge, sweeper));
}

/* Even one whose answer had come, and was still being checked or translated. */
static void mark_outrun(struct leg *leg, const char *words)
{
    if (leg->step.kind != STEP_ATTEMPT)
        return;
    leg->step.outrun = true;
    leg->step.verdict.class = CLASS_CANCELLED;
    leg_describe(leg, "%s", words);
}

static void drop_second(struct hedge *hedge, bool may_retry)
{
    failover_record_leg(hedge->failover, hedge->leg, &hedge->berth, may_retry);
    retire(hedge, &hedge->stage, &hedge->leg);
    allowance_end_hedge(hedge->stage.call);
}

static void outrun_second(struct hedge *hedge, const char *words)
{
    stage_cancel(hedge->stage.child, CANCEL_OUTRUN);
    mark_outrun(hedge->leg, words);
    drop_second(hedge, false);
}

/* The first has ended, and the second becomes failover's own. */
static void drop_first(struct hedge *hedge, bool may_retry)
{
    struct failover *failover = hedge->failover;
    failover_record_leg(failover, failover->leg, &failover->berth, may_retry);
    retire(hedge, &failover->stage, &failover->leg);
    allowance_end_hedge(hedge->stage.call);
    failover->stage.child = hedge->stage.child;
    failover->stage.child->parent = &failover->stage;
    failover->berth = hedge->berth;
    failover_follow_leg(failover, hedge->leg);
    hedge->stage.child = NULL;
    hedge->leg = NULL;
}

void hedge_note_content(struct hedge *hedge, const struct leg *leg)
{
    if (!hedge)
        return;
    timer_stop(call_clock(hedge->stage.call), &hedge->due);
    if (leg == hedge->leg) {
        stage_cancel(hedge->failover->stage.child, CANCEL_OUTRUN);
        mark_outrun(hedge->failover->leg, "its hedge had content first");
        drop_first(hedge, false);
    } else if (hedge->leg) {
        outrun_second(hedge, "the slow attempt had content first");
    }
}

bool hedge_takes_over(struct hedge *hedge)
{
    if (!hedge)
        return false;
    timer_stop(call_clock(hedge->stage.call), &hedge->due);
    if (!hedge->leg)
        return false;
    struct target_view views[MAX_TARGETS];
    struct situation situation = failover_survey(hedge->failover, views);
    const struct step *failure = &hedge->failover->leg->step;
    if (failure->kind == STEP_ATTEMPT && plan_failure_is_final(&situation, failure)) {
        outrun_second(hedge, "the slow attempt's refusal was final");
        return false;
    }
    drop_first(hedge, true);
    hedge_watch(hedge);
    return true;
}

void hedge_stop(struct hedge *hedge, enum cancel_cause cause)
{
    if (!hedge)
        return;
    timer_stop(call_clock(hedge->stage.call), &hedge->due);
    if (!hedge->leg)
        return;
    stage_cancel(hedge->stage.child, cause);
    drop_second(hedge, false);
}

/* With content it would have had another parent, so this is a failure or a skip. */
static void on_end(struct stage *stage, const struct answer_end *end)
{
    (void)end;
    struct hedge *hedge = CONTAINER_OF(stage, struct hedge, stage);
    drop_second(hedge, true);
    timer_soon(call_clock(stage->call), &hedge->due);
}

/* Without words, the reason's own are used. */
static void note_blocked(struct hedge *hedge, const struct situation *situation, size_t target,
                         enum step_reason reason, const char *words)
{
    struct step skip = step_at(hedge->stage.call, target, STEP_SKIP);
    skip.hedge = true;
    skip.reason = reason;
    describe_obstacle(situation, words, &skip);
    ledger_add(hedge->stage.call->ledger, &skip);
}

static void begin_second(struct hedge *hedge, const struct situation *situation,
                         const struct hedge_plan *plan)
{
    struct failover *failover = hedge->failover;
    struct call *call = hedge->stage.call;
    int key = situation->views[plan->target].key;
    const char *refusal = allowance_ask_hedge(call);
    if (refusal) {
        note_blocked(hedge, situation, plan->target, REASON_ALLOWANCE, refusal);
        return;
    }
    hedge->berth = berth_beside(&failover->berth);
    if (berth_claim(&hedge->berth, plan->target, key))
        hedge->leg = failover_new_leg(failover, plan->target, key, plan->has_alternative);
    if (!hedge->leg) {
        berth_leave(&hedge->berth, NULL);
        allowance_end_hedge(call);
        timer_soon(call_clock(call), &hedge->due);
        return;
    }
    hedge->leg->step.hedge = true;
    hedge->leg->purpose = LEASE_FREE_RETRY;
    health_count_hedge(failover->leg->lease, situation->now_ms);
    stage_start_child(&hedge->stage, commit_new(call, hedge->leg));
}

static void on_due(struct timer *timer)
{
    struct hedge *hedge = CONTAINER_OF(timer, struct hedge, due);
    struct failover *failover = hedge->failover;
    const struct call *call = hedge->stage.call;
    const struct leg *slow = failover->leg;
    /* The time that it took to prepare the request is not the upstream's. */
    if (call_now_ms(call) < slow->step.started_ms + hedge->delay_ms) {
        timer_set(call_clock(call), timer, slow->step.started_ms + hedge->delay_ms);
        return;
    }
    failover_search_for_state(failover);
    if (!slow->lease || failover->berth.names_state ||
        call_now_ms(call) >= call->ledger->deadline_ms)
        return;
    struct target_view views[MAX_TARGETS];
    struct situation situation = failover_survey(failover, views);
    struct hedge_plan plan = plan_hedge(&situation, slow->step.target);
    if (plan.action == HEDGE_SEND)
        begin_second(hedge, &situation, &plan);
    else if (plan.action == HEDGE_BLOCKED)
        note_blocked(hedge, &situation, plan.target, plan.obstacle, NULL);
}

bool hedge_passes_over(struct hedge *hedge, size_t target)
{
    if (!hedge || hedge->passed_over || hedge->stage.call->ledger->attempts > 0)
        return false;
    struct failover *failover = hedge->failover;
    const struct call *call = hedge->stage.call;
    struct destination destination = destination_of(call, &call->route->targets[target], 0);
    if (!health_passes_over(call->desk->commons->health, &destination, call_now_ms(call)))
        return false;
    if (failover_search_for_state(failover))
        return true;
    struct target_view views[MAX_TARGETS];
    struct situation situation = failover_survey(failover, views);
    views[target].retry_budget_left = true; /* nothing is sent twice */
    struct hedge_plan plan = plan_hedge(&situation, target);
    if (plan.action != HEDGE_SEND || plan.target == target || failover->berth.names_state)
        return false;
    hedge->passed_over = true;
    spread_lead_with(plan.target, failover->order);
    struct step skip = step_at(call, target, STEP_SKIP);
    skip.reason = REASON_OUTRUN;
    describe_obstacle(&situation, "it has been losing every race to its hedge", &skip);
    ledger_add(call->ledger, &skip);
    return true;
}

void hedge_watch(struct hedge *hedge)
{
    const struct leg *leg = hedge ? hedge->failover->leg : NULL;
    if (!leg || !leg->lease)
        return;
    const struct call *call = hedge->stage.call;
    hedge->delay_ms = call->route->hedge_ms == HEDGE_AUTO
                          ? health_hedge_delay_ms(leg->lease, leg->step.streamed)
                          : call->route->hedge_ms;
    if (hedge->delay_ms != NEVER_MS)
        timer_set(call_clock(call), &hedge->due, leg->step.started_ms + hedge->delay_ms);
}

static void release(struct stage *stage)
{
    struct hedge *hedge = CONTAINER_OF(stage, struct hedge, stage);
    timer_stop(call_clock(stage->call), &hedge->sweeper);
    while (hedge->retired) {
        struct retired *retired = hedge->retired;
        hedge->retired = retired->next;
        stage_free(retired->stage);
        leg_free(retired->leg);
        free(retired);
    }
}

struct hedge *hedge_new(struct failover *failover)
{
    static const struct stage_ops ops = {.on_end = on_end, .release = release};
    struct call *call = failover->stage.call;
    /* MCP's other messages open or change a session. */
    if (call->route->hedge_ms == 0 || failover->berth.names_state ||
        (call->terms && call->terms->is_mutation) ||
        (call->route->is_mcp && call->mcp.kind != MCP_TOOL_CALL))
        return NULL;
    struct hedge *hedge = stage_new(sizeof *hedge, &ops, call);
    hedge->failover = failover;
    hedge->due.fire = on_due;
    hedge->sweeper.fire = on_sweeper;
    return hedge;
}

void hedge_free(struct hedge *hedge)
{
    if (hedge)
        stage_free(&hedge->stage);
}
