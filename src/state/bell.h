/* bell.h: how any thread says that it has news for the fleet. Until the bell is reset, ringing it
 * again costs one read. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>

struct bell {
    atomic_bool rung;
    void (*on_ring)(struct bell *bell);
};

static inline void bell_ring(struct bell *bell)
{
    if (!atomic_load(&bell->rung) && !atomic_exchange(&bell->rung, true))
        bell->on_ring(bell);
}
