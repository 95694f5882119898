/* listener.h: one bound port, from which it accepts connections. */
#pragma once
#include "config/config.h"
#include "net/loop.h"

#include <netinet/in.h>

enum { LISTENER_RESERVE = 4, LISTENER_ADDRESS_SIZE = INET6_ADDRSTRLEN + sizeof "[]:65535" };

/* Set has_room and on_accepted, and zero the rest. */
struct listener {
    /* While false, clients wait in the system's queue. */
    bool (*has_room)(struct listener *listener);
    /* starved: the descriptor came out of the reserve. */
    void (*on_accepted)(struct listener *listener, int fd, bool starved);

    char address[LISTENER_ADDRESS_SIZE];
    struct loop *loop; /* NULL while closed */
    int fd;
    bool inherited;
    bool has_early_clients; /* who connected before its options were set */
    struct event ready;
    struct timer retry;
    int reserve[LISTENER_RESERVE]; /* given up when there is no other descriptor to accept with */
    size_t reserved;
};

/* setting is the name of address in the config, for the error. */
bool listener_open(struct listener *listener, struct loop *loop, const struct address *address,
                   const char *setting, struct buffer *errors);

/* The same for a socket that is listening already, and that its giver keeps open too. */
void listener_inherit(struct listener *listener, struct loop *loop, int fd);

/* What a socket is bound to, as `listen` would have it. */
void listener_name_socket(int fd, char address[LISTENER_ADDRESS_SIZE]);

/* Harmless on a closed one. */
void listener_close(struct listener *listener);

/* Accepts those who have connected already, unless they can wait for our successor; then closes. */
void listener_finish(struct listener *listener);

/* Call it when a descriptor was freed that should stay with this port. */
void listener_refill(struct listener *listener);
