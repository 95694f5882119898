/* contract.h: which operation a request is, and how to ask whether it happened. */
#pragma once
#include "config/config.h"
#include "policy/ledger.h"
#include "policy/payload.h"

/* A request as one target would get it. */
struct tool_request {
    struct bytes method;
    struct bytes path; /* below the upstream's url, still encoded; may be empty */
    struct bytes query;
    const struct headers *headers;
    struct bytes tool;      /* MCP: the tool that is called; otherwise empty */
    struct payload payload; /* MCP: its arguments */
};

/* Whether operation_find would read the payload. */
bool operations_read_payload(const struct upstream *upstream);

/* The first that matches, or NULL. A compressed body meets any `when`: the caller refuses it. */
const struct operation *operation_find(const struct upstream *upstream,
                                       const struct tool_request *request);

/* Whether earlier, of the same upstream, surely takes every request that later would. */
bool operation_hides(const struct operation *earlier, const struct operation *later);

/* Appends verify.get, or for MCP the JSON of verify.arguments, with its holes filled and escaped.
 * key is the idempotency key that the upstream was sent, if any. False when a value is missing or
 * empty, or could not stay within its own segment of the path. */
bool verification_write(const struct operation *operation, const struct tool_request *request,
                        struct bytes key, struct buffer *out);

/* Headers are no part of a request's identity, so a duplicate may fill those holes otherwise. All
 * zeros when there are none. operation is optional, here and below. */
struct digest verification_digest_headers(const struct operation *operation,
                                          const struct headers *headers);

/* Whether all that it reads of the body lies within these JSON pointers. */
bool verification_keeps_to(const struct operation *operation, const struct string_list *fields);

/* Judges a whole answer to it; *found is then the part of body to answer with. With verify.found,
 * only an empty or missing last step of that pointer in a 2xx is an absence. */
enum verified verification_judge(const struct operation *operation, int status, struct bytes body,
                                 struct bytes *found);
