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

enum hedge_result { HEDGE_WON, HEDGE_LOST, HEDGE_FAILED, HEDGE_SKIPPED, HEDGE_RESULT_COUNT };

/* For a step with `hedge` set. */
enum hedge_result hedge_result_of(const struct step *step);
const char *hedge_result_name(enum hedge_result result);
