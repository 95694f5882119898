/* Getting connected to Redis, noticing that it is gone, and getting connected again. */
#include "base/alloc.h"
#include "net/process.h"
#include "state/redis_parts.h"

#include <errno.h>
#include <hiredis/adapters/libevent.h>
#include <netdb.h>
#include <stdlib.h>

enum { HEARTBEAT_MS = 1000, FIRST_PAUSE_MS = 50, LONGEST_PAUSE_MS = 1000, LOOKUP_POLL_MS = 5 };

const char REDIS_NOT_YET[] = "Redis is not connected yet";

/* It writes, and comes back through the other connection: so a link that is up can do all that is
 * asked of it. The DEL lets it through a Redis that is full, where results are still recorded. */
static const char HEARTBEAT[] = "redis.call('DEL', prefix .. 'alive') "
                                "redis.call('SET', prefix .. 'alive', now, 'PX', 60000) "
                                "return redis.call('PUBLISH', channels .. ARGV[1], '')";

/* getaddrinfo can neither be timed nor cancelled, so it has a thread, which nobody waits for. */
struct lookup {
    char *host;
    unsigned turn; /* which of the name's addresses to take */
    char address[NI_MAXHOST];
    atomic_int holders;
};

static void release_lookup(struct lookup *lookup)
{
    if (atomic_fetch_sub(&lookup->holders, 1) > 1)
        return;
    free(lookup->host);
    free(lookup);
}

static void *look_up(void *context)
{
    struct lookup *lookup = context;
    struct addrinfo *all = NULL;
    if (getaddrinfo(lookup->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all) ==
        0) {
        unsigned count = 1;
        for (const struct addrinfo *entry = all; entry->ai_next; entry = entry->ai_next)
            count++;
        const struct addrinfo *chosen = all;
        for (unsigned skip = lookup->turn % count; skip > 0 && chosen->ai_next; skip--)
            chosen = chosen->ai_next;
        getnameinfo(chosen->ai_addr, chosen->ai_addrlen, lookup->address, sizeof lookup->address,
                    NULL, 0, NI_NUMERICHOST);
        freeaddrinfo(all);
    }
    release_lookup(lookup);
    return NULL;
}

static void set_timer(struct redis *redis, struct timer *timer, int64_t wait_ms)
{
    timer_set(&redis->loop.clock, timer, loop_now_ms(&redis->loop) + wait_ms);
}

static void set_step(struct redis *redis, void (*step)(struct timer *), int64_t wait_ms)
{
    redis->step.fire = step;
    set_timer(redis, &redis->step, wait_ms);
}

static void tell_listeners(struct redis *redis)
{
    for (struct redis_listener *listener = redis->listeners; listener; listener = listener->next)
        if (listener->on_change)
            listener->on_change(listener, redis->problem);
}

static void close_connections(struct redis *redis)
{
    if (redis->commands)
        redisAsyncFree(redis->commands);
    if (redis->hearing)
        redisAsyncFree(redis->hearing);
    redis->commands = redis->hearing = NULL;
    redis->script_count = 0;
    timer_stop(&redis->loop.clock, &redis->silence);
    timer_stop(&redis->loop.clock, &redis->beat);
    timer_stop(&redis->loop.clock, &redis->echo);
}

static void begin_lookup(struct timer *timer);

static void on_failed(struct timer *timer)
{
    struct redis *redis = CONTAINER_OF(timer, struct redis, step);
    close_connections(redis);
    int64_t pause_ms = earlier(LONGEST_PAUSE_MS, FIRST_PAUSE_MS << earlier(redis->attempts, 10));
    redis->attempts++;
    set_step(redis, begin_lookup, random_between(&redis->random, pause_ms / 2, pause_ms));
    tell_listeners(redis);
}

void redis_link_fail(struct redis *redis, const char *problem)
{
    if (redis->failure)
        return;
    redis->failure = problem;
    redis->problem = problem;
    set_step(redis, on_failed, 0);
}

void redis_link_lost(const redisAsyncContext *connection)
{
    if (connection->c.err == REDIS_ERR_OOM)
        alloc_failed();
    const char *words = redis_error_words(connection->c.errstr);
    if (connection->c.err == REDIS_ERR_PROTOCOL)
        words = "what answers at Redis's address is not Redis, or wants TLS";
    else if (strcmp(connection->c.errstr, strerror(ECONNREFUSED)) == 0)
        words = "Redis refuses connections";
    else if (!words)
        words = connection->c.flags & REDIS_CONNECTED ? "Redis closed the connection"
                                                      : "Redis cannot be reached";
    redis_link_fail(connection->data, words);
}

/* hiredis frees the connection when this returns. */
static void on_closed(const redisAsyncContext *connection, int status)
{
    (void)status;
    struct redis *redis = connection->data;
    redis_link_lost(connection);
    *(connection == redis->commands ? &redis->commands : &redis->hearing) = NULL;
}

static void on_opened(const redisAsyncContext *connection, int status)
{
    if (status != REDIS_OK)
        on_closed(connection, status);
}

static void on_silence(struct timer *timer)
{
    redis_link_fail(CONTAINER_OF(timer, struct redis, silence), "Redis does not answer");
}

static void on_no_echo(struct timer *timer)
{
    redis_link_fail(CONTAINER_OF(timer, struct redis, echo), "Redis does not pass messages on");
}

static void on_heartbeat_sent(struct redis_request *request, const struct redis_reply *reply,
                              const char *problem)
{
    (void)reply;
    struct redis *redis = request->redis;
    if (problem)
        redis_link_fail(redis, problem);
    else if (redis->heard)
        set_timer(redis, &redis->beat, HEARTBEAT_MS);
    else
        set_timer(redis, &redis->echo, REDIS_SILENCE_MS);
}

static void send_heartbeat(struct timer *timer)
{
    struct redis *redis = CONTAINER_OF(timer, struct redis, beat);
    if (redis->failure)
        return;
    struct redis_args args = {0};
    redis_add_text(&args, redis->replica);
    redis->heard = false;
    redis_send(redis, &redis->heartbeat, HEARTBEAT, &args);
}

/* It may come before the heartbeat's own reply, or after. */
static void on_heartbeat_heard(struct redis *redis)
{
    redis->heard = true;
    if (timer_is_set(&redis->echo)) {
        timer_stop(&redis->loop.clock, &redis->echo);
        set_timer(redis, &redis->beat, HEARTBEAT_MS);
    }
    if (redis->problem && redis->greetings == 0) {
        redis->problem = NULL;
        redis->attempts = 0;
        tell_listeners(redis);
    }
}

static void count_greeting(struct redis *redis)
{
    if (redis->greetings > 0 && --redis->greetings == 0)
        send_heartbeat(&redis->beat);
}

/* otherwise is the words for an error that has none of its own. */
static void on_greeted(redisAsyncContext *connection, void *answer, void *otherwise)
{
    const redisReply *reply = answer;
    if (!reply) {
        redis_link_lost(connection);
    } else if (reply->type == REDIS_REPLY_ERROR) {
        const char *words = redis_error_words(reply->str);
        redis_link_fail(connection->data, words ? words : otherwise);
    } else {
        count_greeting(connection->data);
    }
}

static void on_heard(redisAsyncContext *connection, void *answer, void *unused)
{
    (void)unused;
    struct redis *redis = connection->data;
    if (!answer)
        redis_link_lost(connection);
    if (redis->failure)
        return;
    bool is_message = bytes_is(redis_text(redis_item(answer, 0)), "message");
    struct bytes channel = bytes_skip(redis_text(redis_item(answer, 1)), redis->channels.len);
    if (bytes_is(channel, redis->replica)) {
        (is_message ? on_heartbeat_heard : count_greeting)(redis);
        return;
    }
    for (struct redis_listener *listener = redis->listeners; listener; listener = listener->next)
        if (is_message && listener->on_message && bytes_is(channel, listener->channel))
            listener->on_message(listener, redis_text(redis_item(answer, 2)));
}

void redis_link_subscribe(struct redis *redis, const char *channel)
{
    if (!redis->hearing || redis->failure)
        return;
    struct buffer name = {0};
    buffer_append(&name, buffer_bytes(&redis->channels));
    buffer_append_text(&name, channel);
    struct redis_args command = {0};
    redis_add_text(&command, "SUBSCRIBE");
    redis_add(&command, buffer_bytes(&name));
    redis_write(redis->hearing, on_heard, NULL, &command, NULL);
    buffer_free(&name);
}

static void log_in(struct redis *redis, redisAsyncContext *connection)
{
    static char refused[] = "Redis rejects the user or the password";
    struct redis_args command = {0};
    redis_add_text(&command, "AUTH");
    if (redis->user)
        redis_add_text(&command, redis->user);
    redis_add_text(&command, redis->password ? redis->password : "");
    redis_write(connection, on_greeted, refused, &command, NULL);
    redis->greetings++;
}

static void select_database(struct redis *redis)
{
    static char no_database[] = "Redis has no database of that number";
    struct redis_args command = {0};
    redis_add_text(&command, "SELECT");
    redis_add_int(&command, redis->database);
    redis_write(redis->commands, on_greeted, no_database, &command, NULL);
    redis->greetings++;
}

static redisAsyncContext *open_connection(struct redis *redis, const char *address)
{
    redisAsyncContext *connection = alloc_checked(redisAsyncConnect(address, redis->port));
    connection->data = redis;
    if (connection->err) {
        redis_link_lost(connection);
        redisAsyncFree(connection);
        return NULL;
    }
    redisLibeventAttach(connection, redis->loop.base);
    redisAsyncSetConnectCallback(connection, on_opened);
    redisAsyncSetDisconnectCallback(connection, on_closed);
    if (redis->user || redis->password)
        log_in(redis, connection);
    return connection;
}

static void connect_to(struct redis *redis, const char *address)
{
    redis->greetings = 1; /* the subscription to its own heartbeats */
    redis->commands = open_connection(redis, address);
    redis->hearing = open_connection(redis, address);
    if (redis->failure)
        return;
    if (redis->database != 0)
        select_database(redis);
    for (struct redis_listener *listener = redis->listeners; listener; listener = listener->next)
        if (listener->channel)
            redis_link_subscribe(redis, listener->channel);
    redis_link_subscribe(redis, redis->replica);
    set_timer(redis, &redis->silence, REDIS_SILENCE_MS);
}

static void await_lookup(struct timer *timer)
{
    struct redis *redis = CONTAINER_OF(timer, struct redis, step);
    struct lookup *lookup = redis->lookup;
    if (lookup->holders > 1) {
        set_step(redis, await_lookup, LOOKUP_POLL_MS);
        return;
    }
    redis->failure = NULL;
    if (*lookup->address)
        connect_to(redis, lookup->address);
    else
        redis_link_fail(redis, "the name of Redis's host cannot be resolved");
    redis->lookup = NULL;
    release_lookup(lookup);
}

static void begin_lookup(struct timer *timer)
{
    struct redis *redis = CONTAINER_OF(timer, struct redis, step);
    redis->lookup = alloc_zeroed(1, sizeof *redis->lookup);
    redis->lookup->host = bytes_copy(bytes_of(redis->host));
    redis->lookup->turn = redis->attempts;
    redis->lookup->holders = 2;
    pthread_detach(process_start_thread("redis-lookup", look_up, redis->lookup));
    set_step(redis, await_lookup, LOOKUP_POLL_MS);
}

void redis_link_start(struct redis *redis)
{
    redis->silence.fire = on_silence;
    redis->beat.fire = send_heartbeat;
    redis->echo.fire = on_no_echo;
    redis->heartbeat.done = on_heartbeat_sent;
    begin_lookup(&redis->step);
}

void redis_link_stop(struct redis *redis)
{
    redis_link_fail(redis, "Breakwater is stopping");
    close_connections(redis);
    timer_stop(&redis->loop.clock, &redis->step);
    if (redis->lookup)
        release_lookup(redis->lookup);
}
