/* The failover stage: asks policy/plan.h what to do next, does it, and writes it in the ledger. It
 * also keeps the call's deadline. */
#include "base/alloc.h"
#include "call/allowance.h"
#include "call/berth.h"
#include "call/fitness.h"
#include "call/stage.h"
#include "call/terms.h"
#include "policy/ending.h"
#include "policy/obstacle.h"
#include "state/pins.h"

#include <stdlib.h>

/* Node's fetch gives up on a response head after five minutes. */
enum { THREAD_HEAD_WAIT_MS = 4 * 60 * 1000 };

/* Readings and settlements move a paced call's turn, so it looks again after a part of its wait. */
enum { PACE_REVIEW_PARTS = 4, PACE_REVIEW_MIN_MS = 250, PACE_REVIEW_MAX_MS = 5000 };

struct standing {
    const char *unable;     /* why it cannot take the request, or NULL */
    enum step_reason noted; /* the last obstacle that the ledger was told of */
    bool retries_spent;     /* by the call's tenant or session */
    struct leg *failed;     /* its latest failure, whose answer the client may yet get */
    bool turned_away;       /* by its queue, since the last attempt */
};

struct failover {
    struct stage stage;
    struct leg *leg; /* of the child */
    struct timer timer;
    struct berth berth;
    uint8_t order[MAX_TARGETS];
    struct {
        enum step_reason reason; /* REASON_NONE unless waiting */
        size_t target;
        int64_t since_ms;
    } wait;
    bool state_searched;
    const struct upstream *thread_holder; /* optional: see keep_to_holder */
    struct standing standings[];
};

static struct failover *failover_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct failover, stage);
}

static void keep_to_holder(struct failover *failover, struct bytes state_id)
{
    const struct call *call = failover->stage.call;
    const struct upstream *holder = fitness_holder_of(call, state_id);
    failover->state_searched = true;
    failover->berth.names_state = true;
    pins_find(call->desk->commons->pins, state_id, call->route, &failover->berth.state_key);
    /* A thread's client can send the whole history instead, so the others stay in the plan. */
    if (call->facts.continues_thread && holder) {
        failover->thread_holder = holder;
        spread_prefer(call->route, holder, failover->order);
        return;
    }
    for (size_t i = 0; i < call->route->target_count; i++)
        if (call->route->targets[i].upstream != holder && !failover->standings[i].unable)
            failover->standings[i].unable =
                !holder
                    ? "the request names an answer that was translated, which no provider stored"
                : call->route->is_mcp
                    ? "the MCP session is another server's"
                    : "the request names stored state that another upstream holds";
}

/* A pass over the body, so it is put off until it can matter. True if it found any. */
static bool search_for_state(struct failover *failover)
{
    const struct call *call = failover->stage.call;
    char id[STATE_ID_SIZE];
    if (failover->state_searched)
        return false;
    failover->state_searched = true;
    if (call->route->is_tool || !call->facts.json || !call_find_state(call, id))
        return false;
    keep_to_holder(failover, bytes_of(id));
    return true;
}

static struct situation survey(struct failover *failover, struct target_view *views)
{
    const struct call *call = failover->stage.call;
    int64_t now_ms = call_now_ms(call);
    for (size_t i = 0; i < call->route->target_count; i++) {
        views[i] = (struct target_view){.unable = failover->standings[i].unable != NULL,
                                        .turned_away = failover->standings[i].turned_away};
        if (!views[i].unable)
            berth_view(&failover->berth, i, now_ms, &views[i]);
        views[i].retry_budget_left &= !failover->standings[i].retries_spent;
    }
    return (struct situation){call->ledger, call->route, views, now_ms, failover->order};
}

/* Tells the ledger why each target ahead of the chosen one was passed over. */
static void note_obstacles(struct failover *failover, const struct situation *situation,
                           const struct plan *plan)
{
    const struct call *call = failover->stage.call;
    for (size_t place = 0; place < call->route->target_count; place++) {
        size_t i = failover->order[place];
        if (plan->action != PLAN_GIVE_UP && i == plan->target)
            break;
        enum step_reason reason = plan->obstacles[i];
        bool own_failure_says_it =
            failover->standings[i].failed && (reason == REASON_BACKOFF || reason == REASON_HOLD);
        if (reason == REASON_NONE || reason == failover->standings[i].noted || own_failure_says_it)
            continue;
        failover->standings[i].noted = reason;
        struct step skip = step_at(call, i, STEP_SKIP);
        skip.reason = reason;
        describe_obstacle(situation, failover->standings[i].unable, &skip);
        ledger_add(call->ledger, &skip);
    }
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
    struct history history = history_of(call->ledger, plan->target);
    struct leg *leg = failover->leg = leg_new(call, plan->target);
    leg_use_key(leg, key);
    call->ledger->repeat = terms_repeat_at(call, leg->target);
    leg->step.streamed = call_wants_stream(call);
    leg->strip_reasoning = history.refused_reasoning;
    leg->fresh_connection = call->ledger->repeat == REPEAT_NEVER || history.needs_fresh_connection;
    leg->response_timeout_ms = response_timeout_ms(leg->target, plan->has_alternative);
    leg->purpose = !history.last ? LEASE_FIRST_ATTEMPT
                   : history.next_is_free || plan_changes_key(situation, plan->target)
                       ? LEASE_FREE_RETRY
                       : LEASE_RETRY;
    failover->standings[plan->target].unable = fitness_choose_dialect(call, leg);
    if (failover->standings[plan->target].unable) {
        berth_leave(&failover->berth, NULL);
        leg_free(leg);
        failover->leg = NULL;
        timer_soon(call_clock(call), &failover->timer);
        return;
    }
    call->head_wait_ms = leg->target->policy.stream.head_wait_ms;
    /* SDKs send a thread's history again only on an HTTP error, not on one in a stream. */
    if (failover->thread_holder && call->route->target_count > 1)
        call->head_wait_ms = later(call->head_wait_ms, THREAD_HEAD_WAIT_MS);
    timer_set(call_clock(call), &failover->timer, call->ledger->deadline_ms);
    stage_start_child(&failover->stage, intend_new(call, leg));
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
    struct history history = history_of(call->ledger, plan->target);
    return allowance_ask(call, history.last && !history.next_is_free &&
                                   !plan_changes_key(situation, plan->target));
}

static void decide(struct failover *failover)
{
    const struct call *call = failover->stage.call;
    struct target_view views[MAX_TARGETS];
    struct situation situation = survey(failover, views);
    struct plan plan = plan_next(&situation, &call->desk->random);
    if (plan.action != PLAN_GIVE_UP && (plan.target > 0 || views[0].key > 1) &&
        search_for_state(failover)) {
        situation = survey(failover, views);
        plan = plan_next(&situation, &call->desk->random);
    }
    note_obstacles(failover, &situation, &plan);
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

/* Puts the leg that has just ended in the ledger. */
static void record_leg(struct failover *failover, bool may_retry)
{
    const struct call *call = failover->stage.call;
    struct leg *leg = failover->leg;
    struct standing *standing = &failover->standings[leg->step.target];
    leg->recorded = true;
    berth_leave(&failover->berth, leg);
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
    step->delivered = leg->committed && step->verdict.class == CLASS_OK;
    if (may_retry)
        schedule_retry(call->ledger, &leg->target->policy.retry, &call->desk->random);
    allowance_record(failover->stage.call, step);
    report_attempt(call->desk->reporter, call->ledger, step);
}

/* A leg that is stopped may have succeeded already, with its answer still being checked, translated
 * or buffered. Unless the client has all of it, that is a lost answer like any other. */
static void record_stopped_leg(struct failover *failover)
{
    struct leg *leg = failover->leg;
    if (leg->step.verdict.class == CLASS_OK && (!leg->committed || leg->step.translated) &&
        leg->status != 0)
        leg->step.verdict.effect = EFFECT_UNKNOWN;
    record_leg(failover, false);
}

/* Frees a child that has ended, and keeps what it failed with. Never from one of its callbacks. */
static void clear_child(struct failover *failover)
{
    struct leg *leg = failover->leg;
    stage_free(failover->stage.child);
    failover->stage.child = NULL;
    failover->leg = NULL;
    if (leg && leg->step.kind == STEP_ATTEMPT) {
        held_free(&leg->body);
        struct standing *standing = &failover->standings[leg->step.target];
        leg_free(standing->failed);
        standing->failed = leg;
    } else {
        leg_free(leg);
    }
}

static void pass_deadline(struct failover *failover)
{
    struct stage *stage = &failover->stage;
    const struct call *call = stage->call;
    const char *conclusion = "the deadline passed";
    if (stage->child && stage->child->state == STAGE_RUNNING) {
        stage_cancel(stage->child,
                     call->client_set_deadline ? CANCEL_CLIENT_DEADLINE : CANCEL_ROUTE_DEADLINE);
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
    struct situation situation = survey(failover, views);
    give_up(failover, &situation, conclusion, true);
}

static void on_timer(struct timer *timer)
{
    struct failover *failover = CONTAINER_OF(timer, struct failover, timer);
    const struct call *call = failover->stage.call;
    record_wait(failover);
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
    struct call *call = stage->call;
    berth_draw(&failover->berth, failover->order);
    if (call->round.preferred > 0)
        spread_lead_with(call->round.preferred - 1, failover->order);
    for (size_t i = 0; i < call->route->target_count; i++)
        failover->standings[i].unable = fitness_obstacle(call, &call->route->targets[i]);
    if (call->facts.names_state)
        keep_to_holder(failover, bytes_of(call->facts.state_id));
    else if (call_mcp_session(call).len > 0)
        keep_to_holder(failover, call_mcp_session(call));
    else if (route_has_several_accounts(call->route) && !pins_are_empty(call->desk->commons->pins))
        search_for_state(failover);
    decide(failover);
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
    bool needs_pin = leg->step.target > 0 || leg->step.key > 1;
    struct bytes session =
        call->route->is_mcp ? headers_get(&leg->headers, "mcp-session-id") : NO_BYTES;
    if (needs_pin && session.len > 0)
        pins_remember(call->desk->commons->pins, session, leg->target->upstream, leg->step.key);
    bool gives_out_state = call->facts.endpoint == ENDPOINT_STATE ||
                           (leg->dialect == DIALECT_RESPONSES && !leg->step.translated);
    if (needs_pin && gives_out_state && leg->answer_id[0])
        pins_remember(call->desk->commons->pins, bytes_of(leg->answer_id), leg->target->upstream,
                      leg->step.key);
    stage_emit_head(stage, head);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct failover *failover = failover_of(stage);
    struct leg *leg = failover->leg;
    leg->committed |= end->kind == END_COMPLETE;
    record_leg(failover, !leg->committed);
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
    (void)cause;
    struct failover *failover = failover_of(stage);
    timer_stop(call_clock(stage->call), &failover->timer);
    record_wait(failover);
    if (failover->leg && !failover->leg->recorded)
        record_stopped_leg(failover);
    berth_leave(&failover->berth, NULL);
}

static void release(struct stage *stage)
{
    struct failover *failover = failover_of(stage);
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
