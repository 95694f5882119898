/* server.h: the client connections of one port on one thread. */
#pragma once
#include "net/loop.h"
#include "net/request_parser.h"

#include <openssl/types.h>
#include <sys/queue.h>

/* The same for all the servers of one port. Each has a copy, which its own thread may change. */
struct port_rules {
    struct request_limits limits;
    int64_t client_timeout_ms;
    int64_t grace_ms;       /* optional: from this age a connection may be given up as a dawdler */
    const char *own_limits; /* optional: said past a limit, in place of naming a setting */
    SSL_CTX *tls;           /* optional */
    size_t max_connections;
    atomic_size_t *admitted; /* by all of them */
};

enum { SERVER_SCRATCH_SIZE = 64 * 1024 };

TAILQ_HEAD(connections, connection);

struct server {
    struct loop *loop;
    struct port_rules rules;
    struct request_handler handler;
    void (*on_descriptor_freed)(struct server *server); /* optional */
    struct connections all;
    struct connections idle; /* kept alive between requests, oldest first */
    bool draining;
    char *scratch; /* for reading, so that no connection keeps a buffer */

    /* Read by the thread that accepts, which also raises open for each socket that it sends. */
    atomic_size_t open;
    atomic_size_t idle_count;
};

/* Set handler and rules before the first connection. */
void server_init(struct server *server, struct loop *loop);

/* Breaks the connections that remain. The handler must have ended its exchanges. */
void server_free(struct server *server);

/* Takes a connected socket that open already counts. At the port's limit, or when starved of
 * descriptors, idle connections make way; without any, the client gets a 503. */
void server_adopt(struct server *server, int fd, bool starved);

/* Closes the connection that has been idle longest. False when there is none. */
bool server_give_up_idle(struct server *server);

/* A dawdler is past its grace, and keeps us waiting: to send a request, to read or to close. */
bool server_has_dawdler(const struct server *server);

/* Closes the oldest, sparing those that have an answer to read if it can. False without any. */
bool server_give_up_dawdler(struct server *server);

/* Closes idle connections now, and every other one after its answer. */
void server_drain(struct server *server);

/* After a drain: closes those whose request is still arriving, so the handler gets no more. */
void server_stop_reading(struct server *server);

static inline bool server_is_empty(const struct server *server)
{
    return TAILQ_EMPTY(&server->all);
}
