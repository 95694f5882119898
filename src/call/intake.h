/* intake.h: what a request asks for and which route takes it, which needs passes over its body. */
#pragma once
#include "call/call.h"

#define DEADLINE_BEFORE_SENDING "The deadline passed while the request was being read."

/* Each fills in the call, and returns NULL or static words on why the request must be refused. */

/* Its facts and family, from the request's head and this body. */
const char *intake_read_facts(struct call *call, struct bytes body);

/* Those, and what the route makes of them. */
const char *intake_read_for(struct call *call, const struct route *route);

/* The same for the route that takes it; call->route stays NULL if none does. */
const char *intake_read(struct call *call);

/* intake_read on another thread. The call has no route until then is called, which is left out if
 * the client leaves, deadline_ms passes or the daemon stops first: the call is then ended here. */
void intake_read_elsewhere(struct call *call, int64_t deadline_ms,
                           void (*then)(struct call *call, const char *problem));

void intake_shut_down(struct call *call);
