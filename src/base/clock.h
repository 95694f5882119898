/* clock.h: time and timers for one thread. Its owner says where time comes from and runs what is
 * due, so the same code works on an event loop and on virtual time. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NEVER_MS INT64_MAX

/* Lives inside its owner, which stops it before going away. Start it as {.fire = ...}. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t due_ms;
    uint64_t order; /* equal times fire in the order set */
    size_t slot;    /* in the heap, from 1; 0 while stopped */
};

/* Start it with the two readers set and the rest zero. */
struct clock {
    int64_t (*read_monotonic_ms)(struct clock *clock);
    int64_t (*read_wall_ms)(struct clock *clock); /* since 1970 */
    struct timer **heap;
    size_t count;
    size_t capacity;
    uint64_t next_order;
};

/* A clock on the system's time. */
struct clock clock_system(void);
void clock_free(struct clock *clock);

static inline int64_t clock_now_ms(struct clock *clock)
{
    return clock->read_monotonic_ms(clock);
}

static inline int64_t clock_wall_ms(struct clock *clock)
{
    return clock->read_wall_ms(clock);
}

/* Starts or moves a timer. It never fires from inside this call. */
void timer_set(struct clock *clock, struct timer *timer, int64_t due_ms);

/* Fires it once the callbacks under way have returned, before the loop sleeps again. */
void timer_soon(struct clock *clock, struct timer *timer);

/* Harmless on a stopped timer. */
void timer_stop(struct clock *clock, struct timer *timer);

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->slot != 0;
}

/* NEVER_MS when no timer is set. */
int64_t clock_next_due_ms(const struct clock *clock);

/* Fires all that is due, including what those timers make due. */
void clock_run_due(struct clock *clock);

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}
