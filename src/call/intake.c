#include "call/intake.h"

#include "api/expectation.h"
#include "base/alloc.h"
#include "base/scan.h"
#include "call/reply.h"
#include "call/router.h"
#include "call/terms.h"

#include <stdlib.h>

const char *intake_read_facts(struct call *call, struct bytes body)
{
    const struct http_request *request = call_request(call);
    const char *problem = request_read(request->method, request->path, request->query,
                                       &request->headers, body, &call->facts);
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

static const char *read_as_mcp(struct call *call)
{
    const struct http_request *request = call_request(call);
    const char *problem =
        mcp_request_read(request->method, &request->headers, held_bytes(&call->body), &call->mcp);
    call->facts.repeat = call->mcp.repeat;
    call->facts.json = call->mcp.kind != MCP_OPAQUE;
    return problem;
}

static void set_route(struct call *call, const struct route *route)
{
    call->route = route;
    if (route)
        call->subpath = bytes_skip(call_request(call)->path, strlen(route->path));
}

static void read_expectation(struct call *call)
{
    const struct route *route = call->route;
    bool wanted = route->recover.reflections > 0;
    for (size_t i = 0; call_wants_stream(call) && i < route->target_count; i++)
        wanted |= route->targets[i].policy.stream.on_cut == ON_CUT_RESUME;
    if (!wanted || !call->facts.json)
        return;
    struct expectation expected = expectation_read(call->facts.dialect, held_bytes(&call->body));
    call->facts.expects_form = !expectation_is_empty(&expected);
    call->facts.expects_json = expected.json;
}

/* problem is what a model's API would have against the request. */
static const char *read_by_route(struct call *call, const struct route *route, const char *problem)
{
    set_route(call, route);
    if (route && !route->is_tool)
        read_expectation(call);
    if (!route || !route->is_tool)
        return problem;
    read_as_tool(call);
    return route->is_mcp ? read_as_mcp(call) : NULL;
}

const char *intake_read_for(struct call *call, const struct route *route)
{
    return read_by_route(call, route, intake_read_facts(call, held_bytes(&call->body)));
}

const char *intake_read(struct call *call)
{
    const struct http_request *request = call_request(call);
    const char *problem = router_needs_facts(call->config, request)
                              ? intake_read_facts(call, held_bytes(&call->body))
                              : NULL;
    return read_by_route(call, router_find(call->config, request, &call->facts), problem);
}

/* A large body. */

struct intake {
    struct stage stage;
    struct timer deadline;
    void (*then)(struct call *call, const char *problem);

    /* The work touches only these and the body's bytes: the call may end meanwhile. */
    struct chore chore;
    struct call double_of_call;
    struct exchange exchange; /* only a copy of the request's head */
    struct buffer line;       /* what that copy's texts borrow */
    const char *problem;
};

static struct intake *intake_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct intake, stage);
}

static void copy_head(struct intake *intake, const struct http_request *request)
{
    struct http_request *copy = &intake->exchange.request;
    *copy = (struct http_request){.method = request->method,
                                  .path = request->path,
                                  .query = request->query,
                                  .host = request->host,
                                  .headers = headers_copy(&request->headers)};
    struct bytes *const texts[] = {&copy->method, &copy->path, &copy->query, &copy->host};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_append(&intake->line, *texts[i]);
    const char *at = intake->line.data;
    for (size_t i = 0; i < COUNT_OF(texts); at += texts[i++]->len)
        texts[i]->data = at;
}

/* Makes the passes that a small body gets on the loop, and only once they matter. */
static void look_ahead(struct call *call)
{
    const struct route *route = call->route;
    struct findings *findings = alloc_zeroed(1, sizeof *findings);
    for (size_t i = 0; i < route->target_count; i++)
        findings->operations[i] = terms_find_operation(call, &route->targets[i]);
    if (!route->is_tool) {
        call_estimate_prompt(call);
        findings->refers_to_state = route_has_several_accounts(route) && call->facts.json &&
                                    call_find_state(call, findings->state_id);
    }
    call->findings = findings;
}

static void work(struct chore *chore)
{
    struct intake *intake = CONTAINER_OF(chore, struct intake, chore);
    intake->problem = intake_read(&intake->double_of_call);
    if (intake->double_of_call.route && !intake->problem)
        look_ahead(&intake->double_of_call);
}

static void hand_over(struct chore *chore)
{
    struct intake *intake = CONTAINER_OF(chore, struct intake, chore);
    struct call *call = intake->stage.call;
    struct call *read = &intake->double_of_call;
    set_route(call, read->route);
    call->facts = read->facts;
    call->mcp = read->mcp;
    call->family = read->family;
    call->prompt_tokens = read->prompt_tokens;
    call->findings = read->findings;
    *read = (struct call){0};

    void (*then)(struct call *, const char *) = intake->then;
    const char *problem = intake->problem;
    timer_stop(call_clock(call), &intake->deadline);
    intake->stage.state = STAGE_ENDED;
    stage_free(call->stages);
    call->stages = NULL;
    then(call, problem);
}

static void give_up(struct call *call, enum cancel_cause cause, enum error_code code,
                    const char *why)
{
    stage_cancel(call->stages, cause);
    if (router_needs_facts(call->config, call_request(call)))
        intake_read_facts(call, NO_BYTES); /* only to learn which envelope the client reads */
    reply_refuse(call, code, error_code_status(code), why, NULL);
}

void intake_shut_down(struct call *call)
{
    give_up(call, CANCEL_SHUTDOWN, ERROR_OVERLOADED,
            "Breakwater shut down while the request was being read.");
}

static void pass_deadline(struct timer *timer)
{
    give_up(CONTAINER_OF(timer, struct intake, deadline)->stage.call, CANCEL_CLIENT_DEADLINE,
            ERROR_TIMEOUT, DEADLINE_BEFORE_SENDING);
}

static void on_client_gone(void *owner)
{
    struct call *call = owner;
    stage_cancel(call->stages, CANCEL_CLIENT_LEFT);
    call->ledger->conclusion = "the client left while its request was being read";
    call_end(call, OUTCOME_CANCELLED, true);
}

static void on_client_drained(void *owner)
{
    (void)owner;
}

static void start(struct stage *stage)
{
    static const struct exchange_listener listener = {on_client_gone, on_client_drained};
    stage->call->exchange->listener = &listener;
    stage->call->exchange->owner = stage->call;
    chore_scan(&intake_of(stage)->chore, SIZE_MAX);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    timer_stop(call_clock(stage->call), &intake_of(stage)->deadline);
}

static void release(struct stage *stage)
{
    struct intake *intake = intake_of(stage);
    call_forget_request(&intake->double_of_call);
    headers_free(&intake->exchange.request.headers);
    buffer_free(&intake->line);
}

void intake_read_elsewhere(struct call *call, int64_t deadline_ms,
                           void (*then)(struct call *call, const char *problem))
{
    static const struct stage_ops ops = {.start = start, .cancel = cancel, .release = release};
    struct intake *intake = stage_new(sizeof *intake, &ops, call);
    copy_head(intake, call_request(call));
    intake->double_of_call = (struct call){.config = call->config,
                                           .exchange = &intake->exchange,
                                           .family = call->family,
                                           .body = call->body};
    intake->then = then;
    intake->chore = (struct chore){.stage = &intake->stage, .work = work, .done = hand_over};
    intake->deadline.fire = pass_deadline;
    timer_set(call_clock(call), &intake->deadline, deadline_ms);
    call->stages = &intake->stage;
    stage_start(call->stages);
}
