/* worst_case.h: how long a call lasts when every target of its route hangs. */
#pragma once
#include "config/config.h"

struct worst_case {
    int64_t total_ms; /* until the client has its error; at most the route's deadline */
    int attempts;
    bool cut_by_deadline;
    int64_t reached_ms[MAX_TARGETS]; /* when each target is first tried; -1 for never */
};

/* For a repeatable request, with every breaker closed and every backoff at its longest. */
struct worst_case worst_case_of(const struct route *route, bool streamed);
