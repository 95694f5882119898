#include "net/handshakes.h"

#include "base/alloc.h"

enum {
    SHARE_MS = 10,
    /* libcurl's timers drive whatever handshakes are ready, at any cost, so they must not be begun
     * faster than they are finished. */
    BOOKED_MS = 4,
};

static bool has_time(const struct handshakes *handshakes)
{
    return handshakes->end_ms == NEVER_MS || clock_now_ms(handshakes->clock) < handshakes->end_ms;
}

static void start_share(struct handshakes *handshakes)
{
    if (handshakes->end_ms == NEVER_MS)
        handshakes->end_ms = clock_now_ms(handshakes->clock) + SHARE_MS;
}

static void await_next_turn(struct handshakes *handshakes)
{
    if (!timer_is_set(&handshakes->next_turn))
        timer_set(handshakes->clock, &handshakes->next_turn, clock_now_ms(handshakes->clock) + 1);
}

static void on_next_turn(struct timer *timer)
{
    struct handshakes *handshakes = CONTAINER_OF(timer, struct handshakes, next_turn);
    while (!LIST_EMPTY(&handshakes->waiters) && has_time(handshakes)) {
        struct handshake_waiter *waiter = LIST_FIRST(&handshakes->waiters);
        handshakes_withdraw(handshakes, waiter);
        waiter->begin(waiter);
    }
    if (!LIST_EMPTY(&handshakes->waiters))
        await_next_turn(handshakes);
}

void handshakes_init(struct handshakes *handshakes, struct clock *clock)
{
    *handshakes =
        (struct handshakes){.clock = clock, .end_ms = NEVER_MS, .next_turn.fire = on_next_turn};
}

bool handshakes_take_step(struct handshakes *handshakes)
{
    if (!has_time(handshakes))
        return false;
    start_share(handshakes);
    return true;
}

void handshakes_book(struct handshakes *handshakes)
{
    start_share(handshakes);
    handshakes->end_ms -= BOOKED_MS;
}

void handshakes_queue(struct handshakes *handshakes, struct handshake_waiter *waiter)
{
    if (waiter->waiting)
        return;
    if (has_time(handshakes)) {
        waiter->begin(waiter);
        return;
    }
    waiter->waiting = true;
    LIST_INSERT_HEAD(&handshakes->waiters, waiter, link);
    await_next_turn(handshakes);
}

void handshakes_withdraw(struct handshakes *handshakes, struct handshake_waiter *waiter)
{
    if (!waiter->waiting)
        return;
    waiter->waiting = false;
    LIST_REMOVE(waiter, link);
    if (LIST_EMPTY(&handshakes->waiters))
        timer_stop(handshakes->clock, &handshakes->next_turn);
}

void handshakes_end_turn(struct handshakes *handshakes)
{
    handshakes->end_ms = NEVER_MS;
}
