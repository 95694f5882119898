#include "call/tracing.h"

#include "observe/describe.h"
#include "observe/spans.h"
#include "policy/trace_context.h"

void tracing_begin(struct call *call)
{
    trace_continue(call->ledger, &call_request(call)->headers);
    if (call->config->otlp.upstream)
        trace_sample(call->ledger, call->config->otlp.sample, &call->desk->random);
}

void tracing_nest(const struct call *call, const struct step *step, struct ledger *inner)
{
    inner->trace.span_id = trace_new_span(call->ledger, &call->desk->random);
    inner->trace.parent_id = step->span_id;
    /* A second reading of the wall clock could put the child outside its parent. */
    inner->started_ms = step->started_ms;
    inner->started_wall_ms = ledger_wall_ms(call->ledger, inner->started_ms);
}

void tracing_end(const struct call *call, bool is_subcall)
{
    if (!call->ledger->trace.span_id)
        return;
    char state[TRACESTATE_MAX];
    struct traced_call traced = {
        .ledger = call->ledger,
        .route = call->route,
        .facts = &call->facts,
        .tls = call_request(call)->tls,
        .is_subcall = is_subcall,
    };
    if (call->ledger->trace.parent_id)
        traced.tracestate = tracestate_read(&call_request(call)->headers, state);
    report_trace(call->desk->reporter, &traced);
}
