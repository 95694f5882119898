#include "virtual_clock.h"

#include "base/alloc.h"

static int64_t read_monotonic_ms(struct clock *clock)
{
    return CONTAINER_OF(clock, struct virtual_clock, clock)->now_ms;
}

static int64_t read_wall_ms(struct clock *clock)
{
    return INT64_C(1700000000000) + read_monotonic_ms(clock);
}

struct virtual_clock virtual_clock(void)
{
    return (struct virtual_clock){
        .clock = {.read_monotonic_ms = read_monotonic_ms, .read_wall_ms = read_wall_ms},
        .now_ms = 1000000,
    };
}

void virtual_clock_advance(struct virtual_clock *clock, int64_t length_ms)
{
    int64_t end_ms = clock->now_ms + length_ms;
    for (int64_t due_ms; (due_ms = clock_next_due_ms(&clock->clock)) <= end_ms;) {
        clock->now_ms = later(clock->now_ms, due_ms);
        clock_run_due(&clock->clock);
    }
    clock->now_ms = end_ms;
}
