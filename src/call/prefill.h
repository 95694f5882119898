/* prefill.h: the two ways to ask for the rest of an answer. A round that resumes has the one that
 * every model takes as its body: the text so far, then a turn that asks to go on. Each leg to a
 * target that is known to take a prefill swaps it for that. */
#pragma once
#include "call/leg.h"

/* The recover stage owns it, and changes it only between rounds. */
struct prefill {
    const struct route *route;
    struct bytes base; /* the request before the cut */
    struct bytes text;
    struct bytes cut_call; /* optional: the name, as JSON, of a tool whose call was cut */
    size_t go_on_length; /* of the round's body: another means that it has been compressed since */
    unsigned given;      /* a bit for each target that has had the prefill in this round */
};

/* Fills an empty *out with the request to go on; false when memory is refused. On any thread. */
bool prefill_write_go_on(const struct prefill *prefill, enum dialect dialect, struct held *out);

enum prefill_form { PREFILL_NONE, PREFILL_PLAIN, PREFILL_MARKED };

/* What the leg's target is known to take, judged without reading the request. */
enum prefill_form prefill_form_for(const struct call *call, const struct leg *leg);

/* Fills an empty *out with the request in the client's API, unless its settings rule a prefill out
 * or memory is refused. On any thread. */
bool prefill_write(const struct prefill *prefill, enum dialect dialect, enum prefill_form form,
                   struct held *out);
