/* The link's thread, and the ways onto it. */
#include "base/alloc.h"
#include "net/process.h"
#include "state/redis_parts.h"

#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

enum { FIRST_ATTEMPT_MS = 500, LOOK_AGAIN_MS = 2 };

struct errand {
    struct letter letter;
    void (*work)(void *context);
    void *context;
    sem_t finished;
};

static void on_errand(struct letter *letter)
{
    struct errand *errand = CONTAINER_OF(letter, struct errand, letter);
    errand->work(errand->context);
    sem_post(&errand->finished);
}

void redis_run(struct redis *redis, void (*work)(void *context), void *context)
{
    struct errand errand = {.letter.deliver = on_errand, .work = work, .context = context};
    sem_init(&errand.finished, 0, 0);
    redis_post(redis, &errand.letter);
    while (sem_wait(&errand.finished) != 0)
        continue;
    sem_destroy(&errand.finished);
}

void redis_post(struct redis *redis, struct letter *letter)
{
    mailbox_post(&redis->mailbox, letter);
}

static void *run(void *context)
{
    struct redis *redis = context;
    redis_link_start(redis);
    while (!redis->stopping)
        loop_turn(&redis->loop);
    redis_link_stop(redis);
    return NULL;
}

static char *copy_optional(const char *text)
{
    return text ? bytes_copy(bytes_of(text)) : NULL;
}

struct redis *redis_new(const struct config *config)
{
    struct redis *redis = alloc_zeroed(1, sizeof *redis);
    loop_init(&redis->loop);
    if (!mailbox_init(&redis->mailbox, &redis->loop)) {
        loop_free(&redis->loop);
        free(redis);
        return NULL;
    }
    redis->host = copy_optional(config->redis.host);
    redis->user = copy_optional(config->redis.user);
    redis->password = copy_optional(config->redis.password);
    redis->port = config->redis.port;
    redis->database = config->redis.database;
    buffer_printf(&redis->prefix, "%s:", config->redis.prefix);
    buffer_printf(&redis->channels, "%s:%lld:", config->redis.prefix, (long long)redis->database);
    redis->random = random_from_system();
    random_hex(&redis->random, redis->replica, sizeof redis->replica);
    redis->problem = REDIS_NOT_YET;
    redis->thread = process_start_thread("redis", run, redis);

    /* Otherwise the first calls of every replica would be refused for want of a record. */
    for (int waited_ms = 0; waited_ms < FIRST_ATTEMPT_MS && redis->problem == REDIS_NOT_YET;
         waited_ms += LOOK_AGAIN_MS)
        usleep(LOOK_AGAIN_MS * 1000);
    return redis;
}

struct inquiry {
    struct redis *redis;
    bool idle;
};

static void inquire(void *context)
{
    struct inquiry *inquiry = context;
    inquiry->idle = inquiry->redis->requests == 0;
}

void redis_finish(struct redis *redis)
{
    struct inquiry inquiry = {.redis = redis};
    for (;;) {
        redis_run(redis, inquire, &inquiry);
        if (inquiry.idle)
            return;
        usleep(LOOK_AGAIN_MS * 1000);
    }
}

static void stop(void *context)
{
    struct redis *redis = context;
    redis->stopping = true;
}

void redis_free(struct redis *redis)
{
    redis_run(redis, stop, redis);
    pthread_join(redis->thread, NULL);
    mailbox_free(&redis->mailbox);
    loop_free(&redis->loop);
    buffer_free(&redis->prefix);
    buffer_free(&redis->channels);
    free(redis->host);
    free(redis->user);
    free(redis->password);
    free(redis);
}

const char *redis_problem(const struct redis *redis)
{
    return redis->problem;
}

const char *redis_replica(const struct redis *redis)
{
    return redis->replica;
}

struct clock *redis_clock(struct redis *redis)
{
    return &redis->loop.clock;
}

void redis_listen(struct redis *redis, struct redis_listener *listener)
{
    listener->next = redis->listeners;
    redis->listeners = listener;
    if (listener->channel)
        redis_link_subscribe(redis, listener->channel);
    if (listener->on_change)
        listener->on_change(listener, redis->problem);
}

void redis_leave(struct redis *redis, struct redis_listener *listener)
{
    struct redis_listener **link = &redis->listeners;
    while (*link != listener)
        link = &(*link)->next;
    *link = listener->next;
}
