/* worker.h: a thread that serves its share of the proxy's connections. The functions here are for
 * the thread that accepts them. */
#pragma once
#include "net/server.h"
#include "net/station.h"

struct worker {
    /* Set these before worker_start. */
    size_t index;
    const struct network_hooks *hooks;
    struct mailbox *supervisor;
    struct letter finished; /* posted to supervisor as the thread's last act */

    struct station station;
    struct server server;
    pthread_t thread;
    struct letter drain;
    struct letter stop;
    struct timer last_flush;
    enum { WORKER_SERVING, WORKER_DRAINING, WORKER_STOPPING } state;
};

bool worker_init(struct worker *worker, struct port_rules *rules, struct tls_profiles *profiles,
                 struct offload_pool *pool, struct buffer *errors);
void worker_start(struct worker *worker);

/* As server_adopt, but from another thread. */
void worker_give(struct worker *worker, int fd, bool starved);

/* Each once, in this order. A draining worker finishes by itself with its last connection; a
 * stopped one ends its calls, and only waits a moment for its output to leave. */
void worker_drain(struct worker *worker);
void worker_stop(struct worker *worker);

void worker_join(struct worker *worker);
void worker_free(struct worker *worker);
