/* connection.h: one client's connection, which serves one request at a time.
 *
 * connection.c moves it from state to state, connection_input.c reads its requests, and
 * connection_exchange.c is what the handler sees of it. */
#pragma once
#include "net/response.h"
#include "net/server.h"

enum connection_state {
    CONNECTION_READING,   /* a request, or waiting for one */
    CONNECTION_SERVING,   /* the handler has the exchange; the socket may be closed already */
    CONNECTION_FLUSHING,  /* the exchange has ended, and its output is leaving */
    CONNECTION_LINGERING, /* discards input, since closing on unread bytes can destroy the answer */
    CONNECTION_RESETTING, /* waits for the client to have all that was sent */
    CONNECTION_CLOSED,    /* freed at the end of the turn */
};

/* What is known of input that is not being read, while an answer is under way. */
enum held_input { INPUT_NONE, INPUT_WAITING, INPUT_ENDED };

struct connection {
    struct exchange exchange;
    struct server *server;
    enum connection_state state;
    const char *no_room; /* why its request gets a 503; NULL when admitted */
    TAILQ_ENTRY(connection) in_all;
    TAILQ_ENTRY(connection) in_idle;
    bool is_idle;
    int64_t protected_until_ms; /* under port_rules.grace_ms */

    struct wire wire;
    struct interest ready;
    struct timer turn; /* writes and changes state, once the handler has returned */
    struct timer deadline;
    int64_t since_ms; /* of the last progress in writing; or of the start of lingering */
    int unconfirmed;  /* at since_ms */

    struct request_parser parser;
    struct held read_ahead; /* what came in the same read as the end of this request */
    enum held_input held_input;

    struct response response;
    struct output output;
    enum sequel sequel;
    bool blocked; /* output was left after the last write */
    bool congested;
};

extern const struct exchange_ops connection_exchange_ops;

void connection_start(struct server *server, int fd, const char *no_room);
void connection_free(struct connection *connection);

/* Closes it, unless a request is under way or turns out to have arrived. */
bool connection_close_if_idle(struct connection *connection);

/* Its server has begun to drain: stops waiting long for a client that has no request under way. */
void connection_drain(struct connection *connection);

/* Closes the socket now. A handler that has the exchange is told. */
void connection_close(struct connection *connection);

void connection_set_idle(struct connection *connection, bool idle);
void connection_set_deadline(struct connection *connection, int64_t from_now_ms);
void connection_turn_soon(struct connection *connection);

/* Each of these gives the request to the handler once it is whole or refused. */
void connection_read(struct connection *connection);
void connection_use_read_ahead(struct connection *connection);
void connection_refuse(struct connection *connection, int status, const char *why);
