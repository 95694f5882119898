/* Plays a call through the real planner, so that the figure cannot drift from what calls do. */
#include "policy/worst_case.h"

#include "base/clock.h"
#include "policy/contract.h"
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
    bool verifies = plan->action == PLAN_VERIFY;
    struct step *step = ledger_add(ledger, &(struct step){
                                               .kind = verifies ? STEP_VERIFY : STEP_ATTEMPT,
                                               .target = plan->target,
                                               .started_ms = situation->now_ms,
                                               .ended_ms = situation->now_ms + limit_ms,
                                               .verdict = classify_fault(fault, true),
                                           });
    if (verifies)
        step->verified = VERIFIED_CANNOT_TELL;
    schedule_retry(ledger, &target->policy.retry, random);
    return step->ended_ms;
}

static struct worst_case play(const struct route *route, bool streamed, enum repeat repeat)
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
    ledger->repeat = repeat;
    ledger->deadline_ms = INT64_MAX;
    struct situation situation = {.ledger = ledger, .route = &unlucky, .views = views};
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

struct worst_case worst_case_of(const struct route *route, bool streamed)
{
    return play(route, streamed, REPEAT_SAFE);
}

/* Under the first of its contracts that takes every request of that operation, if any does. */
static struct target bound_like(const struct target *target, const struct operation *operation)
{
    for (size_t i = 0; i < target->upstream->operation_count; i++)
        if (operation_hides(&target->upstream->operations[i], operation))
            return target->variants[i];
    return *target;
}

struct worst_case worst_case_under(const struct route *route, const struct operation *operation,
                                   enum repeat by_method)
{
    static const enum repeat stated[] = {[STATED_SAFE] = REPEAT_SAFE,
                                         [STATED_KEYED] = REPEAT_SAME_UPSTREAM,
                                         [STATED_NEVER] = REPEAT_NEVER};
    struct target targets[MAX_TARGETS];
    struct route bound = *route;
    bound.targets = targets;
    bound.target_count = 1;
    targets[0] = route->targets->variants[operation->index];
    for (size_t i = 1; operation->fallback && i < route->target_count; i++) {
        struct target target = bound_like(&route->targets[i], operation);
        /* A call with no side effect goes to no target where it would have one. */
        if (!target.operation || target.operation->repeat <= STATED_SAFE)
            targets[bound.target_count++] = target;
    }
    return play(&bound, false,
                operation->repeat == STATED_NOTHING ? by_method : stated[operation->repeat]);
}
