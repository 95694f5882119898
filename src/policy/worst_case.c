/* Plays a call through the real planner, so that the figure cannot drift from what calls do. */
#include "policy/worst_case.h"

#include "base/clock.h"
#include "policy/plan.h"

/* As in backoff_ms: each wait is at most three times the last. */
enum { DECORRELATED_GROWTH = 3 };

/* Makes each wait the longest that its jitter could draw. */
static void remove_luck(struct retry_policy *policy)
{
    if (policy->jitter == JITTER_DECORRELATED) {
        policy->base_delay_ms *= DECORRELATED_GROWTH;
        policy->multiplier = DECORRELATED_GROWTH;
    }
    policy->jitter = JITTER_NONE;
}

/* Records an attempt that runs into its timeout, and returns when that is. */
static int64_t hang(struct ledger *ledger, const struct situation *situation,
                    const struct plan *plan, struct random *random)
{
    const struct target *target = &situation->route->targets[plan->target];
    int64_t limit_ms = ledger->stream ? target->policy.timeouts.first_token_ms
                                      : response_timeout_ms(target, plan->has_alternative);
    enum fault fault = ledger->stream ? FAULT_FIRST_TOKEN_TIMEOUT : FAULT_RESPONSE_TIMEOUT;
    struct step *step = ledger_add(ledger, &(struct step){
                                               .kind = STEP_ATTEMPT,
                                               .target = plan->target,
                                               .started_ms = situation->now_ms,
                                               .ended_ms = situation->now_ms + limit_ms,
                                               .verdict = classify_fault(fault, true),
                                           });
    step->retry_delay_ms = retry_delay_ms(ledger, &target->policy.retry, random);
    return step->ended_ms;
}

struct worst_case worst_case_of(const struct route *route, bool streamed)
{
    struct worst_case worst = {0};
    struct target targets[MAX_TARGETS];
    struct target_view views[MAX_TARGETS];
    for (size_t i = 0; i < route->target_count; i++) {
        targets[i] = route->targets[i];
        remove_luck(&targets[i].policy.retry);
        views[i] = (struct target_view){.admission = ADMIT_FREELY, .retry_budget_left = true};
        worst.reached_ms[i] = -1;
    }
    struct route unlucky = *route;
    unlucky.targets = targets;

    /* The deadline is kept here, not by the planner: a retry that the longest wait would put past
     * it is still made after a shorter one, and then runs up to it. */
    struct ledger *ledger = ledger_new();
    ledger->stream = streamed;
    ledger->repeat = REPEAT_SAFE;
    ledger->deadline_ms = INT64_MAX;
    struct situation situation = {ledger, &unlucky, views, 0};
    struct random random = {0};
    struct plan plan = plan_next(&situation, &random);
    while (plan.action != PLAN_GIVE_UP && situation.now_ms < route->deadline_ms) {
        if (plan.action == PLAN_SEND && worst.reached_ms[plan.target] < 0)
            worst.reached_ms[plan.target] = situation.now_ms;
        situation.now_ms =
            plan.action == PLAN_WAIT ? plan.until_ms : hang(ledger, &situation, &plan, &random);
        plan = plan_next(&situation, &random);
    }
    worst.total_ms = earlier(situation.now_ms, route->deadline_ms);
    worst.attempts = ledger->attempts;
    worst.cut_by_deadline = plan.action != PLAN_GIVE_UP || situation.now_ms > route->deadline_ms;
    ledger_free(ledger);
    return worst;
}
