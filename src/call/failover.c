/* The failover stage: asks policy/plan.h what to do next, does it, and writes it in the ledger. It
 * also keeps the call's deadline. */
#include "call/failover.h"

#include "base/alloc.h"
#include "call/allowance.h"
#include "call/hedge.h"
#include "call/terms.h"
#include "policy/ending.h"
#include "policy/obstacle.h"

/* Readings and settlements move a paced call's turn, so it looks again after a part of its wait. */
enum { PACE_REVIEW_PARTS = 4, PACE_REVIEW_MIN_MS = 250, PACE_REVIEW_MAX_MS = 5000 };

static struct failover *failover_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct failover, stage);
}

static void give_up(struct failover *failover, const struct situation *situation,
                    const char *conclusion, bool deadline_passed)
{
    struct call *call = failover->stage.call;
    struct ending ending = decide_ending(situation, deadline_passed, terms_watch_effect(call));
    const struct step *quoted =
        ending.verbatim ? ending.verbatim : round_last_attempt(call->ledger);
    call->ledger->conclusion = conclusion;
    struct bytes message = deadline_passed ? NO_BYTES : allowance_amend(call, &ending);
    berth_leave(&failover->berth, NULL);
    timer_stop(call_clock(call), &failover->timer);
    stage_emit_end(&failover->stage,
                   &(struct answer_end){
                       .kind = END_FAILED,
                       .ending = &ending,
                       .message = message,
                       .leg = quoted ? failover->standings[quoted->target].failed : NULL,
                   });
}

static enum lease_purpose purpose_of(const struct situation *situation, size_t target)
{
    struct history history = history_of(situation->ledger, target);
    if (!history.last)
        return LEASE_FIRST_ATTEMPT;
    return history.next_is_free || plan_changes_key(situation, target) ? LEASE_FREE_RETRY
                                                                       : LEASE_RETRY;
}

static void begin_leg(struct failover *failover, const struct situation *situation,
                      const struct plan *plan)
{
    struct call *call = failover->stage.call;
    int key = situation->views[plan->target].key;
    if (!berth_claim(&failover->berth, plan->target, key)) {
        timer_soon(call_clock(call), &failover->timer);
        return;
    }
    for (size_t i = 0; i < call->route->target_count; i++)
        failover->standings[i].turned_away = false;
    struct leg *leg = failover_new_leg(failover, plan->target, key, plan->has_alternative);
    if (!leg) {
        berth_leave(&failover->berth, NULL);
        timer_soon(call_clock(call), &failover->timer);
        return;
    }
    leg->purpose = purpose_of(situation, plan->target);
    failover_follow_leg(failover, leg);
    timer_set(call_clock(call), &failover->timer, call->ledger->deadline_ms);
    stage_start_child(&failover->stage, intend_new(call, leg));
    hedge_watch(failover->hedge);
}

static void begin_verification(struct failover *failover, size_t target)
{
    struct call *call = failover->stage.call;
    struct leg *leg = failover->leg = leg_new(call, target);
    berth_leave(&failover->berth, NULL);
    leg_use_key(leg, berth_bound_key(&failover->berth, target));
    leg->step.kind = STEP_VERIFY;
    leg->fresh_connection = true;
    leg->response_timeout_ms = response_timeout_ms(leg->target, false);
    timer_set(call_clock(call), &failover->timer, call->ledger->deadline_ms);
    stage_start_child(&failover->stage, verify_new(call, leg));
}

static void on_seat(void *owner)
{
    struct failover *failover = owner;
    if (failover->wait.reason != REASON_BULKHEAD)
        return;
    failover->standings[failover->wait.target].turned_away = berth_is_displaced(&failover->berth);
    timer_soon(call_clock(failover->stage.call), &failover->timer);
}

static void begin_wait(struct failover *failover, const struct situation *situation,
                       const struct plan *plan)
{
    int key = situation->views[plan->target].key;
    int64_t until_ms = plan->until_ms;
    if (plan->reason == REASON_THROTTLE) {
        berth_pace(&failover->berth, plan->target, key);
        int64_t part_ms =
            earlier((until_ms - situation->now_ms) / PACE_REVIEW_PARTS, PACE_REVIEW_MAX_MS);
        until_ms = earlier(until_ms, situation->now_ms + later(part_ms, PACE_REVIEW_MIN_MS));
    } else if (plan->action == PLAN_WAIT) {
        berth_leave(&failover->berth, NULL);
    } else if (!berth_queue(&failover->berth, plan->target, key, on_seat, failover)) {
        failover->standings[plan->target].turned_away = true;
        failover->standings[plan->target].noted = REASON_NONE;
        timer_soon(call_clock(failover->stage.call), &failover->timer);
        return;
    }
    failover->wait.reason = plan->reason;
    failover->wait.target = plan->target;
    failover->wait.since_ms = situation->now_ms;
    timer_set(call_clock(failover->stage.call), &failover->timer, until_ms);
}

static enum permission ask_budgets(struct call *call, const struct situation *situation,
                                   const struct plan *plan)
{
    if (!call->allowance || plan->action == PLAN_GIVE_UP || plan->action == PLAN_VERIFY ||
        (plan->action == PLAN_WAIT && plan->reason == REASON_SETTLE))
        return PERMITTED;
    return allowance_ask(call, purpose_of(situation, plan->target) == LEASE_RETRY);
}

static void decide(struct failover *failover)
{
    const struct call *call = failover->stage.call;
    struct target_view views[MAX_TARGETS];
    struct situation situation = failover_survey(failover, views);
    struct plan plan = plan_next(&situation, &call->desk->random);
    if (plan.action != PLAN_GIVE_UP && (plan.target > 0 || views[0].key > 1) &&
        failover_search_for_state(failover)) {
        situation = failover_survey(failover, views);
        plan = plan_next(&situation, &call->desk->random);
    }
    failover_note_obstacles(failover, &situation, &plan);
    if (plan.action == PLAN_SEND && hedge_passes_over(failover->hedge, plan.target)) {
        situation = failover_survey(failover, views);
        plan = plan_next(&situation, &call->desk->random);
    }
    enum permission permission = ask_budgets(failover->stage.call, &situation, &plan);
    if (permission == NO_MORE_RETRIES && !failover->standings[plan.target].retries_spent) {
        failover->standings[plan.target].retries_spent = true;
        failover->standings[plan.target].noted = REASON_RETRY_BUDGET;
        timer_soon(call_clock(call), &failover->timer);
    } else if (permission != PERMITTED) {
        give_up(failover, &situation, "a budget allows no further attempt", false);
    } else if (plan.action != PLAN_GIVE_UP && failover->thread_holder &&
               call->route->targets[plan.target].upstream != failover->thread_holder) {
        give_up(failover, &situation, "the next target needs the thread's whole history", false);
    } else if (plan.action == PLAN_SEND) {
        begin_leg(failover, &situation, &plan);
    } else if (plan.action == PLAN_VERIFY) {
        begin_verification(failover, plan.target);
    } else if (plan.action != PLAN_GIVE_UP) {
        begin_wait(failover, &situation, &plan);
    } else {
        give_up(failover, &situation, plan.conclusion, false);
    }
}

static void record_wait(struct failover *failover)
{
    const struct call *call = failover->stage.call;
    if (failover->wait.reason == REASON_NONE)
        return;
    struct step wait = step_at(call, failover->wait.target, STEP_WAIT);
    wait.reason = failover->wait.reason;
    wait.started_ms = failover->wait.since_ms;
    bytes_store(wait.detail, sizeof wait.detail, bytes_of(wait_words(wait.reason)));
    struct ledger *ledger = call->ledger;
    struct step *last = ledger->step_count > 0 ? &ledger->steps[ledger->step_count - 1] : NULL;
    if (last && last->kind == STEP_WAIT && last->reason == REASON_THROTTLE &&
        wait.reason == REASON_THROTTLE && last->target == wait.target)
        last->ended_ms = wait.ended_ms;
    else
        ledger_add(ledger, &wait);
    failover->wait.reason = REASON_NONE;
}

/* A leg that is stopped may have succeeded already, with its answer still being checked, translated
 * or buffered. Unless the client has all of it, that is a lost answer like any other. */
static void record_stopped_leg(struct failover *failover)
{
    struct leg *leg = failover->leg;
    if (leg->step.verdict.class == CLASS_OK && (!leg->committed || leg->step.translated) &&
        leg->status != 0)
        leg->step.verdict.effect = EFFECT_UNKNOWN;
    failover_record_leg(failover, leg, &failover->berth, false);
}

/* Frees a child that has ended, and keeps what it failed with. Never from one of its callbacks. */
static void clear_child(struct failover *failover)
{
    stage_free(failover->stage.child);
    failover->stage.child = NULL;
    failover_keep_failure(failover, failover->leg);
    failover->leg = NULL;
}

static void pass_deadline(struct failover *failover)
{
    struct stage *stage = &failover->stage;
    const struct call *call = stage->call;
    const char *conclusion = "the deadline passed";
    enum cancel_cause cause =
        call->client_set_deadline ? CANCEL_CLIENT_DEADLINE : CANCEL_ROUTE_DEADLINE;
    hedge_stop(failover->hedge, cause);
    if (stage->child && stage->child->state == STAGE_RUNNING) {
        stage_cancel(stage->child, cause);
        /* Only an attempt that succeeded has no words: a stage was still at work on its answer. */
        if (!failover->leg->committed && !failover->leg->step.detail[0])
            leg_describe(failover->leg, ANSWER_TOO_LATE);
        record_stopped_leg(failover);
    }
    struct leg *leg = failover->leg;
    if (leg && leg->committed) {
        bool whole = leg->step.verdict.class == CLASS_OK && !leg->step.translated;
        call->ledger->conclusion = whole ? NULL : conclusion;
        stage_emit_end(stage,
                       &(struct answer_end){.kind = whole ? END_COMPLETE : END_FAILED, .leg = leg});
        return;
    }
    /* A job on another thread may still be using the child. */
    if (call->jobs == 0)
        clear_child(failover);
    struct target_view views[MAX_TARGETS];
    struct situation situation = failover_survey(failover, views);
    give_up(failover, &situation, conclusion, true);
}

static void on_timer(struct timer *timer)
{
    struct failover *failover = CONTAINER_OF(timer, struct failover, timer);
    const struct call *call = failover->stage.call;
    record_wait(failover);
    hedge_sweep(failover->hedge);
    if (call_now_ms(call) >= call->ledger->deadline_ms) {
        pass_deadline(failover);
        return;
    }
    clear_child(failover);
    decide(failover);
}

static void start(struct stage *stage)
{
    struct failover *failover = failover_of(stage);
    failover_size_up(failover);
    failover->hedge = hedge_new(failover);
    /* The stages above may have used up all of the time. */
    on_timer(&failover->timer);
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct call *call = stage->call;
    struct leg *leg = failover_of(stage)->leg;
    /* Progress is no part of a tool's result, so another attempt can follow it in one stream. */
    leg->committed = call->mcp.kind != MCP_TOOL_CALL || head->form != FORM_EVENTS;
    call->ledger->degraded &= ~(unsigned)(DEGRADED_FALLBACK | DEGRADED_VERIFIED);
    call->ledger->degraded |= (leg_is_fallback(leg) ? DEGRADED_FALLBACK : 0) |
                              (leg->step.kind == STEP_VERIFY ? DEGRADED_VERIFIED : 0);
    berth_hear(&failover_of(stage)->berth, leg);
    failover_pin_state(call, leg);
    stage_emit_head(stage, head);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct failover *failover = failover_of(stage);
    struct leg *leg = failover->leg;
    leg->committed |= end->kind == END_COMPLETE;
    if (!leg->committed && hedge_takes_over(failover->hedge))
        return;
    failover_record_leg(failover, leg, &failover->berth, !leg->committed);
    if (!leg->committed) {
        timer_soon(call_clock(stage->call), &failover->timer);
        return;
    }
    timer_stop(call_clock(stage->call), &failover->timer);
    if (end->kind != END_COMPLETE)
        stage->call->ledger->conclusion = "part of the answer had reached the client";
    stage_emit_end(stage, &(struct answer_end){.kind = end->kind, .leg = leg});
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    struct failover *failover = failover_of(stage);
    timer_stop(call_clock(stage->call), &failover->timer);
    record_wait(failover);
    hedge_stop(failover->hedge, cause);
    if (failover->leg && !failover->leg->recorded)
        record_stopped_leg(failover);
    berth_leave(&failover->berth, NULL);
}

static void release(struct stage *stage)
{
    struct failover *failover = failover_of(stage);
    hedge_free(failover->hedge);
    leg_free(failover->leg);
    for (size_t i = 0; i < stage->call->route->target_count; i++)
        leg_free(failover->standings[i].failed);
}

struct stage *failover_new(struct call *call)
{
    static const struct stage_ops ops = {
        .start = start, .cancel = cancel, .on_head = on_head, .on_end = on_end, .release = release};
    size_t size = sizeof(struct failover) + call->route->target_count * sizeof(struct standing);
    struct failover *failover = stage_new(size, &ops, call);
    failover->timer.fire = on_timer;
    failover->berth.call = call;
    return &failover->stage;
}
