/* resumption.h: whether a stream that was cut goes on, and where. */
#pragma once
#include "policy/ledger.h"

enum { RESUMES_MAX = 3 };

/* Whether any target has `on_cut: resume`, and is not buffered. */
bool route_resumes(const struct route *route);

/* Whether a stream on this route may be made of several. */
bool route_stitches(const struct route *route);

struct resumption {
    const char *refusal; /* static: why it does not go on; NULL when it does */
    size_t target;       /* to try first */
};

/* The ledger's last attempt is the one that was cut, after `resumed` earlier cuts. excluded has a
 * bit for each target that may not be asked. */
struct resumption plan_resumption(const struct ledger *ledger, const struct route *route,
                                  int resumed, unsigned excluded, int64_t now_ms);
