/* handshakes.h: the share of a loop's turn that TLS handshakes get. A step of one takes a
 * millisecond or more, so a burst of them would stall every stream. They have a short time from the
 * turn's first, and the rest wait for the next turn. */
#pragma once
#include "base/clock.h"

#include <sys/queue.h>

/* Lives inside its owner. Set begin, and zero the rest. */
struct handshake_waiter {
    void (*begin)(struct handshake_waiter *waiter);
    bool waiting;
    LIST_ENTRY(handshake_waiter) link;
};

struct handshakes {
    struct clock *clock;
    int64_t end_ms; /* NEVER_MS until this turn's first */
    LIST_HEAD(, handshake_waiter) waiters;
    struct timer next_turn;
};

void handshakes_init(struct handshakes *handshakes, struct clock *clock);

/* Whether a socket that is ready may take its step now. If not it stays ready, for a later turn. */
bool handshakes_take_step(struct handshakes *handshakes);

/* Takes time off this turn for a handshake that has only been set in motion. */
void handshakes_book(struct handshakes *handshakes);

/* Calls begin at once if this turn has time, or else in a later one. The newest goes first: it may
 * find a pooled connection and need no handshake, so it must not wait behind a whole burst. */
void handshakes_queue(struct handshakes *handshakes, struct handshake_waiter *waiter);

/* Harmless on one that is not waiting. */
void handshakes_withdraw(struct handshakes *handshakes, struct handshake_waiter *waiter);

void handshakes_end_turn(struct handshakes *handshakes);
