#include "call/outgoing.h"

#include "base/alloc.h"
#include "call/address.h"
#include "call/credentials.h"
#include "call/identity.h"
#include "policy/trace_context.h"

static bool is_configured(const struct upstream *upstream, struct bytes name)
{
    for (size_t i = 0; i < upstream->headers.count; i++)
        if (bytes_is_caseless(name, upstream->headers.items[i].name))
            return true;
    for (size_t i = 0; i < upstream->drop_headers.count; i++)
        if (bytes_is_caseless(name, upstream->drop_headers.items[i]))
            return true;
    return false;
}

static bool describes_body(struct bytes name)
{
    return bytes_is_caseless(name, "content-md5") || bytes_is_caseless(name, "digest") ||
           bytes_is_caseless(name, "content-digest") || bytes_is_caseless(name, "repr-digest");
}

/* Sent with another account's key, these earn a 401. */
static bool names_account(struct bytes name)
{
    return bytes_is_caseless(name, "openai-organization") ||
           bytes_is_caseless(name, "openai-project") ||
           bytes_is_caseless(name, "x-goog-user-project");
}

/* A verification keeps the client's other headers, since they may name the account to look in. */
static bool belongs_to_request(const struct leg *leg, struct bytes name)
{
    static const char *const prefixes[] = {
        "if-",        "range",         "x-http-method", "x-method-override",
        "mcp-param-", "cache-control", "prefer"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (bytes_starts_with_caseless(name, prefixes[i]))
            return true;
    return describes_body(name) || (!leg->own_body && bytes_starts_with_caseless(name, "content-"));
}

static bool is_key_header(const struct leg *leg, struct bytes name)
{
    return bytes_is_caseless(name, "idempotency-key") ||
           bytes_is_caseless(name, identity_key_header(leg->target));
}

static bool sends_clients_key(const struct call *call, const struct leg *leg)
{
    struct bytes given =
        headers_get(&call_request(call)->headers, identity_key_header(leg->target));
    return leg->step.kind == STEP_ATTEMPT &&
           bytes_equal(given, buffer_bytes(&leg->idempotency_key));
}

static bool client_header_goes(const struct call *call, const struct leg *leg, struct bytes name)
{
    const struct upstream *upstream = leg->target->upstream;
    if (bytes_is_caseless(name, "host") || bytes_is_caseless(name, "content-length") ||
        bytes_is_caseless(name, "expect") || bytes_starts_with_caseless(name, "breakwater-") ||
        header_is_hop_by_hop(&call_request(call)->headers, name) || is_configured(upstream, name) ||
        trace_replaces_header(call->ledger, name))
        return false;
    if (config_is_credential_header(call->config, name))
        return credentials_forwarded(call, leg->target);
    if (leg->step.kind == STEP_PROBE)
        return bytes_is_caseless(name, "anthropic-version") ||
               bytes_is_caseless(name, "user-agent");
    if (((leg->own_body || call->ledger->round_start > 0) && describes_body(name)) ||
        (leg->step.kind == STEP_VERIFY && belongs_to_request(leg, name)) ||
        (leg->idempotency_key.len > 0 && is_key_header(leg, name) &&
         !sends_clients_key(call, leg)) ||
        (leg->tool.len > 0 && bytes_is_caseless(name, "mcp-name")))
        return false;
    if (upstream != call->route->targets[0].upstream && names_account(name))
        return credentials_forwarded(call, leg->target);
    if (leg->dialect == call->facts.dialect)
        return true;
    struct translation_order order = leg_translation_order(call, leg);
    return !translate_drops_header(&order, name);
}

/* NULL when the key goes in the query. */
static const char *key_header_of(const struct call *call, const struct upstream *upstream)
{
    bool compatible_endpoint = upstream->api == API_GEMINI && call->family != FAMILY_GEMINI;
    if (compatible_endpoint && bytes_is_caseless(bytes_of(upstream->key_header), "x-goog-api-key"))
        return "Authorization";
    return upstream->key_header;
}

/* key_value keeps the text of the key's header. */
static void collect_headers(const struct call *call, const struct leg *leg, struct headers *headers,
                            struct buffer *key_value)
{
    const struct upstream *upstream = leg->target->upstream;
    struct bytes key = credentials_key_to_send(call, leg);
    struct bytes key_header = key.len > 0 ? bytes_of(key_header_of(call, upstream)) : NO_BYTES;

    const struct headers *given = &call_request(call)->headers;
    for (size_t i = 0; i < given->count; i++) {
        const struct header *header = &given->items[i];
        if (!bytes_equal_caseless(header->name, key_header) &&
            client_header_goes(call, leg, header->name))
            headers_add(headers, header->name, header->value);
    }
    for (size_t i = 0; i < upstream->headers.count; i++)
        headers_add(headers, bytes_of(upstream->headers.items[i].name),
                    bytes_of(upstream->headers.items[i].value));
    if (key_header.len > 0) {
        /* A key that holds a space names its own scheme: "Basic ...", "Token ...". */
        if (bytes_is_caseless(key_header, "authorization") && !bytes_find(key, BYTES(" ")))
            buffer_append_text(key_value, "Bearer ");
        buffer_append(key_value, key);
        headers_add(headers, key_header, buffer_bytes(key_value));
    }
    if (leg->dialect == call->facts.dialect)
        return;
    size_t kept = headers->count;
    struct translation_order order = leg_translation_order(call, leg);
    translate_add_headers(&order, headers);
    for (size_t i = kept; i < headers->count; i++)
        if (!is_configured(upstream, headers->items[i].name))
            headers->items[kept++] = headers->items[i];
    headers->count = kept;
}

/* tool_name keeps the text of Mcp-Name. */
static void add_tool_headers(const struct call *call, const struct leg *leg,
                             struct headers *headers, struct buffer *tool_name)
{
    if (leg->step.kind == STEP_VERIFY)
        headers_add(headers, BYTES("Cache-Control"), BYTES("no-cache"));
    if (leg->step.kind == STEP_ATTEMPT && leg->idempotency_key.len > 0 &&
        !sends_clients_key(call, leg))
        headers_add(headers, bytes_of(identity_key_header(leg->target)),
                    buffer_bytes(&leg->idempotency_key));
    if (leg->tool.len > 0 && headers_get(&call_request(call)->headers, "mcp-name").data) {
        mcp_write_name_header(leg->tool, tool_name);
        headers_add(headers, BYTES("Mcp-Name"), buffer_bytes(tool_name));
    }
}

/* An answer is decoded where we must read it: to judge, scrub, store or annotate it. */
static bool must_read(const struct call *call, const struct leg *leg)
{
    const struct route *route = call->route;
    return !route->is_tool || route->is_mcp || upstream_has_own_key(leg->target->upstream) ||
           leg->step.target > 0 || leg->target->operation || leg->target->note ||
           leg->target->upstream->other_secrets.count > 0 || call->terms->record_count > 0;
}

struct transfer *outgoing_send(const struct call *call, const struct leg *leg,
                               struct transport *transport,
                               const struct transfer_listener *listener, void *owner)
{
    const struct upstream *upstream = leg->target->upstream;
    struct buffer url = {0};
    struct buffer key_value = {0};
    struct buffer tool_name = {0};
    struct headers headers = {0};
    address_write(call, leg, &url);
    collect_headers(call, leg, &headers, &key_value);
    add_tool_headers(call, leg, &headers, &tool_name);
    char traceparent[TRACEPARENT_LEN];
    if (leg->step.span_id && !is_configured(upstream, BYTES("traceparent")))
        headers_add(&headers, BYTES("traceparent"),
                    traceparent_write(call->ledger, leg->step.span_id, traceparent));

    struct transfer_request request = {
        .upstream = upstream,
        .method = BYTES("GET"),
        .url = buffer_text(&url),
        .headers = &headers,
        .connect_timeout_ms = leg->target->policy.timeouts.connect_ms,
        .fresh_connection = leg->fresh_connection,
        .decode = must_read(call, leg) && !headers_get(&headers, "range").data,
        .streamed = leg->step.streamed,
    };
    if (leg->step.kind == STEP_ATTEMPT || leg->own_body) {
        request.method = call_request(call)->method;
        request.body = held_bytes(leg->own_body ? &leg->body : &call->body);
        request.has_body = call_request(call)->has_body;
    }
    struct transfer *transfer = transport->start(transport, &request, listener, owner);
    headers_free(&headers);
    buffer_free(&key_value);
    buffer_free(&tool_name);
    buffer_free(&url);
    return transfer;
}
