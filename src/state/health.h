/* health.h: what all calls know together about the upstreams: breakers, holds, benched keys, retry
 * budgets and response times. Any thread may use it; each upstream has its own short lock. */
#pragma once
#include "policy/plan.h"
#include "state/report.h"

/* For each upstream. Further models share one entry, named "other". */
enum { HEALTH_MAX_MODELS = 100 };

struct health *health_new(const struct config *config);
void health_free(struct health *health);

/* Ties a new config's upstreams to what is known of them, by name. One that now has another url or
 * API is another server, and starts afresh, though it stays disabled. The rest of this file takes
 * an upstream of any config that is still alive; limits and breaker settings are the latest. */
void health_reconfigure(struct health *health, const struct config *config, int64_t now_ms);

/* Takes it out of every plan, or puts it back with its breakers closed and its holds cleared. */
void health_set_disabled(struct health *health, const struct upstream *upstream, bool disabled,
                         int64_t now_ms);

/* Each is NULL for an upstream that has no use for it. */
struct bulkhead *health_bulkhead(struct health *health, const struct upstream *upstream);
struct throttles *health_throttles(struct health *health, const struct upstream *upstream);

/* A tool's limits are often for each endpoint, which its headers do not say. */
static inline bool upstream_learns_limits(const struct upstream *upstream)
{
    return upstream->policy.throttle.learn && !upstream_is_tool(upstream);
}

static inline bool upstream_is_throttled(const struct upstream *upstream)
{
    const struct throttle_policy *policy = &upstream->policy.throttle;
    return policy->rpm > 0 || policy->tpm > 0 || upstream_learns_limits(upstream);
}

/* Where a request is going. */
struct destination {
    const struct target *target;
    struct bytes model; /* at most MODEL_SIZE - 1 bytes, none of them NUL */
    uint64_t key_id;    /* tells apart the keys that are sent */
    bool own_key;
    bool lookup;     /* a token count or a model list: no breaker takes notice of it */
    bool runs_model; /* so a 404 is not for a file, or a mistyped path */
};

/* Fills in what *view says of the breaker, holds and the retry budget. */
void health_view(struct health *health, const struct destination *destination, int64_t now_ms,
                 struct target_view *view);

/* One attempt's standing with an upstream. It must not move until it is released. */
struct lease {
    struct destination destination; /* set by the caller; its model is borrowed */
    struct upstream_health *upstream;
    struct model_health *model;
    struct breaker *breaker;
    struct breaker_ticket ticket;
    bool needs_probe; /* breaker.probe must pass before the request is sent */
};

/* from equals to when nothing changed. */
struct transition {
    enum breaker_state from;
    enum breaker_state to;
    const char *why;
};

enum lease_purpose { LEASE_FIRST_ATTEMPT, LEASE_RETRY, LEASE_FREE_RETRY };

/* False when the breaker has shut since the view was taken. */
bool health_lease(struct health *health, struct lease *lease, enum lease_purpose purpose,
                  int64_t now_ms, struct transition *transition);

void health_note_probe_passed(struct lease *lease);
struct transition health_note_content(struct lease *lease, int64_t now_ms);

/* step is the attempt, or a probe that failed; NULL when nothing was sent. response_timeout_ms is
 * the limit that it ran under. */
struct transition health_release(struct lease *lease, const struct step *step,
                                 int64_t response_timeout_ms, int64_t now_ms);
