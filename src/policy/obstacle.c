#include "policy/obstacle.h"

#include "base/clock.h"
#include "base/duration.h"

#include <inttypes.h>
#include <stdio.h>

static struct duration_text time_left(const struct situation *situation, int64_t until_ms)
{
    return duration_text((later(until_ms - situation->now_ms, 0) + 999) / 1000 * 1000);
}

static void describe_bulkhead(const struct situation *situation, struct step *skip)
{
    const struct bulkhead_policy *policy =
        &situation->route->targets[skip->target].upstream->policy.bulkhead;
    const char *more = situation->views[skip->target].turned_away ? ", and so is its queue"
                       : plan_queued_ms(situation->ledger) >= policy->wait_ms
                           ? ", and no slot came free within bulkhead.wait"
                           : "";
    snprintf(skip->detail, sizeof skip->detail, "its bulkhead of %" PRId64 " is full%s",
             policy->concurrency, more);
}

void describe_obstacle(const struct situation *situation, const char *unable, struct step *skip)
{
    const struct target_view *view = &situation->views[skip->target];
    const char *words = unable;
    switch (skip->reason) {
    case REASON_HOLD:
        snprintf(skip->detail, sizeof skip->detail, "it asked for a pause, of which %s is left",
                 time_left(situation, view->hold_until_ms).text);
        return;
    case REASON_THROTTLE:
        snprintf(skip->detail, sizeof skip->detail, "its rate limit has no room for another %s",
                 time_left(situation, view->paced_until_ms).text);
        return;
    case REASON_BULKHEAD:
        describe_bulkhead(situation, skip);
        return;
    case REASON_BREAKER_OPEN:
        words = "its breaker is open";
        break;
    case REASON_DISABLED:
        words = "an operator has disabled it";
        break;
    case REASON_BENCHED:
        words = "its key was lately refused or out of quota";
        break;
    case REASON_RETRY_BUDGET:
        words = "its retry budget is spent";
        break;
    case REASON_DEADLINE:
        words = "its next retry would come after the deadline";
        break;
    default:
        break;
    }
    bytes_store(skip->detail, sizeof skip->detail, bytes_of(words));
}

const char *wait_words(enum step_reason reason)
{
    if (reason == REASON_BULKHEAD)
        return "queued for a slot in its bulkhead";
    return reason == REASON_THROTTLE ? "paced to stay under its rate limit" : NULL;
}
