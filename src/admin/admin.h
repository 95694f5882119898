/* admin.h: the admin port's routes. */
#pragma once
#include "base/clock.h"
#include "net/exchange.h"
#include "observe/observer.h"
#include "state/report.h"
#include "state/store.h"

/* All of it outlives the port, and is used from one thread. */
struct admin {
    const struct config *config;
    struct health *health;
    struct observer *observer;
    struct memory_budget *budget;
    struct store *store;
    struct sessions *sessions;
    struct fleet *fleet; /* NULL without redis */
    struct offload *offload;
    struct clock *clock;
    struct reloader *reloader;
    struct desk *desk;        /* for calls on this thread; set before admin_start */
    struct drill_page *drill; /* while one is under way */
    struct timer fault_expiry;
    int64_t started_ms; /* monotonic */
    bool draining;
    struct sampler *sampler; /* from admin_start on */
};

/* Before the port's first request and after its last. loop_clock runs its thread's timers. */
void admin_start(struct admin *admin, struct clock *loop_clock);
void admin_stop(struct admin *admin);

/* After a reload: keeps the metrics of removed names from piling up. */
void admin_retire_metrics(struct admin *admin);

/* Ends the injected faults that have expired, or that a new config does not allow. */
void admin_review_faults(struct admin *admin);

/* As the daemon stops, while its loop still runs. */
void admin_end_drills(struct admin *admin);

struct request_handler admin_handler(struct admin *admin);
