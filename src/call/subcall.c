#include "call/subcall.h"

#include "api/total_usage.h"
#include "base/alloc.h"
#include "call/credentials.h"
#include "call/intake.h"
#include "call/leg.h"
#include "call/tracing.h"

struct errand {
    struct stage stage; /* of the client's call */
    struct subcall *subcall;

    /* A call with no client, on no desk's list. Until it is freed it is a job of the client's. */
    struct call inner;
    struct stage top;
    struct exchange exchange;
    struct route route;
};

static struct errand *errand_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct errand, stage);
}

static void free_inner(struct timer *finaliser)
{
    struct errand *errand = CONTAINER_OF(finaliser, struct errand, inner.finaliser);
    stage_free(errand->top.child);
    call_forget_request(&errand->inner);
    held_free(&errand->inner.body);
    headers_free(&errand->exchange.request.headers);
    call_job_done(errand->stage.call);
}

static void sum_up(const struct ledger *ledger, struct step *sum)
{
    for (const struct step *step = ledger->steps; step < ledger->steps + ledger->step_count;
         step++) {
        if (step->kind != STEP_WAIT)
            memcpy(sum->detail, step->detail, sizeof sum->detail);
        usage_add(&sum->usage, &step->usage);
        sum->priced |= step->priced;
        sum->cost += step->cost;
    }
    if (!sum->detail[0])
        bytes_store(sum->detail, sizeof sum->detail, bytes_of(ledger->conclusion));
}

static void close_inner(struct errand *errand)
{
    struct call *inner = &errand->inner;
    sum_up(inner->ledger, &errand->subcall->step);
    errand->subcall->step.ended_ms = inner->ledger->ended_ms = call_now_ms(inner);
    tracing_end(inner, true);
    ledger_free(inner->ledger);
    inner->ledger = NULL;
    if (inner->jobs == 0)
        timer_soon(call_clock(inner), &inner->finaliser);
}

static void start_top(struct stage *top)
{
    stage_start_child(top, failover_new(top->call));
}

static void ignore_head(struct stage *top, const struct answer_head *head)
{
    (void)top;
    (void)head;
}

static void keep_answer(struct stage *top, const struct answer_event *event)
{
    struct held *answer = &CONTAINER_OF(top, struct errand, top)->subcall->answer;
    held_free(answer);
    if (!event_take(event, answer))
        held_free(answer);
}

static void on_inner_end(struct stage *top, const struct answer_end *end)
{
    struct errand *errand = CONTAINER_OF(top, struct errand, top);
    top->state = STAGE_ENDED;
    close_inner(errand);
    stage_end(&errand->stage, end->kind);
}

/* The client's key goes along only to an upstream that its own request would take it to. */
static void write_headers(struct errand *errand)
{
    const struct call *call = errand->stage.call;
    const struct target *target = errand->route.targets;
    const struct headers *given = &call_request(call)->headers;
    struct headers *headers = &errand->exchange.request.headers;
    headers_add(headers, BYTES("Content-Type"), BYTES("application/json"));
    headers_add(headers, BYTES("User-Agent"), BYTES("breakwater"));
    headers_add(headers, BYTES("anthropic-version"), BYTES("2023-06-01"));
    for (size_t i = 0; i < given->count && call->ledger->trace.span_id; i++)
        if (call->ledger->trace.parent_id && bytes_is_caseless(given->items[i].name, "tracestate"))
            headers_add(headers, given->items[i].name, given->items[i].value);
    if (!credentials_forwarded(call, target))
        return;
    errand->route.implicit = true; /* which has the key follow a translation */
    bool changes_header =
        target->upstream->api == API_ANTHROPIC && call->family != FAMILY_ANTHROPIC;
    for (const struct header *header = given->items; header < given->items + given->count;
         header++) {
        if (changes_header && bytes_is_caseless(header->name, "authorization"))
            headers_add(headers, BYTES("x-api-key"), credentials_without_scheme(header->value));
        else if (config_is_credential_header(call->config, header->name) ||
                 bytes_is_caseless(header->name, "openai-organization") ||
                 bytes_is_caseless(header->name, "openai-project"))
            headers_add(headers, header->name, header->value);
    }
}

static struct ledger *open_ledger(const struct call *call, int64_t deadline_ms)
{
    struct ledger *ledger = ledger_new();
    memcpy(ledger->request_id, call->ledger->request_id, sizeof ledger->request_id);
    memcpy(ledger->trace_id, call->ledger->trace_id, sizeof ledger->trace_id);
    memcpy(ledger->route, call->ledger->route, sizeof ledger->route);
    memcpy(ledger->tenant, call->ledger->tenant, sizeof ledger->tenant);
    ledger->tenant_listed = call->ledger->tenant_listed;
    ledger->trace = call->ledger->trace;
    ledger->repeat = REPEAT_SAFE;
    ledger->started_ms = call_now_ms(call);
    ledger->started_wall_ms = clock_wall_ms(call_clock(call));
    ledger->deadline_ms = earlier(deadline_ms, call->ledger->deadline_ms);
    return ledger;
}

static void start(struct stage *stage)
{
    static const struct stage_ops ops = {.start = start_top,
                                         .on_head = ignore_head,
                                         .on_event = keep_answer,
                                         .on_end = on_inner_end};
    struct errand *errand = errand_of(stage);
    struct subcall *subcall = errand->subcall;
    struct call *call = stage->call;
    errand->route = *subcall->route;
    errand->exchange.request = (struct http_request){
        .method = BYTES("POST"), .path = BYTES("/v1/messages"), .has_body = true};
    write_headers(errand);
    errand->inner = (struct call){
        .desk = call->desk,
        .config = call->config,
        .exchange = &errand->exchange,
        .ledger = open_ledger(call, subcall->deadline_ms),
        .tenant = call->tenant,
        .tenant_hash = call->tenant_hash,
        .tenant_rules = call->tenant_rules,
        .allowance = call->allowance,
        .body = held_move(&subcall->request),
        .client_key_id = call->client_key_id,
        .client_set_deadline = call->client_set_deadline,
        .finaliser.fire = free_inner,
    };
    intake_read_for(&errand->inner, &errand->route);
    subcall->answer.budget = errand->inner.body.budget;
    subcall->step = step_at(&errand->inner, 0, STEP_REPAIR);
    tracing_nest(call, &subcall->step, errand->inner.ledger);
    errand->top = (struct stage){.ops = &ops, .call = &errand->inner};
    call->jobs++;
    stage_start(&errand->top);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    stage_cancel(&errand_of(stage)->top, cause);
    close_inner(errand_of(stage));
}

struct stage *subcall_new(struct call *call, struct subcall *subcall)
{
    static const struct stage_ops ops = {.start = start, .cancel = cancel};
    struct errand *errand = stage_new(sizeof *errand, &ops, call);
    errand->subcall = subcall;
    return &errand->stage;
}
