#include "policy/resumption.h"

#include "policy/retry.h"

bool route_resumes(const struct route *route)
{
    for (size_t i = 0; i < route->target_count; i++) {
        const struct policy *policy = &route->targets[i].policy;
        if (policy->stream.on_cut == ON_CUT_RESUME && !policy->stream.buffer)
            return true;
    }
    return false;
}

bool route_stitches(const struct route *route)
{
    return route->recover.reflections > 0 || route_resumes(route);
}

static int failures_at(const struct ledger *ledger, size_t target)
{
    int failures = 0;
    for (size_t i = 0; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        failures += step->kind == STEP_ATTEMPT && step->target == target &&
                    step->verdict.class != CLASS_OK && step->verdict.class != CLASS_CANCELLED;
    }
    return failures;
}

static size_t next_target(const struct ledger *ledger, const struct route *route, size_t cut,
                          unsigned excluded)
{
    /* Weighted neighbours share one place, so one that is written earlier may still be next. */
    for (size_t peer = cut;
         peer-- > 0 && route->targets[cut].weight > 0 && route->targets[peer].weight > 0;)
        if (!(excluded & 1U << peer) && failures_at(ledger, peer) == 0)
            return peer;
    for (size_t step = 1; step < route->target_count; step++) {
        size_t target = (cut + step) % route->target_count;
        if (!(excluded & 1U << target))
            return target;
    }
    return cut;
}

static struct resumption refuse(const char *why)
{
    return (struct resumption){.refusal = why};
}

struct resumption plan_resumption(const struct ledger *ledger, const struct route *route,
                                  int resumed, unsigned excluded, int64_t now_ms)
{
    const struct step *cut = ledger_last_attempt(ledger);
    const struct retry_policy *retry = &route->targets[cut->target].policy.retry;
    struct class_rule rule = rule_after(&cut->verdict, retry);
    if (ledger->repeat != REPEAT_SAFE)
        return refuse("the request may have had a side effect, so it is not resumed");
    if (now_ms >= ledger->deadline_ms)
        return refuse("the deadline passed");
    if (!rule.other_targets || class_is_verdict(cut->verdict.class))
        return refuse("another attempt would not cure what ended the stream");
    if (resumed >= RESUMES_MAX)
        return refuse("the stream was cut too often");

    /* The same model keeps its voice and its prompt cache, so one mishap is forgiven. */
    bool forgiven = (rule.same_target == SAME_RETRY || rule.same_target == SAME_ONCE) &&
                    retry->attempts > 1 && failures_at(ledger, cut->target) == 1;
    return (struct resumption){
        .target = forgiven ? cut->target : next_target(ledger, route, cut->target, excluded)};
}
