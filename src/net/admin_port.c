#include "net/admin_port.h"

#include "base/alloc.h"

enum {
    HEAD_SIZE = 32 * 1024,
    BODY_SIZE = 64 * 1024,
    TIMEOUT_MS = 10000,
    GRACE_MS = 500,
    /* Making room can fail, when every dawdler has just sent its request. */
    DESCRIPTORS = 2 * ADMIN_CONNECTIONS,
};

static const char LIMITS[] =
    "The admin port takes a head of up to 32 KiB and 256 fields, and a body of up to 64 KiB. It "
    "waits 10 s for each, or limits.client_timeout if that is less.";

static void trim(struct server *server, size_t at_most)
{
    while (atomic_load(&server->open) > at_most)
        if (!server_give_up_idle(server) && !server_give_up_dawdler(server))
            return;
}

/* A newcomer waits in the system's queue until another connection ends or can be given up. */
static bool has_room(struct listener *listener)
{
    struct server *server = &CONTAINER_OF(listener, struct admin_port, listener)->server;
    trim(server, ADMIN_CONNECTIONS);
    /* Its own connections may be holding the last of the reserve. */
    listener_refill(listener);
    if (listener->reserved == 0 && !server_give_up_idle(server))
        server_give_up_dawdler(server);
    size_t open = atomic_load(&server->open);
    return open < ADMIN_CONNECTIONS ||
           (open < DESCRIPTORS && (server->idle_count > 0 || server_has_dawdler(server)));
}

/* It needs no upstream, so a descriptor from its reserve serves as well as any. */
static void on_accepted(struct listener *listener, int fd, bool starved)
{
    struct server *server = &CONTAINER_OF(listener, struct admin_port, listener)->server;
    if (starved)
        server_give_up_idle(server);
    trim(server, ADMIN_CONNECTIONS - 1);
    atomic_fetch_add(&server->open, 1);
    server_adopt(server, fd, false);
}

static void on_descriptor_freed(struct server *server)
{
    listener_refill(&CONTAINER_OF(server, struct admin_port, server)->listener);
}

void admin_port_init(struct admin_port *port, struct loop *loop)
{
    *port = (struct admin_port){
        .listener = {.has_room = has_room, .on_accepted = on_accepted},
        /* A connection holds one request and one page, so their number is the bound. Under any
         * other, clients that leave large pages unread would get everyone else refused. */
        .budget.limit = SIZE_MAX,
    };
    server_init(&port->server, loop);
    port->server.on_descriptor_freed = on_descriptor_freed;
    port->server.rules = (struct port_rules){
        .limits = {HEAD_SIZE, BODY_SIZE, &port->budget},
        .own_limits = LIMITS,
        .grace_ms = GRACE_MS,
        .max_connections = DESCRIPTORS,
        .admitted = &port->admitted,
    };
}

void admin_port_free(struct admin_port *port)
{
    listener_close(&port->listener);
    server_free(&port->server);
}

void admin_port_follow_timeout(struct admin_port *port, int64_t client_timeout_ms)
{
    port->server.rules.client_timeout_ms = earlier(client_timeout_ms, TIMEOUT_MS);
}
