#include "policy/retry.h"

#include "base/clock.h"
#include "policy/backoff.h"
#include "policy/spread.h"

enum { VERIFICATION_TRIES = 3, DNS_RETRY_MS = 5000, SILENCE_IS_A_TIMEOUT_MS = 4 * 60 * 1000 };

static enum rebuff rebuff_at_before(const struct ledger *ledger, const struct step *step)
{
    struct ledger before = {.steps = ledger->steps, .step_count = (size_t)(step - ledger->steps)};
    return rebuff_at(&before, step->target, step->key);
}

struct history history_of(const struct ledger *ledger, size_t target)
{
    struct history history = {0};
    for (size_t i = 0; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (step->target != target)
            continue;
        if (i < ledger->round_start) {
            history.refused_reasoning |= step->verdict.foreign_reasoning;
            continue;
        }
        if (step->kind == STEP_PROBE && step->verdict.class != CLASS_OK)
            history.failed_probe = true;
        /* Losing a race is no failure, and the winner may yet have one. */
        if (step->kind != STEP_ATTEMPT || step->outrun)
            continue;
        /* Going on to a pool's next key uses up no attempt. */
        if (history.last && history.last->key != step->key &&
            rebuff_of(history.last) > rebuff_at_before(ledger, step))
            history.counted--;
        /* Neither is the upstream failing, and each has a cure that works the first time. */
        bool stale = step->verdict.fault == FAULT_STALE_CONNECTION;
        bool refused = step->verdict.foreign_reasoning;
        history.next_is_free =
            (stale && !history.needs_fresh_connection) || (refused && !history.refused_reasoning);
        history.needs_fresh_connection |= stale;
        history.refused_reasoning |= refused;
        history.counted += !history.next_is_free;
        history.first = history.first ? history.first : step;
        history.last = step;
    }
    return history;
}

const struct step *round_last_attempt(const struct ledger *ledger)
{
    const struct step *last = ledger_last_attempt(ledger);
    return last && last >= ledger->steps + ledger->round_start ? last : NULL;
}

enum status_action status_action_for(const struct retry_policy *policy, int status)
{
    for (size_t i = 0; i < policy->statuses.count; i++)
        if (policy->statuses.items[i].status == status)
            return policy->statuses.items[i].action;
    return STATUS_AS_CLASSIFIED;
}

struct class_rule rule_after(const struct verdict *verdict, const struct retry_policy *policy)
{
    struct class_rule rule = *class_rule(verdict->class);
    enum status_action action = status_action_for(policy, verdict->status);
    if (action != STATUS_AS_CLASSIFIED) {
        rule.same_target = action == STATUS_RETRY ? SAME_RETRY : SAME_NEVER;
        rule.other_targets = action != STATUS_STOP;
    } else if (verdict->advice == ADVICE_NO_RETRY) {
        rule.same_target = SAME_NEVER;
    } else if (verdict->advice == ADVICE_RETRY) {
        rule.same_target = SAME_RETRY;
    }
    return rule;
}

static int failures_like(const struct ledger *ledger, const struct step *last)
{
    int count = 0;
    for (const struct step *step = ledger->steps + ledger->round_start; step <= last; step++)
        count += step->kind == STEP_ATTEMPT && step->target == last->target &&
                 step->verdict.class == last->verdict.class;
    return count;
}

static int64_t previous_delay_ms(const struct ledger *ledger, const struct step *last)
{
    int64_t delay_ms = 0;
    for (const struct step *step = ledger->steps + ledger->round_start; step < last; step++)
        if (step->kind == STEP_ATTEMPT && step->target == last->target)
            delay_ms = step->retry_delay_ms;
    return delay_ms;
}

/* For the ledger's last attempt, which failed: the wait before its target may be tried again, or
 * -1 when it may not. */
static int64_t attempt_delay_ms(const struct ledger *ledger, const struct retry_policy *policy,
                                struct random *random)
{
    const struct step *last = ledger_last_attempt(ledger);
    struct history history = history_of(ledger, last->target);
    if (ledger->repeat == REPEAT_NEVER && ledger->effect == EFFECT_UNKNOWN)
        return -1;
    if (history.next_is_free)
        return 0;
    enum same_target same = rule_after(&last->verdict, policy).same_target;
    bool once = same == SAME_ONCE || same == SAME_ONCE_LATER;
    if (same == SAME_NEVER || history.counted >= policy->attempts ||
        (once && failures_like(ledger, last) > 1))
        return -1;
    int64_t hint_ms = last->verdict.hint_ms;
    if (hint_ms > policy->max_retry_after_ms)
        return -1;
    if (hint_ms > 0)
        return hint_ms + hint_jitter_ms(policy, hint_ms, random);
    if (same == SAME_ONCE_LATER)
        return DNS_RETRY_MS;
    return backoff_ms(policy, history.counted, previous_delay_ms(ledger, last), random);
}

const struct step *doubt_before(const struct ledger *ledger, const struct step *end)
{
    for (size_t i = end ? (size_t)(end - ledger->steps) : ledger->step_count; i-- > 0;) {
        if (ledger->steps[i].verified == VERIFIED_ABSENT)
            break;
        if (step_may_have_had_effect(&ledger->steps[i]))
            return &ledger->steps[i];
    }
    return NULL;
}

bool target_verifies(const struct target *target)
{
    return target->operation && (target->operation->verify.get || target->operation->verify.tool);
}

bool may_hold_key(const struct ledger *ledger, const struct route *route, size_t target)
{
    const struct operation *operation = route->targets[target].operation;
    for (size_t i = 0; operation && operation->repeat == STATED_KEYED && i < ledger->step_count;
         i++)
        if (ledger->steps[i].target == target && step_may_have_had_effect(&ledger->steps[i]))
            return true;
    return false;
}

/* A question is harmless, so it has its tries even where the request has only one. */
static int64_t verification_delay_ms(const struct ledger *ledger, const struct retry_policy *policy,
                                     struct random *random)
{
    const struct step *last = &ledger->steps[ledger->step_count - 1];
    int tries = 0;
    for (const struct step *step = doubt_before(ledger, NULL); step <= last; step++)
        tries += step->kind == STEP_VERIFY;
    enum same_target same = class_rule(last->verdict.class)->same_target;
    if ((same != SAME_RETRY && same != SAME_ONCE) || tries >= VERIFICATION_TRIES ||
        last->verdict.hint_ms > policy->max_retry_after_ms)
        return -1;
    return later(backoff_ms(policy, tries, 0, random), last->verdict.hint_ms);
}

void schedule_retry(struct ledger *ledger, const struct retry_policy *policy, struct random *random)
{
    struct step *last = &ledger->steps[ledger->step_count - 1];
    const struct step *attempt = round_last_attempt(ledger);
    if (last->verified == VERIFIED_CANNOT_TELL)
        last->retry_delay_ms = verification_delay_ms(ledger, policy, random);
    else if (attempt)
        ledger->steps[attempt - ledger->steps].retry_delay_ms =
            attempt_delay_ms(ledger, policy, random);
}

enum health_effect health_effect_of(const struct step *step)
{
    if (step->verdict.fault == FAULT_STALE_CONNECTION)
        return HEALTH_NONE;
    enum health_effect effect = class_rule(step->verdict.class)->health;
    /* A limit met in mid-answer still broke an answer that had been promised. */
    bool after_content = step->first_token_ms >= 0;
    return after_content && (effect == HEALTH_HOLD || effect == HEALTH_BENCH) ? HEALTH_FAILURE
                                                                              : effect;
}

struct verdict verdict_on_abandoning(int64_t silent_ms, bool route_deadline, bool request_sent)
{
    if (route_deadline || silent_ms >= SILENCE_IS_A_TIMEOUT_MS)
        return classify_fault(FAULT_RESPONSE_TIMEOUT, request_sent);
    return (struct verdict){
        .class = CLASS_CANCELLED,
        .effect = request_sent ? EFFECT_UNKNOWN : EFFECT_NONE,
        .hint_ms = NO_HINT,
    };
}

bool had_fair_time(const struct ledger *ledger, int64_t silent_ms)
{
    return silent_ms >= (ledger->deadline_ms - ledger->started_ms) / 2;
}
