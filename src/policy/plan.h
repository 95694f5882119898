/* plan.h: which target next, and when. One pure function of the ledger, health and the time. */
#pragma once
#include "policy/breaker.h"
#include "policy/retry.h"
#include "policy/spread.h"

/* How one target of the route stands for this call. */
struct target_view {
    bool unable;   /* it cannot take this request; then the rest is not read */
    bool disabled; /* by an operator; admission is then ADMIT_NONE */
    enum admission admission;
    int64_t trial_at_ms;   /* while its breaker is not closed */
    int64_t hold_until_ms; /* 0 when nothing holds it */
    enum attempt_class hold_cause;
    bool benched;
    bool retry_budget_left;
    int key; /* the pool's best for this call, which the rest describes; as in a step */
    enum rebuff key_rebuff;
    int64_t paced_until_ms; /* 0 when its throttle has room */
    bool full;              /* its bulkhead */
    int64_t queued;
    bool turned_away; /* its queue had no room for this call */
};

struct situation {
    const struct ledger *ledger;
    const struct route *route;
    const struct target_view *views; /* one for each target */
    int64_t now_ms;
    const uint8_t *order; /* optional: the targets by preference, if not as written */
};

enum plan_action { PLAN_SEND, PLAN_VERIFY, PLAN_WAIT, PLAN_QUEUE, PLAN_GIVE_UP };

struct plan {
    enum plan_action action;
    size_t target;           /* all but GIVE_UP */
    bool has_alternative;    /* SEND: another target could still answer if this one hangs */
    int64_t until_ms;        /* WAIT, QUEUE: plan again then */
    enum step_reason reason; /* WAIT, QUEUE */
    const char *conclusion;  /* GIVE_UP: static words */
    /* What stands in each target's way, other than its own failures in this call. */
    enum step_reason obstacles[MAX_TARGETS];
};

struct plan plan_next(const struct situation *situation, struct random *random);

/* Whether this failure is an answer to the request, which no other target may overrule. */
bool plan_failure_is_final(const struct situation *situation, const struct step *failure);

/* How long the call has stood in queues since its last attempt. */
int64_t plan_queued_ms(const struct ledger *ledger);

/* Whether the target's last attempt failed for its key, and the pool has a better one. */
bool plan_changes_key(const struct situation *situation, size_t target);

/* The first target that can take the request; the number of targets when none can. */
size_t plan_primary(const struct situation *situation);
