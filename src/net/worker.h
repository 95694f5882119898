/* worker.h: a thread that serves its share of the proxy's connections. The functions here are for
 * the thread that accepts them. */
#pragma once
#include "net/server.h"
#include "net/setup.h"
#include "net/station.h"

struct worker {
    /* Set these before worker_start. */
    size_t index;
    const struct network_hooks *hooks;
    struct mailbox *supervisor;
    struct letter finished;     /* posted to supervisor as the thread's last act */
    struct letter reconfigured; /* posted to it after each worker_reconfigure */

    struct station station;
    struct server server;
    pthread_t thread;
    const struct config *config;
    struct {
        struct letter letter;
        const struct network_setup *setup;
        struct port_rules rules;
    } change;
    struct letter ping;
    atomic_bool ping_unanswered;
    struct letter drain;
    struct letter stop;
    struct timer last_flush;
    enum { WORKER_SERVING, WORKER_DRAINING, WORKER_STOPPING } state;
};

bool worker_init(struct worker *worker, const struct network_setup *setup,
                 const struct port_rules *rules, struct offload_pool *pool, struct buffer *errors);
void worker_start(struct worker *worker);

/* As server_adopt, but from another thread. */
void worker_give(struct worker *worker, int fd, bool starved);

/* One at a time, and not after worker_drain. setup must last until it has answered. */
void worker_reconfigure(struct worker *worker, const struct network_setup *setup,
                        const struct port_rules *rules);

/* Whether its loop has turned since this was last asked. */
bool worker_answers(struct worker *worker);

/* Each once, in this order. A draining worker finishes by itself with its last connection; a
 * stopped one ends its calls, and only waits a moment for its output to leave. */
void worker_drain(struct worker *worker);
void worker_stop(struct worker *worker);

void worker_join(struct worker *worker);
void worker_free(struct worker *worker);
