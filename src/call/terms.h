/* terms.h: what a call runs under beyond its route: each target's contract, and its idempotency
 * key. Plain inference has none. */
#pragma once
#include "call/call.h"
#include "policy/contract.h"
#include "state/catalog.h"
#include "state/store.h"

enum { OWN_KEY_SIZE = 33 };

struct terms {
    struct route route;                /* the call's, with each target as its contract makes it */
    size_t primary;                    /* the first target, or the one that holds the MCP session */
    const struct operation *operation; /* the primary's; optional */
    struct listed_tool listed;         /* what the primary has said of this MCP tool */
    bool is_mutation;
    bool is_tool_request; /* it may have a key: anything but MCP's other methods */

    struct bytes client_key;    /* as it was sent; borrowed from the request */
    char own_key[OWN_KEY_SIZE]; /* derived or random; empty when the client's, or none, is used */
    const char *earlier_key; /* optional: the one that an unsettled earlier call went out under */
    bool lacks_evidence;     /* that call had other values for the holes of its verification */

    /* Only for a call that has a key, a record or a stale answer to keep. */
    struct digest scope;
    struct digest fingerprint;
    struct record_name records[2];
    size_t record_count;

    struct claim *claim; /* while it holds the records of a side effect */
    bool was_unrecorded; /* an attempt was not made, since the store could not confirm it */
    struct target targets[];
};

/* Gives the call its terms, if it has any, and makes them its route. NULL, or static words on why
 * the request must be refused. */
const char *terms_bind(struct call *call);
void terms_free(struct terms *terms);

/* The contract that a target has for the call, or NULL. Only before terms_bind; on any thread. */
const struct operation *terms_find_operation(const struct call *call, const struct target *target);

static inline const struct operation *call_operation(const struct call *call)
{
    return call->terms ? call->terms->operation : NULL;
}

/* How often the request may be sent to this target. */
enum repeat terms_repeat_at(const struct call *call, const struct target *target);

/* NULL, or static words on why the terms rule the target out. */
const char *terms_obstacle(const struct call *call, const struct target *target);

/* Whether its client expects to be told when the effect is unknown. */
bool terms_watch_effect(const struct call *call);

/* The request as this target would get it, without its payload unless asked. */
struct tool_request terms_request_at(const struct call *call, const struct target *target,
                                     bool with_payload);

const struct schema *terms_request_schema(const struct call *call);
const struct schema *terms_response_schema(const struct call *call, const struct target *target);

/* Empty unless it is an MCP call within a session. */
struct bytes call_mcp_session(const struct call *call);

/* See catalog.h. */
uint64_t call_mcp_audience(const struct call *call, const struct target *target);
