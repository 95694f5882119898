/* spans.h: a ledger as spans in OTLP's JSON. Like the log, it never reads a step's message. */
#pragma once
#include "api/request.h"

/* A traced call that has ended, with the little that its ledger does not hold. */
struct traced_call {
    const struct ledger *ledger;
    const struct route *route; /* optional, if it has no steps */
    const struct request_facts *facts;
    struct bytes tracestate;
    bool tls;        /* on the client's side */
    bool is_subcall; /* our own request for a summary */
};

/* Appends them as items of an array, and returns how many. */
size_t spans_write(const struct traced_call *call, struct buffer *out);

/* What goes before and after those items in a request to a collector. */
void spans_open_request(struct buffer *out);
void spans_close_request(struct buffer *out);
