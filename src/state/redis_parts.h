/* redis_parts.h: what the files behind redis.h share. */
#pragma once
#include "base/random.h"
#include "state/redis.h"

#include <hiredis/async.h>
#include <stdatomic.h>

enum { REDIS_SCRIPTS_KEPT = 64, SHA1_HEX_SIZE = 41 };

struct known_script {
    const char *text;
    char sha[SHA1_HEX_SIZE];
};

struct redis {
    char *host;
    char *user; /* may be NULL, like the next */
    char *password;
    int port;
    int64_t database;
    struct buffer prefix;
    struct buffer channels; /* they belong to no database, so its number is in their names */
    char replica[17];
    _Atomic(const char *) problem;

    pthread_t thread;
    struct loop loop;
    struct mailbox mailbox;
    bool stopping;
    struct random random;
    struct redis_listener *listeners;

    /* The connections. A subscribed one can do nothing else, hence two. */
    struct lookup *lookup;
    redisAsyncContext *commands;
    redisAsyncContext *hearing;
    const char *failure; /* the first since connecting began; both are about to be closed */
    unsigned greetings;  /* replies to come before the first heartbeat */
    unsigned attempts;   /* since the link was last up */
    struct timer step;   /* the next thing to do towards being connected */
    struct timer silence;
    struct timer beat;
    struct timer echo;
    struct redis_request heartbeat;
    bool heard; /* the last heartbeat came round */

    size_t requests; /* under way */
    size_t request_bytes;
    struct known_script scripts[REDIS_SCRIPTS_KEPT]; /* that this connection has sent in full */
    size_t script_count;
};

void redis_link_start(struct redis *redis);
void redis_link_stop(struct redis *redis);
void redis_link_subscribe(struct redis *redis, const char *channel);

/* Gives up on the connections. They are closed once the callbacks under way have returned. */
void redis_link_fail(struct redis *redis, const char *problem);
void redis_link_lost(const redisAsyncContext *connection);

/* Every command goes out this way. Frees head; rest, which may be NULL, follows it. */
void redis_write(redisAsyncContext *connection, redisCallbackFn *on_answer, void *context,
                 struct redis_args *head, const struct redis_args *rest);

/* As redis_eval, whatever the state of the link and of its backlog. */
void redis_send(struct redis *redis, struct redis_request *request, const char *script,
                struct redis_args *args);
