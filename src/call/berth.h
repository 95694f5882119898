/* berth.h: what a call holds, or waits for, at one target: a key of its pool, a turn in that key's
 * throttle and a slot in its bulkhead. Failover owns it; going to another target gives all back. */
#pragma once
#include "call/leg.h"
#include "state/bulkhead.h"
#include "state/throttles.h"

/* Start it with call alone. */
struct berth {
    struct call *call;
    uint64_t seed;   /* for its draws: a session's calls all have the same */
    bool in_session; /* so it keeps to its key while that is usable */
    bool names_state;
    int state_key; /* the key that holds that state */

    const struct target *target; /* NULL while it holds nothing */
    int key;
    struct seat *seat;
    struct pass pass;
    bool in_use; /* by an attempt, so a view is of the room for another */
};

/* Draws the call's order of targets, and its first choice of key. */
void berth_draw(struct berth *berth, uint8_t order[MAX_TARGETS]);

/* An empty one for a second attempt of the same call. */
struct berth berth_beside(const struct berth *berth);

/* Fills in *view for the target's best key, but for `unable` and `turned_away`. */
void berth_view(struct berth *berth, size_t target, int64_t now_ms, struct target_view *view);

/* The only key that the call may use at this target; 0 when it is free to choose, or has no pool.
 */
int berth_bound_key(const struct berth *berth, size_t target);

/* Takes the slot and the turn. False when another call got there first. */
bool berth_claim(struct berth *berth, size_t target, int key);

/* Joins the throttle's line, or stays in it. */
void berth_pace(struct berth *berth, size_t target, int key);

/* Joins the bulkhead's queue, unless that is full. See seat_request for wake. */
bool berth_queue(struct berth *berth, size_t target, int key, void (*wake)(void *owner),
                 void *owner);
bool berth_is_displaced(const struct berth *berth);

/* Learns from the headers of the leg's answer, once. */
void berth_hear(struct berth *berth, const struct leg *leg);

/* Gives all back. leg is the one that ran in it, or NULL. Harmless when it holds nothing. */
void berth_leave(struct berth *berth, const struct leg *leg);
