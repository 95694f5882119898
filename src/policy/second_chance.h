/* second_chance.h: what follows an answer that is not what its request asked for. Budgets are
 * failover's to keep, in each round. */
#pragma once
#include "config/config.h"

/* Zero it to start. */
struct chances {
    int64_t reflections; /* since the last target was spent */
    unsigned spent;      /* a bit for each target that is not asked again */
};

struct rejection {
    size_t target;        /* that gave the answer */
    bool can_be_shown;    /* the request can be sent again with that answer and its faults */
    int64_t remaining_ms; /* until the deadline */
};

enum second_chance {
    CHANCE_REFLECT,     /* the same target first, with feedback */
    CHANCE_NEXT_TARGET, /* any that is not spent, with the client's own request */
    CHANCE_NONE,
    CHANCE_TOO_LATE,
};

/* A call has at most 1 + recover.reflections rounds for each target. */
enum second_chance decide_second_chance(struct chances *chances, const struct route *route,
                                        const struct rejection *rejection);
