/* hedge.h: when a slow attempt gets a second one beside it, and where that goes. */
#pragma once
#include "policy/latency.h"
#include "policy/plan.h"

/* The delay of `hedge: auto`: just above the p95. NEVER_MS while there are too few samples to have
 * one. latencies may be NULL. */
int64_t hedge_auto_delay_ms(const struct latencies *latencies);

struct hedge_plan {
    enum { HEDGE_NOWHERE, HEDGE_BLOCKED, HEDGE_SEND } action;
    size_t target;             /* BLOCKED: the one whose obstacle it is */
    enum step_reason obstacle; /* BLOCKED */
    bool has_alternative;      /* SEND: as in a plan */
};

/* For a repeatable call whose attempt at the target `slow` is under way. It never plans a wait. */
struct hedge_plan plan_hedge(const struct situation *situation, size_t slow);

/* The races that a target has lost to hedges since its last success. Zero it at a success. */
struct losses {
    int64_t count;
    int64_t first_ms;
    int64_t last_ms; /* or when it was last given another chance */
};

void losses_add(struct losses *losses, int64_t now_ms);

/* Whether a call that may hedge should begin at another target. A loser may only be slow, so no
 * breaker counts it. But once it has done nothing else for a cooldown, only one call in each
 * cooldown waits for it; this counts as that call if it returns false. */
bool losses_pass_over(struct losses *losses, const struct breaker_policy *policy, int64_t now_ms);

enum hedge_result { HEDGE_WON, HEDGE_LOST, HEDGE_FAILED, HEDGE_SKIPPED, HEDGE_RESULT_COUNT };

/* For a step with `hedge` set. */
enum hedge_result hedge_result_of(const struct step *step);
const char *hedge_result_name(enum hedge_result result);
