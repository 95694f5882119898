/* store_wait.h: how long a call waits for a task of the store. The task cannot be taken back, so it
 * runs on after the wait, and the store keeps it in order with those of later calls. */
#pragma once
#include "call/call.h"

/* Zero it to start. */
struct store_wait {
    struct call *call;
    struct timer timer;
    int64_t since_ms;
    void (*give_up)(struct store_wait *wait, const char *stall);
};

/* Unless it is ended first, calls give_up once the store has stalled, with store_stall's words, or
 * at the call's deadline, with NULL. Never from inside this call. */
void store_wait_begin(struct store_wait *wait, struct call *call,
                      void (*give_up)(struct store_wait *wait, const char *stall));

/* Harmless on one that is over, or never began. */
void store_wait_end(struct store_wait *wait);

/* Tells the ledger what the call does without, and why: problem, or with NULL the deadline. */
void store_wait_note(const struct store_wait *wait, const char *what, const char *problem);
