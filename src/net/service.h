/* service.h: the daemon's dealings with systemd. Under any other parent, they do nothing. */
#pragma once
#include "base/clock.h"
#include "net/listener.h"

/* Sockets that were bound for us. */
struct inherited_sockets {
    struct inherited_socket {
        int fd; /* 0 for none */
        char address[LISTENER_ADDRESS_SIZE];
    } proxy, admin;
};

/* One named "admin" is the admin port's, and any other the proxy's. False, with the cause appended
 * to errors, for sockets that cannot be served. */
bool service_inherit(struct inherited_sockets *sockets, struct buffer *errors);
struct inherited_addresses service_addresses(const struct inherited_sockets *sockets);

/* Only the first line of status is shown. */
void service_ready(struct bytes status);
void service_reloading(void);
void service_stopping(void);

/* Set is_alive, and zero the rest. */
struct watchdog {
    bool (*is_alive)(struct watchdog *watchdog); /* asked before each feed */
    struct clock *clock;
    int64_t interval_ms;
    struct timer timer;
};

void watchdog_start(struct watchdog *watchdog, struct clock *clock);
void watchdog_stop(struct watchdog *watchdog);
