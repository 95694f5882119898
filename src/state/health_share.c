/* Breakers, holds and configured limits, as a fleet shares them. News of an upstream has its name
 * as the subject and a digest of its url as the scope, since another url is another server. */
#include "base/clock.h"
#include "state/health_entries.h"
#include "state/keyring.h"
#include "state/sharing.h"

/* The scope's last bit tells a bench from a hold, and tokens from requests. */
enum { SCOPE_FLAG = 1 };

/* A breaker's scope, a throttle's measure, and the classes that can cause a hold. */
static_assert(SCOPE_MODEL == 0 && SCOPE_UPSTREAM == 1 && MEASURE_REQUESTS == 0 &&
                  MEASURE_TOKENS == 1 && CLASS_TIMEOUT == 4 && CLASS_RESET == 5 &&
                  CLASS_UNAVAILABLE == 6 && CLASS_SERVER == 7 && CLASS_INVALID_ANSWER == 8 &&
                  CLASS_RATE_LIMIT == 9 && CLASS_QUOTA == 10 && CLASS_AUTH == 11,
              "replicas of other versions read these numbers");

void health_join(struct health *health, struct bell *bell)
{
    health->bell = bell;
}

static struct news news_of(const struct upstream *upstream)
{
    struct news news = {.scope = upstream->health->server & ~(uint64_t)SCOPE_FLAG};
    bytes_store(news.subject, sizeof news.subject, bytes_of(upstream->name));
    return news;
}

static void announce(const struct hearing *hearing, const struct news *news,
                     enum breaker_state from, const struct breaker *breaker)
{
    if (from != breaker->state)
        hearing->setup->on_breaker(hearing->setup->context,
                                   &(struct breaker_change){news->subject, news->model, from,
                                                            breaker->state, breaker->why,
                                                            hearing->wall_ms});
}

static void tell_breakers(const struct hearing *hearing, const struct upstream *upstream,
                          struct bulletin *bulletin)
{
    struct upstream_health *entry = upstream->health;
    bool by_model = entry->breaker_policy.scope == SCOPE_MODEL;
    struct news news = news_of(upstream);
    news.id = entry->breaker_policy.scope;
    for (size_t i = 0; i < (by_model ? entry->model_count : 1); i++) {
        /* A mistyped model's name would take up a place on every replica. */
        if (by_model && !entry->models[i]->judged)
            continue;
        struct breaker *breaker = by_model ? &entry->models[i]->breaker : &entry->breaker;
        if (by_model)
            memcpy(news.model, entry->models[i]->name, sizeof news.model);
        enum breaker_state from = breaker->state;
        breaker_judge(breaker, &entry->breaker_policy, hearing->now_ms);
        announce(hearing, &news, from, breaker);
        breaker_tell(breaker, &entry->breaker_policy, &news, bulletin);
    }
}

static void tell_holds(const struct upstream *upstream, struct bulletin *bulletin)
{
    struct holds *holds = &upstream->health->holds;
    for (size_t i = 0; i < holds->count && bulletin->room > 0; i++) {
        struct hold_entry *entry = &holds->entries[i];
        if (!entry->hold.untold || entry->hold.kept_until_ms <= bulletin->now_ms)
            continue;
        struct news news = news_of(upstream);
        news.kind = NEWS_HOLD;
        memcpy(news.model, entry->model, sizeof news.model);
        news.id = entry->key_id;
        news.scope |= entry->bench;
        news.hold = hold_tell(&entry->hold);
        news.hold.own_key = entry->own_key;
        bulletin_add(bulletin, &news);
    }
}

void health_tell(const struct hearing *hearing, struct bulletin *bulletin)
{
    struct health *health = hearing->setup->health;
    size_t count = hearing->config->upstream_count;
    /* Each bulletin goes on from where the last ran out of room. */
    for (size_t i = 0; i < count && bulletin->room > 0; i++) {
        health->told_last = (health->told_last + 1) % count;
        const struct upstream *upstream = &hearing->config->upstreams[health->told_last];
        struct upstream_health *entry = upstream->health;
        if (!atomic_exchange(&entry->news.rung, false))
            continue;
        pthread_mutex_lock(&entry->lock);
        struct bulletin unsent = {.now_ms = bulletin->now_ms, .room = INT64_MAX};
        struct bulletin *told = hearing->now_ms < entry->private_until_ms ? &unsent : bulletin;
        tell_holds(upstream, told);
        tell_breakers(hearing, upstream, told);
        buffer_free(&unsent.text);
        struct throttles *throttles = entry->throttles;
        pthread_mutex_unlock(&entry->lock);
        struct news news = news_of(upstream);
        if (throttles)
            throttles_tell(throttles, &news, bulletin);
        if (bulletin->room <= 0)
            entry->news.rung = true;
    }
}

void health_retell(const struct hearing *hearing)
{
    for (size_t i = 0; i < hearing->config->upstream_count; i++) {
        struct upstream_health *entry = hearing->config->upstreams[i].health;
        pthread_mutex_lock(&entry->lock);
        for (size_t j = 0; health_breaker_at(entry, j); j++)
            breaker_retell(health_breaker_at(entry, j));
        for (size_t j = 0; j < entry->holds.count; j++)
            entry->holds.entries[j].hold.untold = true;
        entry->news.rung = true;
        pthread_mutex_unlock(&entry->lock);
    }
}

/* NULL when there is no place for it. */
static struct breaker *breaker_named(struct upstream_health *entry, const struct news *news,
                                     int64_t now_ms)
{
    if (news->id != entry->breaker_policy.scope)
        return NULL;
    if (entry->breaker_policy.scope == SCOPE_UPSTREAM)
        return &entry->breaker;
    struct model_health *model = health_obtain_model(entry, bytes_of(news->model), now_ms);
    if (!model)
        return NULL;
    model->judged = true;
    model->answered |= news->kind == NEWS_ATTEMPTS && news->attempts.succeeded > 0;
    model->used_ms = now_ms;
    return &model->breaker;
}

static void hear_of_breaker(const struct hearing *hearing, struct upstream_health *entry,
                            const struct news *news)
{
    struct breaker *breaker = breaker_named(entry, news, hearing->now_ms);
    if (!breaker)
        return;
    enum breaker_state from = breaker->state;
    breaker_hear(breaker, &entry->breaker_policy, news, hearing->now_ms);
    announce(hearing, news, from, breaker);
    if (breaker->share.suspect || breaker->share.turn_untold)
        bell_ring(&entry->news);
}

static void hear_of_hold(struct upstream_health *entry, const struct news *news, int64_t now_ms)
{
    if (news->hold.keep_until_ms <= now_ms)
        return;
    struct hold_key key = {news->id, bytes_of(news->model), news->scope & SCOPE_FLAG};
    hold_hear(holds_obtain(&entry->holds, &key, news->hold.own_key, now_ms), &news->hold,
              entry->breaker_policy.cooldown_ms, now_ms);
}

/* An operator's word outweighs all that happened before it. */
static bool is_overruled(const struct upstream_health *entry, const struct news *news)
{
    int64_t at_ms = news->kind == NEWS_STREAK ? news->streak.first_ms : news->numbers[0];
    return entry->enabled_ms != 0 && at_ms != 0 && at_ms < entry->enabled_ms;
}

static const struct upstream *upstream_named(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->upstream_count; i++)
        if (strcmp(config->upstreams[i].name, name) == 0)
            return &config->upstreams[i];
    return NULL;
}

void health_hear(const struct hearing *hearing, const struct news *news)
{
    const struct upstream *upstream = upstream_named(hearing->config, news->subject);
    if (!upstream || (news->scope ^ upstream->health->server) > SCOPE_FLAG)
        return;
    struct upstream_health *entry = upstream->health;
    pthread_mutex_lock(&entry->lock);
    struct throttles *throttles = news->kind == NEWS_THROTTLE ? entry->throttles : NULL;
    if (news->kind == NEWS_HOLD && !is_overruled(entry, news) &&
        (!news->hold.own_key || keyring_place(upstream, news->id) > 0))
        hear_of_hold(entry, news, hearing->now_ms);
    else if (news->kind != NEWS_HOLD && news->kind != NEWS_THROTTLE && !is_overruled(entry, news))
        hear_of_breaker(hearing, entry, news);
    pthread_mutex_unlock(&entry->lock);
    if (throttles)
        throttles_hear_news(throttles, news, hearing->now_ms);
}
