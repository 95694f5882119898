#include "net/server.h"

#include "base/alloc.h"
#include "net/connection.h"

#include <stdlib.h>

void server_init(struct server *server, struct loop *loop)
{
    *server = (struct server){.loop = loop, .scratch = alloc_resize(NULL, SERVER_SCRATCH_SIZE, 1)};
    TAILQ_INIT(&server->all);
    TAILQ_INIT(&server->idle);
}

void server_free(struct server *server)
{
    for (struct connection *at = TAILQ_FIRST(&server->all), *next; at; at = next) {
        next = TAILQ_NEXT(at, in_all);
        connection_free(at);
    }
    free(server->scratch);
}

/* One whose next request has just arrived starts on it instead, and so leaves the list too. */
bool server_give_up_idle(struct server *server)
{
    while (!TAILQ_EMPTY(&server->idle))
        if (connection_close_if_idle(TAILQ_FIRST(&server->idle)))
            return true;
    return false;
}

static struct connection *find_dawdler(const struct server *server)
{
    int64_t now_ms = loop_now_ms(server->loop);
    struct connection *reader = NULL;
    for (struct connection *at = TAILQ_FIRST(&server->all); at; at = TAILQ_NEXT(at, in_all)) {
        if (at->wire.fd < 0 || at->protected_until_ms > now_ms)
            continue;
        if (at->state == CONNECTION_READING || at->state == CONNECTION_LINGERING)
            return at;
        if (at->blocked && !reader)
            reader = at;
    }
    return reader;
}

bool server_has_dawdler(const struct server *server)
{
    return find_dawdler(server);
}

/* One whose request turns out to have arrived is served, and so is no dawdler any more. */
bool server_give_up_dawdler(struct server *server)
{
    for (struct connection *dawdler; (dawdler = find_dawdler(server));) {
        enum connection_state before = dawdler->state;
        if (before == CONNECTION_READING)
            connection_read(dawdler);
        if (dawdler->state == before)
            connection_close(dawdler);
        if (dawdler->wire.fd < 0)
            return true;
    }
    return false;
}

static bool admit(struct server *server, bool starved)
{
    if (starved) {
        /* One descriptor goes back to the listener's reserve, and one is for the upstream. */
        if (!server_give_up_idle(server))
            return false;
        server_give_up_idle(server);
    }
    const struct port_rules *rules = &server->rules;
    if (atomic_fetch_add(rules->admitted, 1) < rules->max_connections ||
        server_give_up_idle(server))
        return true;
    atomic_fetch_sub(rules->admitted, 1);
    return false;
}

void server_adopt(struct server *server, int fd, bool starved)
{
    const char *no_room =
        starved ? "There are no file descriptors left for another connection."
                : "There are too many connections (limits.connections, or ulimit -n).";
    connection_start(server, fd, admit(server, starved) ? NULL : no_room);
}

void server_drain(struct server *server)
{
    server->draining = true;
    /* A closed connection stays in the list until the end of the turn. */
    for (struct connection *at = TAILQ_FIRST(&server->all); at; at = TAILQ_NEXT(at, in_all))
        connection_drain(at);
}

void server_stop_reading(struct server *server)
{
    for (struct connection *at = TAILQ_FIRST(&server->all); at; at = TAILQ_NEXT(at, in_all))
        if (at->state == CONNECTION_READING)
            connection_close(at);
}
