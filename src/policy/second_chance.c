#include "policy/second_chance.h"

enum second_chance decide_second_chance(struct chances *chances, const struct route *route,
                                        const struct rejection *rejection)
{
    if (rejection->remaining_ms <= 0)
        return CHANCE_TOO_LATE;
    if (rejection->can_be_shown && chances->reflections < route->recover.reflections) {
        chances->reflections++;
        return CHANCE_REFLECT;
    }
    chances->reflections = 0;
    chances->spent |= 1U << rejection->target;
    for (size_t i = 0; i < route->target_count; i++)
        if (!(chances->spent & (1U << i)))
            return CHANCE_NEXT_TARGET;
    return CHANCE_NONE;
}
