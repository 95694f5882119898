#include "net/loop.h"

#include "base/alloc.h"

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct loop *loop = context;
    loop->alarm_ms = NEVER_MS;
}

void loop_init(struct loop *loop)
{
    struct event_config *settings = alloc_checked(event_config_new());
    event_config_set_flag(settings, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    loop->base = alloc_checked(event_base_new_with_config(settings));
    event_config_free(settings);
    loop->clock = clock_system();
    loop->alarm_ms = NEVER_MS;
    handshakes_init(&loop->with_clients, &loop->clock);
    handshakes_init(&loop->with_upstreams, &loop->clock);
    event_assign(&loop->alarm, loop->base, -1, 0, on_alarm, loop);
}

void loop_free(struct loop *loop)
{
    event_del(&loop->alarm);
    event_base_free(loop->base);
    clock_free(&loop->clock);
}

/* An alarm that has become too early is left alone: one idle turn is cheaper than moving it. */
static void set_alarm(struct loop *loop, int64_t due_ms, int64_t wait_ms)
{
    if (due_ms >= loop->alarm_ms)
        return;
    struct timeval wait = {wait_ms / 1000, wait_ms % 1000 * 1000};
    event_add(&loop->alarm, &wait);
    loop->alarm_ms = due_ms;
}

void loop_turn(struct loop *loop)
{
    int64_t due_ms = clock_next_due_ms(&loop->clock);
    int64_t wait_ms = due_ms - loop_now_ms(loop);
    if (wait_ms > 0)
        set_alarm(loop, due_ms, wait_ms);
    event_base_loop(loop->base,
                    EVLOOP_ONCE | EVLOOP_NO_EXIT_ON_EMPTY | (wait_ms > 0 ? 0 : EVLOOP_NONBLOCK));
    clock_run_due(&loop->clock);
    handshakes_end_turn(&loop->with_clients);
    handshakes_end_turn(&loop->with_upstreams);
}

void loop_watch(struct loop *loop, struct interest *interest, int fd, int events)
{
    if (events == interest->events)
        return;
    if (interest->events)
        event_del(&interest->event);
    interest->events = (short)events;
    if (!events)
        return;
    event_assign(&interest->event, loop->base, fd, (short)(events | EV_PERSIST), interest->on_ready,
                 interest->context);
    event_add(&interest->event, NULL);
}
