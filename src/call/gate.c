#include "call/gate.h"

#include "base/duration.h"
#include "call/address.h"
#include "call/credentials.h"
#include "call/intake.h"
#include "call/reply.h"
#include "call/router.h"
#include "call/stage.h"
#include "call/tenancy.h"
#include "call/terms.h"
#include "net/browser.h"

#include <stdlib.h>

/* What the client says of itself, for the log. */
static void read_labels(struct call *call)
{
    const struct headers *headers = &call_request(call)->headers;
    call->ledger->session = ledger_label(call_session(call));
    call->ledger->step_label = ledger_label(headers_get(headers, "breakwater-step"));
}

/* Shortens *length_ms to what the client asks for. False when that is no duration. */
static bool apply_client_deadline(const struct call *call, int64_t *length_ms)
{
    struct bytes given = headers_get(&call_request(call)->headers, "breakwater-deadline");
    int64_t asked_ms = *length_ms;
    if (given.data && (!duration_parse(given, &asked_ms) || asked_ms == 0))
        return false;
    *length_ms = earlier(asked_ms, *length_ms);
    return true;
}

static bool set_deadline(struct call *call)
{
    int64_t length_ms = call->route->deadline_ms;
    if (!apply_client_deadline(call, &length_ms))
        return false;
    call->client_set_deadline = length_ms < call->route->deadline_ms;
    call->ledger->deadline_ms = call->ledger->started_ms + length_ms;
    return true;
}

/* Whichever route takes the call, its deadline is no later than this. */
static int64_t latest_deadline_ms(const struct call *call)
{
    int64_t length_ms = 0;
    for (size_t i = 0; i < call->config->route_count; i++)
        length_ms = later(length_ms, call->config->routes[i].deadline_ms);
    apply_client_deadline(call, &length_ms);
    return call->ledger->started_ms + length_ms;
}

static void enter_route(struct call *call)
{
    struct ledger *ledger = call->ledger;
    const struct route *route = call->route;
    call->client_key_id = credentials_hash_client(call);
    bytes_store(ledger->route, sizeof ledger->route, bytes_of(route->name));
    bytes_store(ledger->model, sizeof ledger->model, buffer_bytes(&call->facts.model));
    ledger->tool = route->is_tool;
    ledger->stream = call_wants_stream(call);
    ledger->repeat = call->facts.repeat;
}

static void start_stages(struct call *call)
{
    const char *problem = terms_bind(call);
    if (!problem && !set_deadline(call))
        problem = "Breakwater-Deadline must be a duration above zero, such as 30s or 500ms.";
    if (problem) {
        reply_refuse(call, ERROR_BAD_REQUEST, 400, problem, NULL);
    } else if (call->findings && call_now_ms(call) >= call->ledger->deadline_ms) {
        reply_refuse(call, ERROR_TIMEOUT, 504, DEADLINE_BEFORE_SENDING, NULL);
    } else {
        call->stages = deliver_new(call);
        stage_start(call->stages);
    }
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
    struct string_list models = router_models(call->config, call->tenant_rules, call->route,
                                              call_request(call), &call->facts);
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
    return !call->ledger;
}

static bool deny(struct call *call, struct denial denial)
{
    if (denial.code != ERROR_NONE)
        reply_refuse(call, denial.code, error_code_status(denial.code), denial.why, NULL);
    return denial.code != ERROR_NONE;
}

static void answer_own_path(struct call *call)
{
    struct buffer json = {0};
    if (!bytes_starts_with(call_request(call)->path, SESSIONS_PATH))
        reply_refuse(call, ERROR_NO_ROUTE, 404, "Paths under /_breakwater/ are reserved.", NULL);
    else if (!deny(call, tenancy_end_session(call, &json)))
        answer_here(call, 200, buffer_bytes(&json));
    buffer_free(&json);
}

static void take_route(struct call *call)
{
    if (call->facts.endpoint == ENDPOINT_MODEL_LIST && answer_model_list(call))
        return;
    if (!deny(call, tenancy_check_route(call)))
        start_stages(call);
}

static void dispatch(struct call *call, const char *problem)
{
    if (turn_away(call))
        return;
    /* While the request still has its key, whose header can show the client's API. */
    if (call->route)
        call->family = router_family(call->route, call_request(call), &call->facts);
    if (deny(call, tenancy_identify(call)))
        return;
    if (bytes_starts_with(call_request(call)->path, "/_breakwater/")) {
        answer_own_path(call);
        return;
    }
    if (call->route)
        enter_route(call);
    if (problem)
        reply_refuse(call, ERROR_BAD_REQUEST, 400, problem, NULL);
    else if (!call->route)
        refuse_unrouted(call);
    else
        take_route(call);
}

static void on_request(void *context, struct exchange *exchange)
{
    struct call *call = call_new(context, exchange);
    read_labels(call);
    if (call->body.len > SCAN_INLINE_MAX)
        intake_read_elsewhere(call, latest_deadline_ms(call), dispatch);
    else
        dispatch(call, intake_read(call));
}

static void on_refused(void *context, struct exchange *exchange, int status, const char *why)
{
    struct call *call = call_new(context, exchange);
    held_free(&call->body);
    if (router_needs_facts(call->config, call_request(call)))
        intake_read_facts(call, NO_BYTES); /* only to learn which envelope the client reads */
    enum error_code code = status == 503                    ? ERROR_OVERLOADED
                           : status == 413 || status == 431 ? ERROR_TOO_LARGE
                                                            : ERROR_BAD_REQUEST;
    reply_refuse(call, code, status, why, NULL);
}

struct request_handler gate_handler(struct desk *desk)
{
    return (struct request_handler){on_request, on_refused, desk};
}

void gate_send_by(struct desk *desk, struct exchange *exchange, const struct route *route,
                  struct drill_order *drill)
{
    struct call *call = call_new(desk, exchange);
    call->drill = drill;
    call->ledger->drill = drill != NULL;
    intake_read_for(call, route);
    call->family = router_family(route, call_request(call), &call->facts);
    enter_route(call);
    start_stages(call);
}

void gate_shut_down(struct desk *desk)
{
    for (struct call *call = desk->calls; call; call = call->next)
        if (call->ledger && call->route)
            deliver_shut_down(call->stages);
        else if (call->ledger)
            intake_shut_down(call);
}
