#include "policy/plan.h"

#include "base/clock.h"
#include "policy/backoff.h"

#define NOT_SENT_AGAIN "the request may have had an effect, so it was not sent again"

/* In order of preference. */
enum rank {
    RANK_STAY,    /* it failed last, but its warm prompt cache is worth a short wait */
    RANK_UNTRIED, /* these two are ready now */
    RANK_TRIED,
    RANK_QUEUE,    /* ready but for a slot */
    RANK_DOUBTFUL, /* ready, but its key is benched, or its breaker is open by rate alone */
    RANK_LATER,
    RANK_TIMED_OUT,
    RANK_OUT,
};

struct candidate {
    enum rank rank;
    int64_t ready_ms;
    enum step_reason obstacle;
    bool others_wait_too; /* for the same moment, because it is a hold's end */
    bool needs_slot;
    double backlog; /* then: the calls queued for each slot */
};

size_t plan_primary(const struct situation *situation)
{
    size_t index = 0;
    while (index < situation->route->target_count && situation->views[index].unable)
        index++;
    return index;
}

int64_t plan_queued_ms(const struct ledger *ledger)
{
    int64_t queued_ms = 0;
    for (size_t i = ledger->step_count; i-- > 0 && ledger->steps[i].kind != STEP_ATTEMPT;)
        if (ledger->steps[i].kind == STEP_WAIT && ledger->steps[i].reason == REASON_BULKHEAD)
            queued_ms += ledger->steps[i].ended_ms - ledger->steps[i].started_ms;
    return queued_ms;
}

static int64_t queue_time_left_ms(const struct situation *situation, size_t target)
{
    return situation->route->targets[target].upstream->policy.bulkhead.wait_ms -
           plan_queued_ms(situation->ledger);
}

static const struct retry_policy *retry_policy_of(const struct situation *situation, size_t target)
{
    return &situation->route->targets[target].policy.retry;
}

bool plan_changes_key(const struct situation *situation, size_t target)
{
    const struct target_view *view = &situation->views[target];
    const struct step *own = view->key > 0 ? history_of(situation->ledger, target).last : NULL;
    return own && view->key != own->key && view->key_rebuff < rebuff_of(own) &&
           rule_after(&own->verdict, retry_policy_of(situation, target)).other_targets;
}

/* NULL, or why the last failure is the call's, so that no other target may be tried. */
static const char *reason_to_stay(const struct situation *situation, const struct step *last)
{
    const struct retry_policy *policy = retry_policy_of(situation, last->target);
    if (situation->ledger->repeat == REPEAT_NEVER && situation->ledger->effect == EFFECT_UNKNOWN)
        return NOT_SENT_AGAIN;
    if (status_action_for(policy, last->verdict.status) == STATUS_STOP)
        return "retry.statuses says to stop on this status";
    if (last->verdict.class == CLASS_CONTEXT && situation->route->recover.context == CONTEXT_OFF)
        return "recover.context is off";
    if (rule_after(&last->verdict, policy).other_targets)
        return NULL;
    if (last->verdict.class == CLASS_OVERLOADED)
        return "Breakwater itself had no room for the call";
    if (last->verdict.class == CLASS_IN_PROGRESS)
        return "the upstream was still at work on an earlier attempt";
    /* A fallback may only be pickier than the target that the request was written for. */
    if (last->verdict.class == CLASS_BAD_REQUEST && last->target > plan_primary(situation))
        return NULL;
    return "the upstream refused the request itself";
}

bool plan_failure_is_final(const struct situation *situation, const struct step *failure)
{
    enum attempt_class class = failure->verdict.class;
    return class != CLASS_OVERLOADED && class != CLASS_IN_PROGRESS &&
           reason_to_stay(situation, failure);
}

/* A mutation that may have run at one target must not also run at another. One that a verification
 * did not find may yet land, which only the target that has its key can make harmless. */
static bool is_barred_by_effect(const struct situation *situation, size_t target)
{
    const struct ledger *ledger = situation->ledger;
    if (ledger->repeat == REPEAT_SAFE)
        return false;
    const struct step *doubt = doubt_before(ledger, NULL);
    for (size_t i = 0; i < situation->route->target_count; i++)
        if (i != target &&
            ((doubt && doubt->target == i) || may_hold_key(ledger, situation->route, i)))
            return true;
    return false;
}

/* NULL, or the step whose effect is to be asked about before anything else is done. */
static const struct step *doubt_to_verify(const struct situation *situation)
{
    if (situation->ledger->repeat == REPEAT_SAFE)
        return NULL;
    const struct step *doubt = doubt_before(situation->ledger, NULL);
    if (!doubt || class_is_verdict(doubt->verdict.class) || doubt->verdict.class == CLASS_SCHEMA)
        return NULL;
    return target_verifies(&situation->route->targets[doubt->target]) ? doubt : NULL;
}

static struct plan plan_verification(const struct situation *situation, const struct step *doubt)
{
    const struct ledger *ledger = situation->ledger;
    const struct operation *operation = situation->route->targets[doubt->target].operation;
    struct plan plan = {.target = doubt->target,
                        .until_ms = doubt->ended_ms + operation->verify.settle_ms,
                        .reason = REASON_SETTLE};
    for (const struct step *step = doubt; step < ledger->steps + ledger->step_count; step++) {
        if (step->kind != STEP_VERIFY)
            continue;
        plan.until_ms = step->retry_delay_ms < 0 ? NEVER_MS : step->ended_ms + step->retry_delay_ms;
        plan.reason = REASON_BACKOFF;
    }
    plan.action = plan.until_ms >= ledger->deadline_ms ? PLAN_GIVE_UP
                  : plan.until_ms > situation->now_ms  ? PLAN_WAIT
                                                       : PLAN_VERIFY;
    if (plan.action == PLAN_GIVE_UP)
        plan.conclusion = plan.until_ms == NEVER_MS
                              ? "the verification could not tell whether it had had an effect"
                              : "there was no time left to verify whether it had had an effect";
    return plan;
}

static struct candidate ruled_out(enum step_reason obstacle)
{
    return (struct candidate){.rank = RANK_OUT, .obstacle = obstacle};
}

/* Counted from when the call began to wait, so that renewed holds cannot starve it. */
static bool is_too_long(const struct situation *situation, size_t target, int64_t until_ms)
{
    const struct step *last = ledger_last_attempt(situation->ledger);
    int64_t waiting_since_ms = last ? last->ended_ms : situation->ledger->started_ms;
    return until_ms - waiting_since_ms > retry_policy_of(situation, target)->max_retry_after_ms;
}

/* Adds the wait for its throttle, and then for its bulkhead. */
static struct candidate assess_room(const struct situation *situation, size_t target,
                                    struct candidate candidate)
{
    const struct target_view *view = &situation->views[target];
    if (view->paced_until_ms > later(candidate.ready_ms, situation->now_ms)) {
        if (is_too_long(situation, target, view->paced_until_ms) ||
            view->paced_until_ms >= situation->ledger->deadline_ms)
            return ruled_out(REASON_THROTTLE);
        return (struct candidate){.ready_ms = view->paced_until_ms, .obstacle = REASON_THROTTLE};
    }
    if (!view->full || candidate.ready_ms > situation->now_ms)
        return candidate;
    if (view->turned_away || queue_time_left_ms(situation, target) <= 0)
        return ruled_out(REASON_BULKHEAD);
    int64_t slots = situation->route->targets[target].upstream->policy.bulkhead.concurrency;
    return (struct candidate){.obstacle = REASON_BULKHEAD,
                              .needs_slot = true,
                              .backlog = (double)view->queued / (double)slots};
}

/* Whether the target may be tried at all, and from when. */
static struct candidate assess(const struct situation *situation, size_t target,
                               const struct history *history)
{
    const struct ledger *ledger = situation->ledger;
    const struct target_view *view = &situation->views[target];
    const struct step *own = history->last;
    if (view->unable)
        return ruled_out(REASON_UNABLE);
    if (own && own->retry_delay_ms < 0)
        return ruled_out(REASON_NONE);
    if (view->disabled)
        return ruled_out(REASON_DISABLED);
    if (view->admission == ADMIT_NONE || history->failed_probe ||
        (view->admission == ADMIT_LAST_RESORT && history->counted > 0))
        return ruled_out(REASON_BREAKER_OPEN);
    if (own && !history->next_is_free && !view->retry_budget_left)
        return ruled_out(REASON_RETRY_BUDGET);

    struct candidate candidate = {.ready_ms = own ? own->ended_ms + own->retry_delay_ms : 0};
    if (own && candidate.ready_ms > situation->now_ms)
        candidate.obstacle = own->verdict.hint_ms > 0 ? REASON_HOLD : REASON_BACKOFF;
    if (view->hold_until_ms > later(candidate.ready_ms, situation->now_ms)) {
        if (is_too_long(situation, target, view->hold_until_ms))
            return ruled_out(REASON_HOLD);
        candidate = (struct candidate){
            .ready_ms = view->hold_until_ms, .obstacle = REASON_HOLD, .others_wait_too = true};
    }
    if (candidate.ready_ms >= ledger->deadline_ms)
        return ruled_out(candidate.obstacle == REASON_HOLD ? REASON_HOLD : REASON_DEADLINE);
    return assess_room(situation, target, candidate);
}

static struct candidate rank_target(const struct situation *situation, size_t target)
{
    struct history history = history_of(situation->ledger, target);
    if (plan_changes_key(situation, target))
        history.last = NULL;
    struct candidate candidate = assess(situation, target, &history);
    if (candidate.rank == RANK_OUT)
        return candidate;
    const struct target_view *view = &situation->views[target];
    const struct retry_policy *policy = retry_policy_of(situation, target);
    const struct step *own = history.last;

    if (own && rule_after(&own->verdict, policy).same_target == SAME_LAST) {
        candidate.rank = RANK_TIMED_OUT;
    } else if (candidate.needs_slot) {
        candidate.rank = RANK_QUEUE;
    } else if (own && own == ledger_last_attempt(situation->ledger) &&
               ((history.next_is_free && candidate.obstacle != REASON_THROTTLE) ||
                candidate.ready_ms - history.first->started_ms <= policy->failover_wait_ms)) {
        candidate.rank = RANK_STAY;
    } else if (candidate.ready_ms > situation->now_ms) {
        candidate.rank = RANK_LATER;
    } else if (view->benched || view->admission == ADMIT_LAST_RESORT) {
        candidate.rank = RANK_DOUBTFUL;
        candidate.obstacle = view->benched ? REASON_BENCHED : REASON_BREAKER_OPEN;
    } else {
        candidate.rank = own ? RANK_TRIED : RANK_UNTRIED;
    }
    return candidate;
}

static bool is_better(const struct candidate *candidate, const struct candidate *best)
{
    if (candidate->rank != best->rank)
        return candidate->rank < best->rank;
    if (candidate->rank == RANK_QUEUE)
        return candidate->backlog < best->backlog;
    return candidate->rank >= RANK_LATER && candidate->ready_ms < best->ready_ms;
}

/* Whether another target lacks nothing but room, so that using this one would be a spill. A call
 * that has met a failure, and cannot wait for that room, is past sparing it. */
static bool would_spill(const struct situation *situation, size_t last_resort)
{
    for (size_t i = 0; i < situation->ledger->step_count; i++)
        if (situation->ledger->steps[i].kind == STEP_ATTEMPT &&
            situation->ledger->steps[i].target == last_resort)
            return false;
    for (size_t i = 0; i < situation->route->target_count; i++) {
        if (situation->route->targets[i].last_resort || is_barred_by_effect(situation, i))
            continue;
        struct candidate other = rank_target(situation, i);
        if ((other.obstacle == REASON_BULKHEAD || other.obstacle == REASON_THROTTLE) &&
            (other.rank != RANK_OUT || situation->ledger->attempts == 0))
            return true;
    }
    return false;
}

struct plan plan_next(const struct situation *situation, struct random *random)
{
    const struct ledger *ledger = situation->ledger;
    const struct step *doubt = doubt_to_verify(situation);
    if (doubt)
        return plan_verification(situation, doubt);
    const struct step *last = round_last_attempt(ledger);
    /* A new round is a new request, but no licence to repeat an effect. */
    if (!last && ledger->attempts > 0 && ledger->repeat != REPEAT_SAFE &&
        ledger->effect == EFFECT_UNKNOWN)
        return (struct plan){.action = PLAN_GIVE_UP, .conclusion = NOT_SENT_AGAIN};
    const char *must_stay = last ? reason_to_stay(situation, last) : NULL;
    struct plan plan = {.action = PLAN_GIVE_UP, .conclusion = must_stay};
    struct candidate best = ruled_out(REASON_NONE);
    size_t usable = 0;

    for (size_t place = 0; place < situation->route->target_count; place++) {
        size_t i = situation->order ? situation->order[place] : place;
        if ((must_stay && i != last->target) ||
            (situation->route->targets[i].last_resort && would_spill(situation, i)))
            continue;
        if (is_barred_by_effect(situation, i)) {
            plan.conclusion = "the request may have had an effect, so it kept to its upstream";
            continue;
        }
        struct candidate candidate = rank_target(situation, i);
        plan.obstacles[i] = candidate.obstacle;
        usable += candidate.rank < RANK_TIMED_OUT;
        if (candidate.rank != RANK_OUT && is_better(&candidate, &best)) {
            best = candidate;
            plan.target = i;
        }
    }

    if (best.rank == RANK_OUT) {
        if (!plan.conclusion)
            plan.conclusion = last ? "no target was left to try" : "no target was available";
    } else if (best.needs_slot) {
        plan.action = PLAN_QUEUE;
        plan.reason = REASON_BULKHEAD;
        plan.until_ms = earlier(situation->now_ms + queue_time_left_ms(situation, plan.target),
                                ledger->deadline_ms);
    } else if (best.ready_ms <= situation->now_ms) {
        plan.action = PLAN_SEND;
        plan.has_alternative = usable > 1 && ledger->repeat == REPEAT_SAFE;
    } else {
        plan.action = PLAN_WAIT;
        plan.reason = best.obstacle;
        plan.until_ms = best.ready_ms;
        int64_t jitter_ms = hint_jitter_ms(retry_policy_of(situation, plan.target),
                                           best.ready_ms - situation->now_ms, random);
        if (best.others_wait_too && plan.until_ms + jitter_ms < ledger->deadline_ms)
            plan.until_ms += jitter_ms;
    }
    return plan;
}
