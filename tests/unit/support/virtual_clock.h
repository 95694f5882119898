/* virtual_clock.h: time that passes only when a test says so. */
#pragma once
#include "base/clock.h"

struct virtual_clock {
    struct clock clock;
    int64_t now_ms;
};

struct virtual_clock virtual_clock(void);

/* Fires each timer at its own time on the way. */
void virtual_clock_advance(struct virtual_clock *clock, int64_t length_ms);
