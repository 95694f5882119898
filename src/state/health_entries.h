/* health_entries.h: the insides of struct health, for the files that keep it and report on it. */
#pragma once
#include "policy/hedge.h"
#include "policy/latency.h"
#include "policy/retry_budget.h"
#include "policy/trouble.h"
#include "state/bell.h"
#include "state/bulkhead.h"
#include "state/health.h"
#include "state/holds.h"
#include "state/throttles.h"

#include <assert.h>
#include <pthread.h>

/* Of those that count against a breaker. */
struct last_failure {
    int64_t at_ms;
    bool injected;
};

struct model_health {
    char name[MODEL_SIZE];
    size_t name_len;
    struct breaker breaker;
    int64_t leases;
    int64_t used_ms;
    bool judged;   /* it has had a success or a failure, so the name is more than a typo */
    bool answered; /* it has had a success */
    struct losses losses;
    struct latencies *first_token; /* each made on its first sample */
    struct latencies *response;
    int64_t first_token_timeout_ms;
    int64_t response_timeout_ms;
    uint64_t answered_key_id;
    struct last_failure last_failure;
};

/* It lives as long as a config that is tied to it. */
struct upstream_health {
    const struct health *owner;
    atomic_int configs;
    pthread_mutex_t lock;
    bool disabled;
    int64_t enabled_ms;                   /* by an operator; 0 if never */
    int64_t private_until_ms;             /* the fleet is told nothing of it before then */
    uint64_t server;                      /* a digest of its url */
    struct bell news;                     /* rung while it may have some for the fleet */
    struct breaker_policy breaker_policy; /* the latest config's, without its probe */
    struct breaker breaker;               /* with `scope: upstream` */
    struct retry_budget retry_budget;
    struct holds holds;
    struct troubles troubles;
    struct last_failure last_failure;
    struct bulkhead *bulkhead; /* made once a config needs them; with locks of their own */
    struct throttles *throttles;
    struct model_health *models[HEALTH_MAX_MODELS + 1];
    size_t model_count;
    int64_t in_flight;
    int64_t attempts;
    int64_t failures;
};

struct health {
    const struct config *config; /* the latest; only for the thread that reconfigures */
    struct bell *bell;           /* the fleet's, if there is one */
    size_t told_last;            /* for the fleet's thread */
};

static inline struct upstream_health *health_of(const struct health *health,
                                                const struct upstream *upstream)
{
    assert(upstream->health->owner == health);
    return upstream->health;
}

void health_remove_model(struct upstream_health *upstream, struct model_health *model);

/* NULL when it has no entry yet. */
struct model_health *health_find_model(const struct upstream_health *upstream,
                                       const struct destination *destination, int64_t now_ms);

/* NULL when the table has no place for it. */
struct model_health *health_obtain_model(struct upstream_health *upstream, struct bytes name,
                                         int64_t now_ms);

/* The upstream's own, then each model's; NULL after the last. */
struct breaker *health_breaker_at(struct upstream_health *entry, size_t index);
