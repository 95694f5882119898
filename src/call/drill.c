#include "call/drill.h"

#include "base/alloc.h"
#include "call/gate.h"

#include <stdlib.h>

#define AGENT "breakwater-drill"

struct drill_round {
    struct drill *drill;
    const char *untested; /* why it makes no call, or NULL */
    const char *model;
    struct test_call test;
    struct drill_order order;
    struct route route;
    struct target targets[MAX_TARGETS];
    struct upstream upstreams[MAX_TARGETS];

    struct test_call farewell;
    struct drill_order farewell_order;
    struct route farewell_route;
    struct target farewell_target;
};

struct drill {
    struct desk desk;
    struct drill_request request;
    char *model;
    struct timer timer;
    size_t under_way;
    bool leaving; /* no further call may start */
    struct drill_round rounds[];
};

enum prompt_form drill_form_of(const struct route *route, enum api_family family)
{
    const struct upstream *first = route->targets[0].upstream;
    if (family != FAMILY_OPENAI)
        return family == FAMILY_GEMINI ? PROMPT_GEMINI : PROMPT_MESSAGES;
    bool like_openai =
        first->api == API_OPENAI && (!first->preset || strcmp(first->preset, "openai") == 0);
    return like_openai ? PROMPT_CHAT : PROMPT_OLDER_CHAT;
}

enum prompt_form drill_usual_form(const struct route *route)
{
    enum api_family family = api_family_of(route->targets[0].upstream->api);
    if (family == FAMILY_GEMINI && !target_speaks_gemini(route->targets))
        family = FAMILY_OPENAI;
    if (route->apis && !(route->apis & 1U << family))
        family = (enum api_family)__builtin_ctz(route->apis);
    return drill_form_of(route, family == FAMILY_HTTP ? FAMILY_OPENAI : family);
}

static void end_call(struct drill *drill)
{
    if (--drill->under_way == 0)
        timer_soon(drill->desk.runtime.clock, &drill->timer);
}

static void end_test(struct drill_order *order)
{
    end_call(CONTAINER_OF(order, struct drill_round, order)->drill);
}

static void end_farewell(struct drill_order *order)
{
    end_call(CONTAINER_OF(order, struct drill_round, farewell_order)->drill);
}

/* The route as written, less whatever would store, escalate, repair or reorder. */
static void copy_route(struct drill_round *round, const struct route *route, size_t index)
{
    round->route = (struct route){
        .name = route->name,
        .path = "",
        .targets = round->targets,
        .target_count = route->target_count,
        .deadline_ms = earlier(route->deadline_ms, DRILL_LIMIT_MS),
        .is_tool = route->is_tool,
        .is_mcp = route->is_mcp,
    };
    for (size_t i = 0; i < route->target_count; i++) {
        struct target *target = &round->targets[i];
        struct upstream *upstream = &round->upstreams[i];
        *target = route->targets[i];
        *upstream = *target->upstream;
        target->upstream = upstream;
        target->weight = 0;
        upstream->operation_count = 0;
        bool is_http = route->is_tool && !route->is_mcp;
        if (is_http)
            target->path = upstream->policy.breaker.probe;
        /* Only its probe is known to be harmless, so a tool that has none is sent nothing. */
        if (i >= index && (target->path || !is_http))
            continue;
        round->order.failing |= 1U << i;
        /* What is not sent takes no slot and no turn from real calls. */
        upstream->policy.bulkhead.concurrency = 0;
        upstream->policy.throttle = (struct throttle_policy){0};
    }
}

/* NULL, or why it cannot be written. */
static const char *write_prompt(struct drill_round *round, size_t index)
{
    const struct drill *drill = round->drill;
    const struct target *target = &round->targets[index];
    round->model = target->model ? target->model : drill->model;
    bool embeds = target_embeds(target, round->model);
    /* Whether a fallback's vectors compare depends on the model that was asked for. */
    if (!round->model || (embeds && !drill->model && !round->targets[0].model))
        return "no model is known to ask for; name one with --model";
    if (model_takes_no_text(round->model))
        return "its model has no tiny request";
    test_call_ask_model(&round->test, embeds ? PROMPT_EMBEDDING : drill->request.form,
                        drill->model ? drill->model : round->model);
    return NULL;
}

static void start_round(struct drill *drill, size_t index)
{
    struct drill_round *round = &drill->rounds[index];
    const struct route *route = drill->request.route;
    round->drill = drill;
    copy_route(round, route, index);
    test_call_open(&round->test, &drill->desk.commons->budget, AGENT, NULL);
    round->order.on_freed = end_test;
    if (route->is_mcp)
        test_call_ask_session(&round->test);
    else if (!route->is_tool)
        round->untested = write_prompt(round, index);
    else if (!round->targets[index].path)
        round->untested = "it has no breaker.probe to call";
    if (round->untested)
        return;
    drill->under_way++;
    gate_send_by(&drill->desk, &round->test.exchange, &round->route, &round->order);
}

static void close_session(struct drill_round *round)
{
    struct drill *drill = round->drill;
    if (!round->route.is_mcp || round->test.session.len == 0)
        return;
    const struct step *opener = ledger_last_attempt(round->order.ledger);
    if (!opener->delivered)
        return;
    round->farewell_target = round->targets[opener->target];
    round->farewell_target.policy.retry.attempts = 1;
    round->farewell_route = round->route;
    round->farewell_route.targets = &round->farewell_target;
    round->farewell_route.target_count = 1;
    round->farewell_route.deadline_ms = earlier(round->route.deadline_ms, FAREWELL_MS);
    test_call_open(&round->farewell, &drill->desk.commons->budget, AGENT, NULL);
    round->farewell_order.on_freed = end_farewell;
    test_call_ask_farewell(&round->farewell, buffer_bytes(&round->test.session));
    drill->under_way++;
    gate_send_by(&drill->desk, &round->farewell.exchange, &round->farewell_route,
                 &round->farewell_order);
}

static void on_calls_ended(struct timer *timer)
{
    struct drill *drill = CONTAINER_OF(timer, struct drill, timer);
    if (!drill->leaving) {
        drill->leaving = true;
        drill->under_way++;
        for (size_t i = 0; i < drill->request.route->target_count; i++)
            close_session(&drill->rounds[i]);
        end_call(drill);
        return;
    }
    drill->request.done(drill->request.owner);
}

struct drill *drill_start(const struct desk *desk, const struct drill_request *request)
{
    size_t count = request->route->target_count;
    struct drill *drill = alloc_zeroed(1, sizeof *drill + count * sizeof *drill->rounds);
    drill->desk = *desk;
    drill->desk.config = config_retain(desk->config ? desk->config : desk->commons->config);
    drill->desk.calls = NULL;
    drill->desk.random = random_from_system();
    drill->request = *request;
    drill->model = request->model ? bytes_copy(bytes_of(request->model)) : NULL;
    drill->timer.fire = on_calls_ended;
    /* Side by side, since each waits out the backoff of every target that fails for it. */
    drill->under_way = 1;
    for (size_t i = 0; i < count; i++)
        start_round(drill, i);
    end_call(drill);
    return drill;
}

void drill_shut_down(struct drill *drill)
{
    drill->leaving = true;
    gate_shut_down(&drill->desk);
}

static const struct step *last_word_on(const struct ledger *ledger, size_t target)
{
    const struct step *word = NULL;
    for (const struct step *step = ledger->steps; step < ledger->steps + ledger->step_count; step++)
        if (step->target == target &&
            (step->kind == STEP_ATTEMPT || (step->kind == STEP_SKIP && !word)))
            word = step;
    return word;
}

struct round_report drill_round(const struct drill *drill, size_t index)
{
    const struct drill_round *round = &drill->rounds[index];
    const struct route *route = drill->request.route;
    const struct ledger *ledger = round->order.ledger;
    struct round_report report = {ROUND_UNTESTED, round->untested, round->model, ledger, NULL,
                                  false};
    if (!ledger)
        return report;
    const struct step *last = ledger_last_attempt(ledger);
    const struct step *own = last_word_on(ledger, index);
    /* As for a breaker, a probe may be redirected. */
    int limit = route->is_tool && !route->is_mcp ? 400 : 300;
    bool delivered = last && last->delivered && round->test.status != 0;
    if (delivered && round->test.status < limit &&
        (!route->is_mcp || test_call_was_greeted(&round->test)))
        report.answer = last;

    report.injected = own && own->injected;
    int status = own && !own->injected ? own->verdict.status : 0;
    if (own && own == report.answer) {
        report.result = ROUND_OK;
    } else if ((status == 401 || status == 403) &&
               target_takes_client_key(route, &route->targets[index])) {
        report.why = "it is reachable, and takes each client's own key";
    } else {
        report.result = ROUND_FAILED;
        report.why = !own             ? ledger->conclusion
                     : own->detail[0] ? own->detail
                     : status >= 300  ? "it redirects"
                     : route->is_mcp  ? "it did not accept MCP's initialize"
                                      : NULL;
        report.why = report.why ? report.why : "it gave no usable answer";
    }
    return report;
}

/* Real traffic proves the first target all day, so a drill is about the others. */
enum drill_verdict drill_verdict(const struct drill *drill)
{
    size_t count = drill->request.route->target_count;
    enum drill_verdict verdict = DRILL_HOLDS;
    for (size_t i = 0; i < count; i++) {
        enum round_result result = drill_round(drill, i).result;
        if (result == ROUND_FAILED)
            return DRILL_BROKEN;
        if (result == ROUND_UNTESTED && (i > 0 || count == 1))
            verdict = DRILL_UNPROVED;
    }
    return verdict;
}

void drill_free(struct drill *drill)
{
    for (size_t i = 0; i < drill->request.route->target_count; i++) {
        struct drill_round *round = &drill->rounds[i];
        test_call_free(&round->test);
        test_call_free(&round->farewell);
        ledger_free(round->order.ledger);
        ledger_free(round->farewell_order.ledger);
    }
    config_release(drill->desk.config);
    free(drill->model);
    free(drill);
}
