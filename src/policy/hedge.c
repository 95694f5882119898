#include "policy/hedge.h"

#include "base/clock.h"

enum { SAMPLES_FOR_P95 = 20 };

int64_t hedge_auto_delay_ms(const struct latencies *latencies)
{
    if (!latencies || latencies_count(latencies) < SAMPLES_FOR_P95)
        return NEVER_MS;
    /* Where answers all take about as long, a rounding down would hedge most of them. */
    return latencies_above_quantile(latencies, 0.95);
}

static bool has_tried(const struct ledger *ledger, size_t target)
{
    for (size_t i = ledger->round_start; i < ledger->step_count; i++)
        if (ledger->steps[i].target == target &&
            (ledger->steps[i].kind == STEP_ATTEMPT || ledger->steps[i].kind == STEP_PROBE))
            return true;
    return false;
}

/* Such a route's hedge can only mean a second go at the same place. */
static bool is_only_target(const struct route *route, size_t target)
{
    for (size_t i = 0; i < route->target_count; i++)
        if (i != target && !route->targets[i].last_resort)
            return false;
    return true;
}

static bool is_candidate(const struct situation *situation, size_t target, size_t slow)
{
    return !situation->views[target].unable && !situation->route->targets[target].last_resort &&
           (target != slow || is_only_target(situation->route, target)) &&
           !has_tried(situation->ledger, target);
}

static enum step_reason obstacle_of(const struct target_view *view, int64_t now_ms)
{
    if (view->disabled)
        return REASON_DISABLED;
    /* A breaker's trial is too scarce to go to an attempt that may well be cancelled. */
    if (view->admission != ADMIT_FREELY)
        return REASON_BREAKER_OPEN;
    if (view->benched)
        return REASON_BENCHED;
    if (view->hold_until_ms > now_ms)
        return REASON_HOLD;
    if (view->paced_until_ms > now_ms)
        return REASON_THROTTLE;
    if (view->full)
        return REASON_BULKHEAD;
    return view->retry_budget_left ? REASON_NONE : REASON_RETRY_BUDGET;
}

struct hedge_plan plan_hedge(const struct situation *situation, size_t slow)
{
    struct hedge_plan plan = {.action = HEDGE_NOWHERE};
    const struct step *last = round_last_attempt(situation->ledger);
    if (last && !last->outrun && plan_failure_is_final(situation, last))
        return plan;
    for (size_t place = 0; place < situation->route->target_count; place++) {
        size_t i = situation->order ? situation->order[place] : place;
        if (!is_candidate(situation, i, slow))
            continue;
        enum step_reason obstacle = obstacle_of(&situation->views[i], situation->now_ms);
        if (plan.action == HEDGE_SEND)
            plan.has_alternative |= obstacle == REASON_NONE;
        else if (obstacle == REASON_NONE)
            plan = (struct hedge_plan){.action = HEDGE_SEND, .target = i};
        else if (plan.action == HEDGE_NOWHERE)
            plan = (struct hedge_plan){.action = HEDGE_BLOCKED, .target = i, .obstacle = obstacle};
    }
    if (plan.action == HEDGE_SEND && !situation->views[slow].retry_budget_left)
        return (struct hedge_plan){
            .action = HEDGE_BLOCKED, .target = slow, .obstacle = REASON_RETRY_BUDGET};
    return plan;
}

void losses_add(struct losses *losses, int64_t now_ms)
{
    if (losses->count++ == 0)
        losses->first_ms = now_ms;
    losses->last_ms = now_ms;
}

bool losses_pass_over(struct losses *losses, const struct breaker_policy *policy, int64_t now_ms)
{
    if (losses->count < policy->failures ||
        losses->last_ms - losses->first_ms < policy->cooldown_ms)
        return false;
    if (now_ms - losses->last_ms < policy->cooldown_ms)
        return true;
    losses->last_ms = now_ms;
    return false;
}

enum hedge_result hedge_result_of(const struct step *step)
{
    if (step->kind != STEP_ATTEMPT)
        return HEDGE_SKIPPED;
    if (!step->outrun && (step->verdict.class == CLASS_OK || step->first_token_ms >= 0))
        return HEDGE_WON;
    return step->verdict.class == CLASS_CANCELLED ? HEDGE_LOST : HEDGE_FAILED;
}

const char *hedge_result_name(enum hedge_result result)
{
    static const char *const names[] = {[HEDGE_WON] = "won",
                                        [HEDGE_LOST] = "lost",
                                        [HEDGE_FAILED] = "failed",
                                        [HEDGE_SKIPPED] = "skipped"};
    return names[result];
}
