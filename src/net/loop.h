/* loop.h: one thread's event loop, with the clock that runs on it. */
#pragma once
#include "base/clock.h"

#include <event2/event.h>
#include <event2/event_struct.h>

struct loop {
    struct event_base *base;
    struct clock clock;
    struct event alarm; /* ends the sleep when the clock's next timer is due */
    int64_t alarm_ms;
};

void loop_init(struct loop *loop);
void loop_free(struct loop *loop);

/* Sleeps until something happens, handles that batch of events, then fires the due timers. */
void loop_turn(struct loop *loop);

static inline int64_t loop_now_ms(struct loop *loop)
{
    return clock_now_ms(&loop->clock);
}
