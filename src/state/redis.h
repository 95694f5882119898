/* redis.h: the link to a fleet's Redis. It has a thread and an event loop of its own, so a slow or
 * frozen server holds up no call. It connects, signs in and reconnects by itself.
 *
 * All work is done by Lua scripts. Each begins with three locals: `prefix`, which must begin every
 * key that it names; `channels`, which must begin every channel; and `now`, Redis's own time in
 * milliseconds since 1970, which is the one clock that replicas share. */
#pragma once
#include "base/buffer.h"
#include "config/config.h"
#include "net/mailbox.h"

enum {
    REDIS_SILENCE_MS = 2000, /* a server that owes a reply and says nothing for this long is gone */
    REDIS_BACKLOG_REQUESTS = 16 * 1024,
    REDIS_BACKLOG_BYTES = 64 * 1024 * 1024,
};

/* From any thread but the link's. */

/* Copies config->redis, whose host is set. Waits a moment for the first attempt to connect. NULL,
 * with errno set, when there is no descriptor for it. */
struct redis *redis_new(const struct config *config);

/* Its listeners must have left, and their timers be stopped. */
void redis_free(struct redis *redis);

/* Runs work on the link's thread and waits for it: for setting up and taking down. */
void redis_run(struct redis *redis, void (*work)(void *context), void *context);

/* Waits until what was posted has run and no request is under way. For taking down: stop whatever
 * would go on asking first. */
void redis_finish(struct redis *redis);

/* From any thread. */

/* The letter is delivered on the link's thread, in the order of posting. */
void redis_post(struct redis *redis, struct letter *letter);

/* NULL while the link is up, or static words on why not: "Redis refuses connections". */
const char *redis_problem(const struct redis *redis);

/* The problem until the first attempt to connect has ended. */
extern const char REDIS_NOT_YET[];

/* 16 hexadecimal digits that name this process in the fleet. */
const char *redis_replica(const struct redis *redis);

/* A script's ARGV. Zero it to start. */
struct redis_args {
    struct buffer encoded;
    size_t count;
};

void redis_add(struct redis_args *args, struct bytes value);
void redis_add_int(struct redis_args *args, int64_t value);

static inline void redis_add_text(struct redis_args *args, const char *value)
{
    redis_add(args, bytes_of(value));
}

/* Replies may be read without checking their shape: NULL, or one of another type, reads as empty.
 */
struct redis_reply;

size_t redis_count(const struct redis_reply *array);
const struct redis_reply *redis_item(const struct redis_reply *array, size_t index);
struct bytes redis_text(const struct redis_reply *reply);
/* Of an integer, or of a string of digits. */
int64_t redis_int(const struct redis_reply *reply, int64_t otherwise);

/* Static words for the text of an error. NULL when it is not one of those known. */
const char *redis_error_words(const char *error);

/* On the link's thread only. */

/* For timers. */
struct clock *redis_clock(struct redis *redis);

/* Lives inside its owner, which must outlast done. */
struct redis_request {
    /* Once, and never from inside redis_eval. reply lasts until it returns. With a problem (static
     * words) reply is NULL, and the script may have run, in whole or in part, or may yet run: a
     * frozen server reads what it was sent when it thaws. */
    void (*done)(struct redis_request *request, const struct redis_reply *reply,
                 const char *problem);
    struct redis *redis; /* the rest is the link's own */
    const char *script;
    struct redis_args args;
};

/* Runs a script, which is static text, and empties args. Scripts run in the order of asking, unless
 * someone flushes Redis's script cache meanwhile. Returns NULL, or static words on why nothing was
 * sent (the link is down, or its backlog is full); done is then not called. */
const char *redis_eval(struct redis *redis, struct redis_request *request, const char *script,
                       struct redis_args *args) __attribute__((warn_unused_result));

/* Lives inside its owner. Any member may be NULL. */
struct redis_listener {
    /* The link is up (problem is NULL), or is down. Called from redis_listen, at each change and
     * after each failed attempt to connect. Messages were missed while it was down, and Redis may
     * have come back empty. */
    void (*on_change)(struct redis_listener *listener, const char *problem);
    /* Hears redis.call('PUBLISH', channels .. channel, message), its own replica's included. */
    const char *channel;
    void (*on_message)(struct redis_listener *listener, struct bytes message);
    struct redis_listener *next; /* the link's own */
};

/* Neither may be called from a listener's callback. */
void redis_listen(struct redis *redis, struct redis_listener *listener);
void redis_leave(struct redis *redis, struct redis_listener *listener);
