/* tenancy.h: which tenant is calling, and the end of its sessions. */
#pragma once
#include "call/call.h"

struct denial {
    enum error_code code; /* ERROR_NONE: it may call */
    const char *why;      /* static */
};

/* Sets the call's tenant, and takes every tenant's key out of the request, so that nothing after
 * this can forward it, store it or take it for the client's own. */
struct denial tenancy_identify(struct call *call);

/* Whether the call's tenant may send this request by the call's route. */
struct denial tenancy_check_route(const struct call *call);

#define SESSIONS_PATH "/_breakwater/sessions/"

/* Acts on a request below SESSIONS_PATH. Unless it is denied, appends the answer. */
struct denial tenancy_end_session(struct call *call, struct buffer *json);
