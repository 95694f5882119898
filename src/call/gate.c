#include "call/gate.h"

#include "base/duration.h"
#include "base/scan.h"
#include "call/address.h"
#include "call/credentials.h"
#include "call/reply.h"
#include "call/router.h"
#include "call/stage.h"
#include "call/terms.h"
#include "net/browser.h"

#include <stdlib.h>

enum { TRACE_ID_LEN = 32 };

/* What the client says of itself, for the log. */
static void read_labels(struct call *call)
{
    const struct headers *headers = &call_request(call)->headers;
    call->ledger->session = ledger_label(call_session(call));
    call->ledger->step_label = ledger_label(headers_get(headers, "breakwater-step"));

    struct bytes traceparent = headers_get(headers, "traceparent");
    bytes_split(&traceparent, '-');
    char *id = call->ledger->trace_id;
    struct bytes given = bytes_split(&traceparent, '-');
    bytes_store(id, sizeof call->ledger->trace_id, given);
    if (given.len != TRACE_ID_LEN || strspn(id, "0123456789abcdef") != TRACE_ID_LEN)
        id[0] = '\0';
}

/* NULL, or why the request is not acceptable to a model API. */
static const char *read_facts(struct call *call)
{
    const struct http_request *request = call_request(call);
    const char *problem = request_read(request->method, request->path, request->query,
                                       &request->headers, held_bytes(&call->body), &call->facts);
    call->family = call->facts.family;
    /* The model becomes a C string in the ledger, and part of a path. */
    if (!problem && !header_value_is_valid(buffer_bytes(&call->facts.model)))
        problem = "The model's name holds a control character.";
    return problem;
}

/* A tool's paths and fields mean nothing to us, however much they look like a model's. */
static void read_as_tool(struct call *call)
{
    const struct http_request *request = call_request(call);
    request_facts_free(&call->facts);
    call->facts = (struct request_facts){.repeat = repeat_of_method(request->method), .choices = 1};
    bool may_change = false;
    for (size_t i = 0; i < call->route->target_count; i++) {
        const struct target *target = &call->route->targets[i];
        may_change |= target->model || target->set.count > 0 || target->drop.count > 0;
    }
    struct bytes value = NO_BYTES;
    call->facts.json = may_change && scan_document(held_bytes(&call->body), &value) == SCAN_OK &&
                       scan_kind(value) == SCAN_OBJECT;
}

static bool set_deadline(struct call *call)
{
    struct bytes given = headers_get(&call_request(call)->headers, "breakwater-deadline");
    int64_t length_ms = call->route->deadline_ms;
    int64_t asked_ms = length_ms;
    if (given.data && (!duration_parse(given, &asked_ms) || asked_ms == 0))
        return false;
    call->client_set_deadline = asked_ms < length_ms;
    call->ledger->deadline_ms = call->ledger->started_ms + earlier(asked_ms, length_ms);
    return true;
}

static void take_route(struct call *call, const struct route *route)
{
    struct ledger *ledger = call->ledger;
    call->route = route;
    call->subpath = bytes_skip(call_request(call)->path, strlen(route->path));
    if (route->is_tool)
        read_as_tool(call);
    call->family = router_family(route, call_request(call), &call->facts);
    call->client_key_id = credentials_hash_client(call);
    bytes_store(ledger->route, sizeof ledger->route, bytes_of(route->name));
    bytes_store(ledger->model, sizeof ledger->model, buffer_bytes(&call->facts.model));
    ledger->tool = route->is_tool;
    ledger->stream = call_wants_stream(call);
    ledger->repeat = call->facts.repeat;
}

static const char *read_as_mcp(struct call *call)
{
    const struct http_request *request = call_request(call);
    const char *problem =
        mcp_request_read(request->method, &request->headers, held_bytes(&call->body), &call->mcp);
    call->facts.repeat = call->ledger->repeat = call->mcp.repeat;
    call->facts.json = call->mcp.kind != MCP_OPAQUE;
    return problem;
}

static void start_stages(struct call *call)
{
    const char *problem = call->route->is_mcp ? read_as_mcp(call) : NULL;
    if (!problem)
        problem = terms_bind(call);
    if (!problem && !set_deadline(call))
        problem = "Breakwater-Deadline must be a duration above zero, such as 30s or 500ms.";
    if (problem) {
        reply_refuse(call, ERROR_BAD_REQUEST, 400, problem, NULL);
        return;
    }
    call->stages = deliver_new(call);
    stage_start(call->stages);
}

static void answer_here(struct call *call, int status, struct bytes json)
{
    reply_send_head(call, &(struct reply_head){.status = status,
                                               .length = (int64_t)json.len,
                                               .type = json.len ? "application/json" : NULL});
    call->exchange->ops->send(call->exchange, json);
    call_end(call, OUTCOME_OK, false);
}

/* False when the routes name no models, and the upstream is to be asked. */
static bool answer_model_list(struct call *call)
{
    struct string_list models =
        router_models(call->config, call->route, call_request(call), &call->facts);
    if (models.count == 0)
        return false;
    struct buffer body = {0};
    model_list_write(call->family, &models, &body);
    answer_here(call, 200, buffer_bytes(&body));
    buffer_free(&body);
    free(models.items);
    return true;
}

static void refuse_unrouted(struct call *call)
{
    struct buffer message = {0};
    router_explain_miss(call->config, call_request(call), &call->facts, &message);
    reply_refuse(call, ERROR_NO_ROUTE, 404, "No route takes this request.", buffer_text(&message));
    buffer_free(&message);
}

/* Answers a request that is to reach no route, whatever it asks for. */
static bool turn_away(struct call *call)
{
    const struct http_request *request = call_request(call);
    const char *refusal = browser_refusal(call->config, PORT_PROXY, request);
    if (refusal)
        reply_refuse(call, ERROR_FORBIDDEN, 403, refusal, NULL);
    else if (browser_is_preflight(call->config, request))
        answer_here(call, 204, NO_BYTES);
    else if (headers_have_token(&request->headers, "upgrade", BYTES("websocket")))
        reply_refuse(call, ERROR_BAD_REQUEST, 426, "WebSockets are not relayed. Use HTTP.", NULL);
    else if (path_climbs(request->path) || bytes_find(request->path, BYTES("#")) ||
             bytes_find(request->query, BYTES("#")))
        reply_refuse(call, ERROR_BAD_REQUEST, 400,
                     "A path may hold no \".\" or \"..\" segment, and no fragment.", NULL);
    else if (bytes_starts_with(request->path, "/_breakwater/"))
        reply_refuse(call, ERROR_NO_ROUTE, 404, "Paths under /_breakwater/ are reserved.", NULL);
    return !call->ledger;
}

static void on_request(void *context, struct exchange *exchange)
{
    struct call *call = call_new(context, exchange);
    const struct http_request *request = call_request(call);
    read_labels(call);
    const char *problem = router_needs_facts(call->config, request) ? read_facts(call) : NULL;
    if (turn_away(call))
        return;
    const struct route *route = router_find(call->config, request, &call->facts);
    if (route)
        take_route(call, route);
    if (problem && !(route && route->is_tool))
        reply_refuse(call, ERROR_BAD_REQUEST, 400, problem, NULL);
    else if (!route)
        refuse_unrouted(call);
    else if (call->facts.endpoint != ENDPOINT_MODEL_LIST || !answer_model_list(call))
        start_stages(call);
}

static void on_refused(void *context, struct exchange *exchange, int status, const char *why)
{
    struct call *call = call_new(context, exchange);
    held_free(&call->body);
    if (router_needs_facts(call->config, call_request(call)))
        read_facts(call); /* only to learn which envelope the client reads */
    enum error_code code = status == 503                    ? ERROR_OVERLOADED
                           : status == 413 || status == 431 ? ERROR_TOO_LARGE
                                                            : ERROR_BAD_REQUEST;
    reply_refuse(call, code, status, why, NULL);
}

struct request_handler gate_handler(struct desk *desk)
{
    return (struct request_handler){on_request, on_refused, desk};
}

void gate_send_by(struct desk *desk, struct exchange *exchange, const struct route *route)
{
    struct call *call = call_new(desk, exchange);
    read_facts(call);
    take_route(call, route);
    start_stages(call);
}

void gate_shut_down(struct desk *desk)
{
    for (struct call *call = desk->calls; call; call = call->next)
        if (call->ledger)
            deliver_shut_down(call->stages);
}
