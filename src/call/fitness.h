/* fitness.h: whether a target can take a request without changing what it means. */
#pragma once
#include "api/splice.h"
#include "call/leg.h"

#define UNCHANGEABLE_BODY \
    "the request would have to be changed, and its body is compressed or not JSON"

/* What the target's model, set and drop change in this request; members are empty for nothing. */
struct splice splice_for(const struct call *call, const struct target *target);

/* NULL, or static words on why the target cannot. Reads the body only for max_input_tokens. */
const char *fitness_obstacle(struct call *call, const struct target *target);

/* Sets the leg's dialect. NULL, or static words on why the target has none that will do. */
const char *fitness_choose_dialect(const struct call *call, struct leg *leg);

/* For a request that names state held by a provider: the upstream that holds it; NULL when it is an
 * id that translation made up. */
const struct upstream *fitness_holder_of(const struct call *call, struct bytes id);
