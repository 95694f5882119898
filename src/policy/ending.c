#include "policy/ending.h"

#include "base/clock.h"

static bool refuses_request(enum attempt_class class)
{
    return class == CLASS_BAD_REQUEST || class == CLASS_NOT_FOUND;
}

/* The client cannot mend our key, and must not take the refusal for one of its own. */
static bool may_pass_on(const struct step *step)
{
    return step && step->answered && step->verdict.class != CLASS_AUTH;
}

/* Whoever sent a mutation without a key or a contract expects the upstream's own answer to it,
 * unless that answer says "nothing happened" while an earlier attempt may have run. */
static bool answers_mutation(const struct ledger *ledger, const struct step *last, bool watched)
{
    if (!may_pass_on(last))
        return false;
    /* In a stream that has begun it could only become an error of ours, which denies any effect. */
    if (ledger->status != 0 && doubt_before(ledger, last))
        return false;
    if (last->verdict.effect == EFFECT_NONE)
        return ledger->effect == EFFECT_NONE && (ledger->tool || ledger->attempts == 1) && !watched;
    return !watched || class_is_verdict(last->verdict.class);
}

/* The primary's verdict on the request, if no failure elsewhere puts it in doubt. */
static const struct step *undisputed_verdict(const struct situation *situation)
{
    const struct step *verdict = history_of(situation->ledger, plan_primary(situation)).last;
    if (!may_pass_on(verdict) || !refuses_request(verdict->verdict.class))
        return NULL;
    if (verdict->verdict.class == CLASS_BAD_REQUEST &&
        verdict == round_last_attempt(situation->ledger))
        return verdict;
    for (size_t i = 0; i < situation->route->target_count; i++) {
        const struct step *last = history_of(situation->ledger, i).last;
        if (!situation->views[i].unable && !(last && refuses_request(last->verdict.class)))
            return NULL;
    }
    return verdict;
}

static const struct step *answer_to_pass_on(const struct situation *situation)
{
    const struct route *route = situation->route;
    const struct step *last = round_last_attempt(situation->ledger);
    if (may_pass_on(last)) {
        const struct retry_policy *policy = &route->targets[last->target].policy.retry;
        if (last->verdict.class == CLASS_FILTERED ||
            status_action_for(policy, last->verdict.status) == STATUS_STOP ||
            (route->target_count == 1 && !route->is_tool && !route->escalate) ||
            (route->is_tool && last->verdict.class == CLASS_BAD_REQUEST &&
             situation->ledger->repeat == REPEAT_NEVER))
            return last;
    }
    /* Agents shorten their history on this error, which saves the call. */
    for (size_t i = 0; i < route->target_count; i++) {
        const struct step *own = history_of(situation->ledger, i).last;
        if (may_pass_on(own) && own->verdict.class == CLASS_CONTEXT)
            return own;
    }
    return undisputed_verdict(situation);
}

static bool passes_by_itself(enum attempt_class class)
{
    return class_rule(class)->same_target != SAME_NEVER || class == CLASS_OVERLOADED;
}

static bool every_attempt_timed_out(const struct ledger *ledger)
{
    for (size_t i = ledger->round_start; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (step->kind == STEP_ATTEMPT && step->verdict.class != CLASS_TIMEOUT && !step->outrun &&
            step->verdict.fault != FAULT_STALE_CONNECTION)
            return false;
    }
    return round_last_attempt(ledger) != NULL;
}

static struct ending own_error(const struct situation *situation)
{
    const struct ledger *ledger = situation->ledger;
    struct ending ending = {.retry_after_ms = NO_HINT};
    bool all_limited = true;
    bool crowded = false;
    int64_t come_back_ms = NEVER_MS;
    for (size_t i = 0; i < situation->route->target_count; i++) {
        const struct target_view *view = &situation->views[i];
        const struct step *own = history_of(ledger, i).last;
        bool spared = situation->route->targets[i].last_resort && ledger->attempts == 0 &&
                      view->admission != ADMIT_NONE && !view->hold_until_ms &&
                      !view->paced_until_ms && !view->full;
        if (view->unable || spared)
            continue;
        bool lacks_only_room = view->admission != ADMIT_NONE && (!own || own->retry_delay_ms >= 0);
        crowded |= lacks_only_room && view->full && !view->paced_until_ms && !view->hold_until_ms;
        ending.retryable |= !own || passes_by_itself(own->verdict.class);
        all_limited &= lacks_only_room && view->paced_until_ms ? true
                       : own ? own->verdict.class == CLASS_RATE_LIMIT
                             : view->hold_until_ms > 0 && view->hold_cause == CLASS_RATE_LIMIT;
        int64_t ready_ms = later(later(view->hold_until_ms, view->paced_until_ms),
                                 view->admission == ADMIT_NONE ? view->trial_at_ms : 0);
        if (ready_ms > situation->now_ms)
            come_back_ms = earlier(come_back_ms, ready_ms);
    }
    if (come_back_ms != NEVER_MS)
        ending.retry_after_ms = come_back_ms - situation->now_ms;

    const struct step *last = round_last_attempt(ledger);
    if (crowded || (last && last->verdict.class == CLASS_OVERLOADED))
        ending.code = ERROR_OVERLOADED;
    else if (last && last->verdict.class == CLASS_SCHEMA)
        ending.code = ERROR_SCHEMA_MISMATCH;
    else if (plan_primary(situation) == situation->route->target_count)
        ending.code = ERROR_UNTRANSLATABLE;
    else if (all_limited)
        ending.code = ERROR_RATE_LIMITED;
    else if (every_attempt_timed_out(ledger))
        ending.code = ERROR_TIMEOUT;
    else
        ending.code = ledger->tool ? ERROR_TOOL_UNAVAILABLE : ERROR_UPSTREAM_UNAVAILABLE;
    return ending;
}

struct ending decide_ending(const struct situation *situation, bool deadline_passed, bool watched)
{
    const struct ledger *ledger = situation->ledger;
    if (ledger->repeat != REPEAT_SAFE) {
        const struct step *last = round_last_attempt(ledger);
        if (last && last->verdict.class == CLASS_SCHEMA)
            return (struct ending){.code = ERROR_SCHEMA_MISMATCH, .retry_after_ms = NO_HINT};
        if (answers_mutation(ledger, last, watched))
            return (struct ending){.verbatim = last};
        if (ledger->effect == EFFECT_UNKNOWN)
            return (struct ending){.code = ERROR_OUTCOME_UNKNOWN, .retry_after_ms = NO_HINT};
    }
    if (deadline_passed)
        return (struct ending){.code = ERROR_TIMEOUT, .retryable = true, .retry_after_ms = NO_HINT};
    const struct step *verbatim = answer_to_pass_on(situation);
    return verbatim ? (struct ending){.verbatim = verbatim} : own_error(situation);
}

bool ending_is_verdict(const struct ending *ending)
{
    return ending->verbatim ? class_is_verdict(ending->verbatim->verdict.class)
                            : ending->code == ERROR_UNTRANSLATABLE;
}
