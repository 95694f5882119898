/* loop.h: one thread's event loop, with the clock that runs on it. */
#pragma once
#include "net/handshakes.h"

#include <event2/event.h>
#include <event2/event_struct.h>

struct loop {
    struct event_base *base;
    struct clock clock;
    struct event alarm; /* ends the sleep when the clock's next timer is due */
    int64_t alarm_ms;
    /* Apart, so that a flood of clients cannot keep calls from their upstreams. */
    struct handshakes with_clients;
    struct handshakes with_upstreams;
};

void loop_init(struct loop *loop);
void loop_free(struct loop *loop);

/* Sleeps until something happens, handles that batch of events, then fires the due timers. */
void loop_turn(struct loop *loop);

/* A standing interest in one descriptor. Set on_ready and context, and zero the rest. */
struct interest {
    event_callback_fn on_ready;
    void *context;
    short events;
    struct event event;
};

/* events of 0 ends it, as it must before the descriptor is closed. No change costs nothing. */
void loop_watch(struct loop *loop, struct interest *interest, int fd, int events);

static inline int64_t loop_now_ms(struct loop *loop)
{
    return clock_now_ms(&loop->clock);
}
