/* trace_context.h: the headers of W3C Trace Context, and which calls are traced. */
#pragma once
#include "base/random.h"
#include "policy/ledger.h"

enum { SPAN_ID_LEN = 16, TRACEPARENT_LEN = 55, TRACESTATE_MAX = 512 };

/* Takes the trace id, parent and flags from the request's traceparent, if that is valid. */
void trace_continue(struct ledger *ledger, const struct headers *headers);

/* Then gives it a span, and a trace if it has none, unless the client does not record its own or
 * the trace is outside share. That goes by the trace id, so every replica chooses alike. */
void trace_sample(struct ledger *ledger, double share, struct random *random);

/* 0 for a call that is not traced. */
uint64_t trace_new_span(const struct ledger *ledger, struct random *random);

/* Whether a field of the client's has no place in a traced call's request: its traceparent, and a
 * tracestate that came without a valid one. */
bool trace_replaces_header(const struct ledger *ledger, struct bytes name);

/* Neither result ends in a NUL. */
void span_id_write(uint64_t span_id, char text[SPAN_ID_LEN]);
struct bytes traceparent_write(const struct ledger *ledger, uint64_t span_id,
                               char text[TRACEPARENT_LEN]);

/* The members of all tracestate fields as one list, of as many as fit. Empty if one is malformed.
 */
struct bytes tracestate_read(const struct headers *headers, char text[TRACESTATE_MAX]);
