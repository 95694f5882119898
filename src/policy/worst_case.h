/* worst_case.h: how long a call lasts when every target of its route hangs. */
#pragma once
#include "config/config.h"
#include "policy/ledger.h"

struct worst_case {
    int64_t total_ms; /* until the client has its error; at most the route's deadline */
    int attempts;
    bool cut_by_deadline;
    int64_t reached_ms[MAX_TARGETS]; /* when each target is first tried; -1 for never */
};

/* For a repeatable request, with every breaker closed and every backoff at its longest. */
struct worst_case worst_case_of(const struct route *route, bool streamed);

/* The same for a request under a contract of the first target, whose verification hangs too.
 * by_method counts where the contract states no `repeat`. reached_ms leaves out unusable targets.
 */
struct worst_case worst_case_under(const struct route *route, const struct operation *operation,
                                   enum repeat by_method);
