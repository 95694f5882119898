/* address.h: from the client's path to the upstream's URL, and back for redirects. */
#pragma once
#include "call/leg.h"

/* Whether some server could read path as leaving its base: a dot segment, however it is spelt. */
bool path_climbs(struct bytes path);

/* The target's `path` or `stream_path` that applies to this request, or NULL. */
const char *address_template(const struct call *call, const struct target *target);

void address_write(const struct call *call, const struct leg *leg, struct buffer *url);

/* If location points within the leg's upstream, appends its place on the route. */
bool address_rewrite_location(const struct call *call, const struct leg *leg, struct bytes location,
                              struct buffer *out);
