/* retry.h: what one finished attempt means for its target and for the call. */
#pragma once
#include "base/random.h"
#include "policy/ledger.h"

/* One target's part of a ledger's current round. */
struct history {
    const struct step *first; /* attempts; NULL when it has had none */
    const struct step *last;
    int counted;       /* attempts that count toward retry.attempts */
    bool next_is_free; /* the last failure earns a retry outside the limit and the budget */
    bool needs_fresh_connection;
    bool refused_reasoning; /* in any round */
    bool failed_probe;
};

struct history history_of(const struct ledger *ledger, size_t target);

/* NULL while the current round has had none. */
const struct step *round_last_attempt(const struct ledger *ledger);

/* The class's rule, as retry.statuses and the upstream's own advice change it. */
struct class_rule rule_after(const struct verdict *verdict, const struct retry_policy *policy);

enum status_action status_action_for(const struct retry_policy *policy, int status);

/* The latest step before `end` (NULL: of all) whose effect is unknown, and not since ruled out. */
const struct step *doubt_before(const struct ledger *ledger, const struct step *end);

bool target_verifies(const struct target *target);

/* Whether this target deduplicates on a key, and may have seen the call's. */
bool may_hold_key(const struct ledger *ledger, const struct route *route, size_t target);

/* After an attempt that failed, or a verification that found nothing: sets retry_delay_ms of the
 * step that may be tried again. */
void schedule_retry(struct ledger *ledger, const struct retry_policy *policy,
                    struct random *random);

/* What a finished attempt says about its upstream's health. */
enum health_effect health_effect_of(const struct step *step);

/* The verdict on an attempt that we ended ourselves. Silence for four minutes, or up to the
 * route's own deadline, is the upstream's fault even though no timeout of its own had passed. */
struct verdict verdict_on_abandoning(int64_t silent_ms, bool route_deadline, bool request_sent);

/* Whether an attempt that the route's deadline cut short had time enough to be blamed for it. A
 * fallback that only gets what a hanging target has left over must not have its breaker opened. */
bool had_fair_time(const struct ledger *ledger, int64_t silent_ms);
