/* admin_port.h: the connections of the admin port. It has limits of its own and turns nobody away,
 * so that an operator is answered whatever else is full. */
#pragma once
#include "net/listener.h"
#include "net/server.h"

enum { ADMIN_CONNECTIONS = 32 };

struct admin_port {
    struct listener listener;
    struct server server;
    atomic_size_t admitted;
    struct memory_budget budget;
};

/* Then give it a timeout and its server a handler, and open its listener. */
void admin_port_init(struct admin_port *port, struct loop *loop);
void admin_port_free(struct admin_port *port);

/* Its own is never longer than the proxy's. */
void admin_port_follow_timeout(struct admin_port *port, int64_t client_timeout_ms);
