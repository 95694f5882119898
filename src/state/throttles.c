#include "state/throttles.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "policy/stake.h"

#include <pthread.h>
#include <stdlib.h>

enum { WAYS = 16, SETS = THROTTLES_MAX / WAYS };

struct throttle_entry {
    uint64_t id;
    int64_t passes;
    int64_t needed_until_ms;
    struct throttle throttle;
    bool untold;
    struct minute *known; /* to the fleet, of each configured one; made on first use */
};

struct throttles {
    pthread_mutex_t lock;
    struct throttle_policy policy;
    struct bell *bell; /* optional */
    int64_t latest_ms;
    struct throttle_entry *sets[SETS][WAYS];
    struct throttle_entry *shared; /* keeps the configured limits, and learns nothing */
};

static void fit_to_policy(struct throttle_entry *entry, const struct throttle_policy *policy)
{
    if (!entry->throttle.configured && (policy->rpm > 0 || policy->tpm > 0))
        entry->throttle.configured = alloc_zeroed(2, sizeof(struct minute));
    if (!policy->learn)
        memset(entry->throttle.learned, 0, sizeof entry->throttle.learned);
}

static struct throttle_entry *entry_new(const struct throttle_policy *policy, uint64_t id)
{
    struct throttle_entry *entry = alloc_zeroed(1, sizeof *entry);
    entry->id = id;
    fit_to_policy(entry, policy);
    return entry;
}

static void entry_free(struct throttle_entry *entry)
{
    if (!entry)
        return;
    free(entry->throttle.configured);
    free(entry->known);
    free(entry);
}

struct throttles *throttles_new(const struct throttle_policy *policy)
{
    struct throttles *throttles = alloc_zeroed(1, sizeof *throttles);
    pthread_mutex_init(&throttles->lock, NULL);
    throttles->policy = *policy;
    throttles->shared = entry_new(policy, 0);
    return throttles;
}

void throttles_free(struct throttles *throttles)
{
    if (!throttles)
        return;
    for (size_t i = 0; i < THROTTLES_MAX; i++)
        entry_free(throttles->sets[i / WAYS][i % WAYS]);
    entry_free(throttles->shared);
    pthread_mutex_destroy(&throttles->lock);
    free(throttles);
}

void throttles_set_policy(struct throttles *throttles, const struct throttle_policy *policy)
{
    pthread_mutex_lock(&throttles->lock);
    throttles->policy = *policy;
    fit_to_policy(throttles->shared, policy);
    for (size_t i = 0; i < THROTTLES_MAX; i++)
        if (throttles->sets[i / WAYS][i % WAYS])
            fit_to_policy(throttles->sets[i / WAYS][i % WAYS], policy);
    pthread_mutex_unlock(&throttles->lock);
}

/* Threads read their clocks before they get the lock, and a throttle's time must not go back. */
static int64_t lock_at(struct throttles *throttles, int64_t now_ms)
{
    pthread_mutex_lock(&throttles->lock);
    return throttles->latest_ms = later(throttles->latest_ms, now_ms);
}

static struct throttle_entry *entry_for(struct throttles *throttles, const struct pass *pass)
{
    if (pass->entry)
        return pass->entry;
    struct throttle_entry **set = throttles->sets[pass->id % SETS];
    struct throttle_entry **spare = NULL;
    for (size_t way = 0; way < WAYS; way++) {
        struct throttle_entry *entry = set[way];
        if (entry && entry->id == pass->id)
            return entry;
        if (!entry || (entry->passes == 0 && entry->needed_until_ms <= throttles->latest_ms))
            spare = &set[way];
        if (!entry)
            break;
    }
    if (!spare)
        return throttles->shared;
    entry_free(*spare);
    return *spare = entry_new(&throttles->policy, pass->id);
}

static void attach(struct pass *pass, struct throttle_entry *entry)
{
    entry->passes += !pass->entry;
    pass->entry = entry;
}

static void note_spending(struct throttles *throttles, struct throttle_entry *entry)
{
    entry->untold = entry->throttle.configured && throttles->bell;
    if (entry->untold)
        bell_ring(throttles->bell);
}

struct throttle_outlook throttles_outlook(struct throttles *throttles, const struct pass *pass,
                                          int64_t now_ms)
{
    int64_t at_ms = lock_at(throttles, now_ms);
    struct throttle_outlook outlook = throttle_outlook(&entry_for(throttles, pass)->throttle,
                                                       &throttles->policy, &pass->ticket, at_ms);
    pthread_mutex_unlock(&throttles->lock);
    outlook.ready_ms -= at_ms - now_ms;
    return outlook;
}

void throttles_join(struct throttles *throttles, struct pass *pass, int64_t now_ms)
{
    lock_at(throttles, now_ms);
    attach(pass, entry_for(throttles, pass));
    throttle_join(&pass->entry->throttle, &pass->ticket);
    pthread_mutex_unlock(&throttles->lock);
}

bool throttles_send(struct throttles *throttles, struct pass *pass, int64_t now_ms)
{
    now_ms = lock_at(throttles, now_ms);
    struct throttle_entry *entry = entry_for(throttles, pass);
    bool sent = throttle_send(&entry->throttle, &throttles->policy, &pass->ticket, now_ms);
    if (sent) {
        attach(pass, entry);
        note_spending(throttles, entry);
    }
    pthread_mutex_unlock(&throttles->lock);
    return sent;
}

void throttles_hear(struct throttles *throttles, struct pass *pass, const struct reading *readings,
                    bool refused, int64_t now_ms)
{
    now_ms = lock_at(throttles, now_ms);
    struct throttle_entry *entry = pass->entry;
    throttle_hear(&entry->throttle, &pass->ticket, entry == throttles->shared ? NULL : readings,
                  refused, now_ms);
    if (readings)
        entry->needed_until_ms = now_ms + MINUTE_MS;
    pthread_mutex_unlock(&throttles->lock);
}

void throttles_settle(struct throttles *throttles, struct pass *pass, const struct usage *usage,
                      int64_t now_ms)
{
    now_ms = lock_at(throttles, now_ms);
    struct throttle_entry *entry = pass->entry;
    throttle_settle(&entry->throttle, &pass->ticket, usage, now_ms);
    if (usage && entry->throttle.configured)
        entry->needed_until_ms = now_ms + MINUTE_MS;
    note_spending(throttles, entry);
    entry->passes--;
    pthread_mutex_unlock(&throttles->lock);
    pass->entry = NULL;
}

static int64_t waiting_at(const struct throttle_entry *entry)
{
    return entry ? entry->throttle.joined[MEASURE_REQUESTS] - entry->throttle.left[MEASURE_REQUESTS]
                 : 0;
}

int64_t throttles_waiting(struct throttles *throttles)
{
    pthread_mutex_lock(&throttles->lock);
    int64_t waiting = waiting_at(throttles->shared);
    for (size_t i = 0; i < THROTTLES_MAX; i++)
        waiting += waiting_at(throttles->sets[i / WAYS][i % WAYS]);
    pthread_mutex_unlock(&throttles->lock);
    return waiting;
}

void throttles_set_bell(struct throttles *throttles, struct bell *bell)
{
    throttles->bell = bell;
}

static struct minute *known_of(struct throttle_entry *entry, size_t measure)
{
    if (!entry->known)
        entry->known = alloc_zeroed(2, sizeof *entry->known);
    return &entry->known[measure];
}

static void tell_entry(const struct throttles *throttles, struct throttle_entry *entry,
                       struct news *news, struct bulletin *bulletin)
{
    if (!entry || !entry->untold || bulletin->room <= 0)
        return;
    const int64_t limits[] = {throttles->policy.rpm, throttles->policy.tpm};
    entry->untold = false;
    news->kind = NEWS_THROTTLE;
    news->id = entry->id;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        news->scope = (news->scope & ~(uint64_t)1) | i;
        while (limits[i] > 0 && minute_tell(&entry->throttle.configured[i], known_of(entry, i),
                                            bulletin->now_ms, &news->spending))
            bulletin_add(bulletin, news);
    }
}

void throttles_tell(struct throttles *throttles, struct news *news, struct bulletin *bulletin)
{
    pthread_mutex_lock(&throttles->lock);
    tell_entry(throttles, throttles->shared, news, bulletin);
    for (size_t i = 0; throttles->shared->throttle.configured && i < THROTTLES_MAX; i++)
        tell_entry(throttles, throttles->sets[i / WAYS][i % WAYS], news, bulletin);
    pthread_mutex_unlock(&throttles->lock);
}

void throttles_hear_news(struct throttles *throttles, const struct news *news, int64_t now_ms)
{
    now_ms = lock_at(throttles, now_ms);
    size_t measure = news->scope & 1;
    struct throttle_entry *entry =
        news->id == 0 ? throttles->shared : entry_for(throttles, &(struct pass){.id = news->id});
    if (entry->throttle.configured) {
        minute_hear(&entry->throttle.configured[measure], known_of(entry, measure), &news->spending,
                    now_ms);
        entry->needed_until_ms = later(entry->needed_until_ms, news->spending.at_ms + MINUTE_MS);
    }
    pthread_mutex_unlock(&throttles->lock);
}
