/* How what is known of the upstreams is made, passed from config to config, and forgotten. */
#include "base/alloc.h"
#include "base/buffer.h"
#include "base/digest.h"
#include "state/health_entries.h"
#include "state/keyring.h"

#include <search.h>
#include <stdlib.h>

static void release_entry(void *thing)
{
    struct upstream_health *entry = thing;
    if (atomic_fetch_sub(&entry->configs, 1) > 1)
        return;
    while (entry->model_count > 0)
        health_remove_model(entry, entry->models[0]);
    holds_free(&entry->holds);
    troubles_free(&entry->troubles);
    bulkhead_free(entry->bulkhead);
    throttles_free(entry->throttles);
    pthread_mutex_destroy(&entry->lock);
    free(entry);
}

static void pass_ring_on(struct bell *bell)
{
    struct bell *fleet = CONTAINER_OF(bell, struct upstream_health, news)->owner->bell;
    if (fleet)
        bell_ring(fleet);
}

static uint64_t digest_of_url(const struct upstream *upstream)
{
    struct buffer url = {0};
    buffer_printf(&url, "%s%s", upstream->origin, upstream->base_path);
    uint64_t digest = digest_short(buffer_bytes(&url));
    buffer_free(&url);
    return digest;
}

/* namesake is optional: the entry that this one replaces. */
static struct upstream_health *entry_new(const struct health *health,
                                         const struct upstream *upstream,
                                         struct upstream_health *namesake)
{
    struct upstream_health *entry = alloc_zeroed(1, sizeof *entry);
    entry->owner = health;
    entry->server = digest_of_url(upstream);
    entry->news.on_ring = pass_ring_on;
    pthread_mutex_init(&entry->lock, NULL);
    if (namesake) {
        pthread_mutex_lock(&namesake->lock);
        entry->disabled = namesake->disabled;
        entry->attempts = namesake->attempts;
        entry->failures = namesake->failures;
        pthread_mutex_unlock(&namesake->lock);
    }
    return entry;
}

struct breaker *health_breaker_at(struct upstream_health *entry, size_t index)
{
    if (index == 0)
        return &entry->breaker;
    return index <= entry->model_count ? &entry->models[index - 1]->breaker : NULL;
}

static void set_breaker_policy(struct upstream_health *entry, struct breaker_policy policy,
                               int64_t now_ms)
{
    policy.probe = NULL;
    for (size_t i = 0; health_breaker_at(entry, i); i++) {
        if (policy.scope != entry->breaker_policy.scope) {
            breaker_reset(health_breaker_at(entry, i), "breaker.scope was changed", now_ms);
            /* That says nothing of the upstream, so the fleet's word stands. */
            health_breaker_at(entry, i)->share = (struct breaker_share){0};
        }
        breaker_change_policy(health_breaker_at(entry, i), &entry->breaker_policy, &policy);
    }
    entry->breaker_policy = policy;
}

/* Or a key that has been replaced would still be reported as refused. */
static void drop_holds_of_gone_keys(struct holds *holds, const struct upstream *upstream)
{
    size_t kept = 0;
    for (size_t i = 0; i < holds->count; i++)
        if (!holds->entries[i].own_key || keyring_place(upstream, holds->entries[i].key_id) > 0)
            holds->entries[kept++] = holds->entries[i];
    holds->count = kept;
}

static void apply_policy(struct upstream_health *entry, const struct upstream *upstream,
                         int64_t now_ms)
{
    const struct policy *policy = &upstream->policy;
    pthread_mutex_lock(&entry->lock);
    set_breaker_policy(entry, policy->breaker, now_ms);
    drop_holds_of_gone_keys(&entry->holds, upstream);
    if (!entry->bulkhead && policy->bulkhead.concurrency > 0)
        entry->bulkhead = bulkhead_new(&policy->bulkhead);
    if (!entry->throttles && upstream_is_throttled(upstream)) {
        entry->throttles = throttles_new(&policy->throttle);
        throttles_set_bell(entry->throttles, &entry->news);
    }
    pthread_mutex_unlock(&entry->lock);
    if (entry->bulkhead)
        bulkhead_set_policy(entry->bulkhead, &policy->bulkhead);
    if (entry->throttles)
        throttles_set_policy(entry->throttles, &policy->throttle);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct upstream *)a)->name, ((const struct upstream *)b)->name);
}

static void keep_upstream(void *upstream)
{
    (void)upstream;
}

static bool is_same_server(const struct upstream *a, const struct upstream *b)
{
    return a->api == b->api && strcmp(a->origin, b->origin) == 0 &&
           strcmp(a->base_path, b->base_path) == 0;
}

void health_reconfigure(struct health *health, const struct config *config, int64_t now_ms)
{
    void *by_name = NULL;
    for (size_t i = 0; health->config && i < health->config->upstream_count; i++)
        alloc_checked(tsearch(&health->config->upstreams[i], &by_name, compare_names));
    for (size_t i = 0; i < config->upstream_count; i++) {
        struct upstream *upstream = &config->upstreams[i];
        struct upstream *const *found = tfind(upstream, &by_name, compare_names);
        struct upstream_health *entry = found ? (*found)->health : NULL;
        if (!found || !is_same_server(*found, upstream))
            entry = entry_new(health, upstream, entry);
        assert(!upstream->health);
        upstream->health = entry;
        atomic_fetch_add(&entry->configs, 1);
        config_attach(config, release_entry, entry);
        apply_policy(entry, upstream, now_ms);
    }
    tdestroy(by_name, keep_upstream);
    config_release(health->config);
    health->config = config_retain(config);
}

struct health *health_new(const struct config *config)
{
    struct health *health = alloc_zeroed(1, sizeof *health);
    health_reconfigure(health, config, 0);
    return health;
}

void health_free(struct health *health)
{
    config_release(health->config);
    free(health);
}

void health_set_disabled(struct health *health, const struct upstream *upstream, bool disabled,
                         int64_t now_ms)
{
    struct upstream_health *entry = health_of(health, upstream);
    pthread_mutex_lock(&entry->lock);
    entry->disabled = disabled;
    if (!disabled) {
        for (size_t i = 0; health_breaker_at(entry, i); i++)
            breaker_reset(health_breaker_at(entry, i), "its upstream was enabled", now_ms);
        for (size_t i = 0; i < entry->holds.count; i++)
            hold_lift(&entry->holds.entries[i].hold, now_ms);
        entry->enabled_ms = now_ms;
        entry->private_until_ms = 0;
        bell_ring(&entry->news);
    }
    pthread_mutex_unlock(&entry->lock);
}
