/* fleet.h: keeps this replica's health, rates and budgets in step with the others', through Redis.
 * Calls use local state alone. What they change is told in batches from the link's thread, and what
 * the others tell is worked into that same state. */
#pragma once
#include "policy/breaker_change.h"

struct fleet_setup {
    struct health *health;
    struct accounts *accounts;
    struct sessions *sessions;
    /* On the link's thread. A breaker has changed with no call of ours to cause it; sharing has
     * begun (problem is NULL) or stopped. */
    void (*on_breaker)(void *context, const struct breaker_change *change);
    void (*on_sharing)(void *context, const char *problem, int64_t wall_ms);
    void *context;
};

/* Call it before any call runs. Waits a moment to learn what the fleet knows. NULL without
 * redis.url, or, with errno set, without a descriptor; the rest take that NULL too. */
struct fleet *fleet_new(const struct config *config, const struct fleet_setup *setup);

/* After the last call. Tells what is left to tell, if Redis answers. */
void fleet_free(struct fleet *fleet);

/* After the three in fleet_setup have taken the config. */
void fleet_reconfigure(struct fleet *fleet, const struct config *config);

/* For others who need Redis. It lasts as long as the fleet, which is not NULL. */
struct redis *fleet_link(const struct fleet *fleet);

struct fleet_report {
    bool configured;
    const char *problem; /* NULL while state is shared; else static words */
    int64_t replicas;    /* heard from in the last few seconds, and this one */
};

/* Any thread may ask. */
struct fleet_report fleet_report(const struct fleet *fleet);
