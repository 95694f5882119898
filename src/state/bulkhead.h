/* bulkhead.h: one upstream's slots, and the queue for them. Any thread may use it. */
#pragma once
#include "config/config.h"
#include "net/offload.h"

struct bulkhead *bulkhead_new(const struct bulkhead_policy *policy);
void bulkhead_free(struct bulkhead *bulkhead);

/* New slots go to the queue at once. Under a lower limit, nobody loses a slot or a place. */
void bulkhead_set_policy(struct bulkhead *bulkhead, const struct bulkhead_policy *policy);

struct bulkhead_load {
    bool full;
    int64_t queued;
};

struct bulkhead_load bulkhead_load(struct bulkhead *bulkhead);

/* A slot, or a place in the queue for one. */
struct seat;

enum seat_state { SEAT_QUEUED, SEAT_HELD, SEAT_DISPLACED };

struct seat_request {
    size_t tenant;
    /* Only to queue. wake runs on home's thread when the seat is no longer SEAT_QUEUED, unless it
     * has been left by then. */
    struct offload *home;
    void (*wake)(void *owner);
    void *owner;
};

/* NULL when no slot is free. */
struct seat *bulkhead_take(struct bulkhead *bulkhead, size_t tenant);

/* NULL when the queue is full. wake follows even if a slot was free after all. */
struct seat *bulkhead_queue(struct bulkhead *bulkhead, const struct seat_request *request);

enum seat_state seat_state(struct seat *seat);

/* In any state, on the thread that asked for it. Accepts NULL. */
void seat_leave(struct seat *seat);
