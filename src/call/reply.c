#include "call/reply.h"

#include "base/alloc.h"
#include "call/address.h"
#include "call/credentials.h"
#include "net/browser.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A head under construction, with the text that its headers borrow. */
struct draft {
    struct headers headers;
    struct buffer location;
    struct buffer proxy_status;
    struct buffer attempts;
    struct buffer degraded;
    struct buffer age;
    struct held *scrubbed; /* one for each of the upstream's headers, or NULL */
    size_t scrubbed_count;
    char retry_after[24];
};

static void add(struct draft *draft, const char *name, struct bytes value)
{
    headers_add(&draft->headers, bytes_of(name), value);
}

const char *reply_stream_type(const struct call *call)
{
    return call->facts.framing == FRAMING_ARRAY ? "application/json" : "text/event-stream";
}

const char *reply_type_of(const struct call *call, const struct answer_head *head)
{
    if (head->leg->reframed || (head->leg->step.translated && head->form == FORM_EVENTS))
        return reply_stream_type(call);
    return head->leg->step.translated && head->form == FORM_WHOLE ? "application/json" : head->type;
}

bool reply_outdates_header(const char *type, bool altered, struct bytes name)
{
    if (bytes_is_caseless(name, "content-type"))
        return type != NULL;
    return (type || altered) &&
           (bytes_is_caseless(name, "etag") || bytes_is_caseless(name, "content-md5") ||
            bytes_is_caseless(name, "digest") || bytes_is_caseless(name, "content-digest") ||
            bytes_is_caseless(name, "repr-digest") || bytes_is_caseless(name, "content-encoding"));
}

static bool upstream_header_goes(const struct reply_head *head, bool cors, struct bytes name)
{
    return !header_is_hop_by_hop(&head->leg->headers, name) &&
           !bytes_starts_with_caseless(name, "breakwater-") &&
           !((head->type || head->altered) &&
             reply_outdates_header(head->type, head->altered, name)) &&
           !(head->settled && bytes_is_caseless(name, "x-should-retry")) &&
           !(cors && bytes_starts_with_caseless(name, "access-control-"));
}

static bool is_stale(const struct call *call)
{
    return call->ledger->degraded & DEGRADED_STALE;
}

static void add_upstream_headers(const struct call *call, const struct reply_head *head, bool cors,
                                 struct draft *draft)
{
    const struct leg *leg = head->leg;
    if (headers_may_echo_keys(leg, head->status)) {
        draft->scrubbed_count = leg->headers.count;
        draft->scrubbed = alloc_zeroed(draft->scrubbed_count, sizeof *draft->scrubbed);
    }
    for (size_t i = 0; i < leg->headers.count; i++) {
        struct header header = leg->headers.items[i];
        if (!upstream_header_goes(head, cors, header.name) ||
            (is_stale(call) && bytes_is_caseless(header.name, "age")))
            continue;
        if (draft->scrubbed) {
            draft->scrubbed[i].budget = leg->body.budget;
            if (!scrub_own_keys(leg, header.value, &draft->scrubbed[i]))
                continue;
            header.value = held_bytes(&draft->scrubbed[i]);
        }
        if (draft->location.len == 0 && bytes_is_caseless(header.name, "location") &&
            address_rewrite_location(call, leg, header.value, &draft->location))
            header.value = buffer_bytes(&draft->location);
        headers_add(&draft->headers, header.name, header.value);
    }
}

/* The error types of RFC 9209. */
static const char *proxy_error_of(const struct own_error *error, const struct step *last)
{
    if (error->status < 500 && error->code != ERROR_OUTCOME_UNKNOWN && error->status != 429) {
        if (error->code == ERROR_NO_ROUTE)
            return "destination_not_found";
        return error->code == ERROR_FORBIDDEN ? "http_request_denied" : "http_request_error";
    }
    if (error->code == ERROR_BUDGET_EXHAUSTED)
        return "http_request_denied";
    if (last && last->verdict.fault != FAULT_NONE)
        return fault_proxy_status(last->verdict.fault);
    if (error->code == ERROR_TIMEOUT)
        return "http_response_timeout";
    return error->code == ERROR_OVERLOADED ? "connection_limit_reached" : "destination_unavailable";
}

static void add_proxy_status(const struct call *call, const struct reply_head *head,
                             struct draft *draft)
{
    struct buffer *value = &draft->proxy_status;
    const struct step *step = head->leg ? &head->leg->step : ledger_last_attempt(call->ledger);
    int received = head->leg ? head->leg->status : step ? step->received_status : 0;
    buffer_append_text(value, "breakwater");
    if (head->error) {
        buffer_append_text(value, "; error=");
        buffer_append_text(value, proxy_error_of(head->error, step));
    }
    bool is_live = !head->provisional && !call->ledger->source[0];
    if (step && is_live) {
        buffer_append_text(value, "; next-hop=\"");
        buffer_append_text(value, step->upstream);
        buffer_append_char(value, '"');
    }
    if (received && is_live) {
        buffer_append_text(value, "; received-status=");
        buffer_append_int(value, received);
    }
    add(draft, "Proxy-Status", buffer_bytes(value));
}

static void add_provenance(const struct ledger *ledger, struct draft *draft)
{
    degradation_write(ledger->degraded, ", ", &draft->degraded);
    if (ledger->degraded)
        add(draft, "Breakwater-Degraded", buffer_bytes(&draft->degraded));
    if (ledger->replayed)
        add(draft, "Breakwater-Replayed", BYTES("true"));
    if (ledger->degraded & DEGRADED_STALE) {
        buffer_append_int(&draft->age, ledger->age_ms / 1000);
        add(draft, "Age", buffer_bytes(&draft->age));
    }
}

void reply_write_provenance(const struct call *call, const struct leg *leg,
                            struct stream_position *position, struct buffer *out)
{
    const struct ledger *ledger = call->ledger;
    struct buffer words = {0};
    buffer_printf(&words, "breakwater upstream=%s%s", leg->step.upstream,
                  ledger->degraded ? " degraded=" : "");
    degradation_write(ledger->degraded, ",", &words);
    buffer_append_text(&words, ledger->replayed ? " replayed=true" : "");
    frame_comment(position, buffer_bytes(&words), out);
    buffer_free(&words);
}

static void add_own_headers(const struct call *call, const struct reply_head *head,
                            struct draft *draft)
{
    const struct leg *leg = head->leg;
    add(draft, "Breakwater-Request-Id", bytes_of(call->ledger->request_id));
    if (leg)
        add(draft, "Breakwater-Upstream", bytes_of(leg->step.upstream));
    if (!head->provisional) {
        buffer_append_int(&draft->attempts,
                          call->ledger->attempts +
                              (leg && !leg->recorded && leg->step.kind == STEP_ATTEMPT));
        add(draft, "Breakwater-Attempts", buffer_bytes(&draft->attempts));
    }
    if (leg)
        add_provenance(call->ledger, draft);
    if (call->ledger->escalation[0])
        add(draft, "Breakwater-Escalation", bytes_of(call->ledger->escalation));
    add_proxy_status(call, head, draft);

    /* An upstream may have given its hint only in the body, or in a form that SDKs do not read. */
    int64_t wait_ms = head->error ? head->error->retry_after_ms
                      : leg       ? leg->step.verdict.hint_ms
                                  : NO_HINT;
    if (wait_ms > 0 && !headers_get(&draft->headers, "retry-after").data) {
        snprintf(draft->retry_after, sizeof draft->retry_after, "%" PRId64, (wait_ms + 999) / 1000);
        add(draft, "Retry-After", bytes_of(draft->retry_after));
    }
    if (head->error && head->error->code == ERROR_UNAUTHORIZED)
        add(draft, "WWW-Authenticate", BYTES("Bearer"));
    if (head->settled)
        add(draft, "x-should-retry", BYTES("false"));
}

void reply_send_head(struct call *call, const struct reply_head *head)
{
    struct draft draft = {0};
    bool cors = browser_origin_is_listed(call->config, call_request(call));
    if (head->type)
        add(&draft, "Content-Type", bytes_of(head->type));
    if (head->provisional) {
        add(&draft, "Cache-Control", BYTES("no-cache"));
        /* An nginx in front would otherwise hold the keep-alives back. */
        add(&draft, "X-Accel-Buffering", BYTES("no"));
    }
    if (head->leg)
        add_upstream_headers(call, head, cors, &draft);
    add_own_headers(call, head, &draft);
    if (cors)
        browser_add_cors(call_request(call), &draft.headers);
    call->ledger->status = head->status;
    call->exchange->ops->send_head(call->exchange, head->status, &draft.headers, head->length);

    for (size_t i = 0; i < draft.scrubbed_count; i++)
        held_free(&draft.scrubbed[i]);
    free(draft.scrubbed);
    headers_free(&draft.headers);
    buffer_free(&draft.location);
    buffer_free(&draft.proxy_status);
    buffer_free(&draft.attempts);
    buffer_free(&draft.degraded);
    buffer_free(&draft.age);
}

struct own_error reply_error_of(const struct call *call, enum error_code code, struct bytes message)
{
    return (struct own_error){
        .code = code,
        .status = error_code_status(code),
        .message = message,
        .retry_after_ms = NO_HINT,
        .request_id = call->ledger->request_id,
        .ledger = call->ledger,
        .tool = call->ledger->operation,
    };
}

void reply_send_error(struct call *call, const struct own_error *error)
{
    struct buffer body = {0};
    /* An MCP client shows its model only what comes as a reply. */
    bool as_reply = mcp_expects_reply(&call->mcp) && call->stages;
    if (as_reply)
        mcp_write_error(&call->mcp, error, &body);
    else
        envelope_write(call->family, error, &body);
    call->ledger->error = error->code;
    reply_send_head(call,
                    &(struct reply_head){
                        .status = as_reply ? 200 : error->status,
                        .length = (int64_t)body.len,
                        .type = "application/json",
                        .error = error,
                        /* When we had no room, nothing was retried, and the SDK's may help. */
                        .settled = error->code != ERROR_OVERLOADED,
                    });
    call->exchange->ops->send(call->exchange, buffer_bytes(&body));
    buffer_free(&body);
}

void reply_refuse(struct call *call, enum error_code code, int status, const char *why,
                  const char *message)
{
    struct own_error error = reply_error_of(call, code, bytes_of(message ? message : why));
    error.status = status;
    error.retryable = code == ERROR_OVERLOADED || code == ERROR_TIMEOUT;
    if (code == ERROR_OVERLOADED)
        error.retry_after_ms = 1000;
    call->ledger->conclusion = why;
    reply_send_error(call, &error);
    call_end(call, error.retryable ? OUTCOME_FAILED : OUTCOME_REJECTED, false);
}
