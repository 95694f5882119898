#include "base/clock.h"

#include "base/alloc.h"

#include <stdlib.h>
#include <time.h>

static int64_t read_ms(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t system_monotonic_ms(struct clock *clock)
{
    (void)clock;
    return read_ms(CLOCK_MONOTONIC);
}

static int64_t system_wall_ms(struct clock *clock)
{
    (void)clock;
    return read_ms(CLOCK_REALTIME);
}

struct clock clock_system(void)
{
    return (struct clock){.read_monotonic_ms = system_monotonic_ms, .read_wall_ms = system_wall_ms};
}

void clock_free(struct clock *clock)
{
    free(clock->heap);
    clock->heap = NULL;
    clock->count = clock->capacity = 0;
}

static bool fires_before(const struct timer *a, const struct timer *b)
{
    return a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a->order < b->order;
}

static void place(struct clock *clock, struct timer *timer, size_t slot)
{
    clock->heap[slot] = timer;
    timer->slot = slot;
}

/* Puts timer where it belongs, starting from a slot that is free for it. */
static void settle(struct clock *clock, struct timer *timer, size_t slot)
{
    for (; slot > 1 && fires_before(timer, clock->heap[slot / 2]); slot /= 2)
        place(clock, clock->heap[slot / 2], slot);
    for (size_t child = slot * 2; child <= clock->count; child = slot * 2) {
        if (child < clock->count && fires_before(clock->heap[child + 1], clock->heap[child]))
            child++;
        if (!fires_before(clock->heap[child], timer))
            break;
        place(clock, clock->heap[child], slot);
        slot = child;
    }
    place(clock, timer, slot);
}

void timer_set(struct clock *clock, struct timer *timer, int64_t due_ms)
{
    timer->due_ms = due_ms;
    timer->order = clock->next_order++;
    if (timer->slot == 0) {
        if (clock->count + 1 >= clock->capacity) {
            clock->capacity = clock->capacity ? clock->capacity * 2 : 64;
            clock->heap = alloc_resize(clock->heap, clock->capacity, sizeof(struct timer *));
        }
        timer->slot = ++clock->count;
    }
    settle(clock, timer, timer->slot);
}

void timer_soon(struct clock *clock, struct timer *timer)
{
    timer_set(clock, timer, 0);
}

void timer_stop(struct clock *clock, struct timer *timer)
{
    size_t slot = timer->slot;
    if (slot == 0)
        return;
    timer->slot = 0;
    struct timer *last = clock->heap[clock->count--];
    if (last != timer)
        settle(clock, last, slot);
}

int64_t clock_next_due_ms(const struct clock *clock)
{
    return clock->count ? clock->heap[1]->due_ms : NEVER_MS;
}

void clock_run_due(struct clock *clock)
{
    int64_t now_ms = clock_now_ms(clock);
    while (clock->count > 0 && clock->heap[1]->due_ms <= now_ms) {
        struct timer *timer = clock->heap[1];
        timer_stop(clock, timer);
        timer->fire(timer);
    }
}
