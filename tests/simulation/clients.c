/* The clients: what they ask, how they read, when they leave, and when they ask again. */
#include "base/hash.h"
#include "call/gate.h"
#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_CALLS_FOR_TASK = 4, HUGE_BODY = 1100 * 1000 };

static void plan_call(struct task *task, int64_t delay_ms);

struct caller *caller_numbered(struct bytes number)
{
    int64_t index = 0;
    return bytes_to_int(number, &index) ? &world.callers[index] : NULL;
}

/* Only to tell whose a request is: those that Breakwater makes up have none of a client's headers.
 */
struct caller *caller_behind(const struct call *call)
{
    for (struct call *own = call->desk->calls; own; own = own->next)
        if (own->ledger && strcmp(own->ledger->request_id, call->ledger->request_id) == 0)
            return CONTAINER_OF(own->exchange, struct caller, exchange);
    promise_broken("one end", NULL, "a request goes out for a call that has ended");
}

static struct caller *caller_of(struct exchange *exchange)
{
    struct caller *caller = CONTAINER_OF(exchange, struct caller, exchange);
    REQUIRE(!caller->ended, "one end", caller, "is written to after its end");
    return caller;
}

static void send_head(struct exchange *exchange, int status, const struct headers *headers,
                      int64_t length)
{
    struct caller *caller = caller_of(exchange);
    REQUIRE(caller->status == 0, "one end", caller, "gets a second head");
    TRACE(caller, "gets %d", status);
    caller->status = status;
    caller->length = length;
    caller->headers = headers_copy(headers);
}

static void send_data(struct exchange *exchange, struct bytes data)
{
    struct caller *caller = caller_of(exchange);
    REQUIRE(caller->status != 0, "one end", caller, "gets a body with no head");
    trace_bytes(caller, "client", data);
    buffer_append(&caller->body, data);
    if (caller->slow && !caller->congested && !caller->gone && chance(30)) {
        caller->congested = true;
        after(between(1, ONE_OF(50, 500, 6000)), &caller->drain);
    }
}

static void send_held(struct exchange *exchange, struct held *data)
{
    send_data(exchange, held_bytes(data));
    held_free(data);
}

static bool congested(const struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct caller, exchange)->congested;
}

/* A key makes it safe to ask again whatever happened. Without one, it takes Breakwater's word. */
static bool asks_again(const struct caller *caller, const struct reading *reading)
{
    if (caller->task->keyed)
        return chance(reading->failed || caller->gone ? 80 : 25);
    return !is_repeatable(caller->task) && caller->task->errand != PUT && !caller->gone &&
           reading->retryable;
}

static void finish(struct exchange *exchange)
{
    struct caller *caller = caller_of(exchange);
    TRACE(caller, "ends%s", caller->broken ? " with a broken connection" : "");
    caller->ended = true;
    world.unended--;
    timer_stop(&world.time.clock, &caller->departure);
    timer_stop(&world.time.clock, &caller->drain);
    timer_stop(&world.time.clock, &caller->overdue);
    world.digest = hash_bytes(world.digest + (uint64_t)now_ms(), buffer_bytes(&caller->body));

    caller->task->met_stall |= store_stall(world.commons->store) != NULL;
    struct reading reading = read_answer(caller);
    check_answer(caller, &reading);
    note_call_over(caller);
    if (asks_again(caller, &reading))
        plan_call(caller->task, between(0, ONE_OF(5, 3000)));
    reading_free(&reading);
    headers_free(&exchange->request.headers);
    headers_free(&caller->headers);
    buffer_free(&caller->body);
    buffer_free(&caller->first_answer);
}

static void break_off(struct exchange *exchange)
{
    caller_of(exchange)->broken = true;
    finish(exchange);
}

static void on_drain(struct timer *timer)
{
    struct caller *caller = CONTAINER_OF(timer, struct caller, drain);
    TRACE(caller, "has caught up with its reading");
    caller->congested = false;
    caller->exchange.listener->on_drained(caller->exchange.owner);
}

static void on_departure(struct timer *timer)
{
    struct caller *caller = CONTAINER_OF(timer, struct caller, departure);
    TRACE(caller, "leaves");
    sights.left++;
    caller->gone = true;
    caller->congested = false;
    timer_stop(&world.time.clock, &caller->drain);
    caller->exchange.listener->on_gone(caller->exchange.owner);
    REQUIRE(caller->ended || (caller->task->keyed && !is_repeatable(caller->task)), "one end",
            caller, "runs on without its client");
}

static void on_overdue(struct timer *timer)
{
    promise_broken("deadline", CONTAINER_OF(timer, struct caller, overdue), "has not ended");
}

static void write_conversation(const struct task *task, struct buffer *body)
{
    static const char schema[] = "{\"type\":\"object\",\"properties\":{\"ref\":{\"type\":"
                                 "\"integer\"}},\"required\":[\"ref\"]}";
    bool responses = task->dialect == DIALECT_RESPONSES;
    buffer_printf(body, "{\"model\":\"any\",\"stream\":%s,\"%s\":100,",
                  task->stream ? "true" : "false", responses ? "max_output_tokens" : "max_tokens");
    if (task->errand == ASK_MODEL_TO_ACT)
        buffer_append_text(body, "\"tools\":[{\"type\":\"mcp\",\"server_label\":\"shop\","
                                 "\"server_url\":\"https://shop.test\"}],");
    else if (task->has_tools && task->dialect == DIALECT_MESSAGES)
        buffer_printf(body, "\"tools\":[{\"name\":\"look\",\"input_schema\":%s}],", schema);
    else if (task->has_tools)
        buffer_printf(
            body, "\"tools\":[{\"type\":\"function\",%s\"name\":\"look\",\"parameters\":%s%s}],",
            responses ? "" : "\"function\":{", schema, responses ? "" : "}");
    buffer_printf(body, "\"%s\":[", responses ? "input" : "messages");
    for (int i = 0; i < task->turns; i++) {
        buffer_printf(body, "%s{\"role\":\"%s\",\"content\":\"%s Turn %d of task %d.", i ? "," : "",
                      i % 2 ? "assistant" : "user", i == 1 ? OLD_TURN : "", i, task->number);
        size_t filler = i + 1 < task->turns ? 500 : task->padding;
        memset(buffer_reserve(body, filler + 1), '-', filler);
        body->len += filler;
        buffer_append_text(body, "\"}");
    }
    buffer_append_text(body, "]}");
}

static void add_header(struct headers *headers, char text[static 24], const char *name,
                       const char *prefix, int64_t number, const char *unit)
{
    snprintf(text, 24, "%s%" PRId64 "%s", prefix, number, unit);
    headers_add(headers, bytes_of(name), bytes_of(text));
}

static struct headers write_headers(const struct caller *caller, int64_t patience_ms)
{
    const struct task *task = caller->task;
    struct headers headers = {0};
    char texts[6][24];
    headers_add(&headers, BYTES("content-type"), BYTES("application/json"));
    add_header(&headers, texts[0], "x-call", "", caller->number, "");
    add_header(&headers, texts[1], "breakwater-step", "", caller->number, "");
    if (has(TENANTS))
        add_header(&headers, texts[2], "breakwater-tenant", "t", task->tenant, "");
    if (task->session >= 0)
        add_header(&headers, texts[3], "breakwater-session", "s", task->session, "");
    if (task->keyed)
        add_header(&headers, texts[4], "idempotency-key", "k", task->number, "");
    if (patience_ms)
        add_header(&headers, texts[5], "breakwater-deadline", "", patience_ms, "ms");
    struct headers copy = headers_copy(&headers);
    headers_free(&headers);
    return copy;
}

/* False when limits.memory has no room for the body. */
static bool write_request(const struct caller *caller, struct http_request *request)
{
    static const char *const paths[] = {[READ] = "/tools/read",
                                        [PUT] = "/tools/put",
                                        [POST] = "/tools/plain",
                                        [POST_KEYED] = "/tools/keyed",
                                        [POST_VERIFIED] = "/tools/verified"};
    const struct task *task = caller->task;
    enum errand errand = speaks_mcp(task) ? POST : task->errand;
    /* A few lookups come again and again, so that there are last good answers. */
    static const char *const queries[] = {"ref=0", "ref=1", "ref=2"};
    request->method = bytes_of(errand == READ ? "GET" : errand == PUT ? "PUT" : "POST");
    request->path = bytes_of(speaks_mcp(task)                     ? "/tools"
                             : !asks_model(task)                  ? paths[task->errand]
                             : task->dialect == DIALECT_CHAT      ? "/v1/chat/completions"
                             : task->dialect == DIALECT_RESPONSES ? "/v1/responses"
                                                                  : "/v1/messages");
    request->query = errand == READ ? bytes_of(queries[task->words]) : NO_BYTES;
    request->host = BYTES("localhost");
    request->has_body = errand != READ;
    request->body.budget = &world.commons->budget;
    struct buffer body = {0};
    if (asks_model(task))
        write_conversation(task, &body);
    else if (speaks_mcp(task))
        buffer_printf(&body,
                      "{\"jsonrpc\":\"2.0\",\"id\":%d,\"method\":\"tools/call\","
                      "\"params\":{\"name\":\"%s\",\"arguments\":{\"ref\":%d}}}",
                      caller->number, paths[task->errand] + strlen("/tools/"),
                      task->errand == READ ? task->words : task->number);
    else if (request->has_body)
        buffer_printf(&body, "{\"ref\":%d}", task->number);
    bool fits = held_append(&request->body, buffer_bytes(&body));
    buffer_free(&body);
    return fits;
}

static void on_arrival(struct timer *timer)
{
    static const struct exchange_ops ops = {send_head, send_data, send_held,
                                            congested, finish,    break_off};
    struct caller *caller = CONTAINER_OF(timer, struct caller, arrival);
    struct task *task = caller->task;

    struct worker *worker = &world.workers[below(WORKERS)];
    int64_t patience_ms = has(DEADLINES) && chance(30) ? between(1, ONE_OF(100, 600, 5000)) : 0;

    caller->setup = worker->setup;
    caller->began_ms = caller->stirred_ms = now_ms();
    caller->deadline_ms =
        now_ms() + earlier(patience_ms ? patience_ms : NEVER_MS, caller->setup->deadline_ms);
    caller->slow = has(SLOW_READERS) && chance(30);
    task->unchecked |= has(REFLECTION) && caller->setup->reflections == 0;
    timer_set(&world.time.clock, &caller->overdue, caller->deadline_ms + 1);
    if (has(LEAVING) && chance(20))
        after(between(0, ONE_OF(30, 400, 4000)), &caller->departure);

    struct http_request *request = &caller->exchange.request;
    caller->exchange.ops = &ops;
    request->headers = write_headers(caller, patience_ms);
    bool fits = write_request(caller, request);
    TRACE(caller, "%.*s %.*s on config %td, tenant %d, session %d%s%s, due in %" PRId64 " ms",
          BYTES_ARG(request->method), BYTES_ARG(request->path), caller->setup - world.setups,
          task->tenant, task->session, task->stream ? ", streamed" : "",
          task->keyed ? ", with a key" : "", caller->deadline_ms - now_ms());
    struct request_handler gate = gate_handler(&worker->desk);
    if (fits) {
        gate.on_request(gate.context, &caller->exchange);
    } else {
        caller->reports++; /* the log's line will have no label to know it by */
        gate.on_refused(gate.context, &caller->exchange, 503, "There is no memory for it.");
    }
}

static void plan_call(struct task *task, int64_t delay_ms)
{
    if (task->calls == MOST_CALLS_FOR_TASK)
        return;
    struct caller *caller = &world.callers[world.calls];
    *caller = (struct caller){.number = world.calls++,
                              .task = task,
                              .arrival.fire = on_arrival,
                              .departure.fire = on_departure,
                              .drain.fire = on_drain,
                              .overdue.fire = on_overdue};
    task->calls++;
    world.unended++;
    after(delay_ms, &caller->arrival);
}

static void draw_task(struct task *task)
{
    enum upstream_api api = world.constants.apis[0];
    task->every_origin = ~0U;
    task->tenant = has(TENANTS) ? chance(30) : 0;
    task->session = chance(40) ? below(SESSIONS) : -1;
    task->keyed = has(RECORDS) && chance(25);
    if (has(TOOLS) && chance(40)) {
        task->errand = (enum errand)between(READ, POST_VERIFIED);
        task->errand = task->errand == PUT && has(MCP) ? POST : task->errand;
        task->words = below(3);
        return;
    }
    task->dialect =
        (enum dialect)(has(TRANSLATION) ? ONE_OF(DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES)
                       : api == API_OPENAI    ? ONE_OF(DIALECT_CHAT, DIALECT_RESPONSES)
                       : api == API_ANTHROPIC ? DIALECT_MESSAGES
                                              : DIALECT_CHAT);
    task->errand = task->dialect == DIALECT_RESPONSES && chance(15) ? ASK_MODEL_TO_ACT : ASK_MODEL;
    task->stream = chance(65);
    task->has_tools = task->errand == ASK_MODEL && chance(has(REFLECTION) ? 50 : 15);
    task->words = (int)between(1, ONE_OF(4, 8, 20));
    task->turns = has(COMPRESSION) && chance(25) ? 2 * below(16) + 1 : 1;
    task->padding = has(CHORES) && below(2000) == 0 ? HUGE_BODY : 0;
}

int64_t clients_start(void)
{
    int64_t gap_ms = world.constants.all_at_once ? 50 : ONE_OF(20, 200, 200, 1000);
    int64_t at_ms = 0;
    world.task_count = (int)between(20, 250);
    world.tasks = alloc_zeroed((size_t)world.task_count, sizeof *world.tasks);
    world.callers =
        alloc_zeroed((size_t)world.task_count * MOST_CALLS_FOR_TASK, sizeof *world.callers);
    for (int i = 0; i < world.task_count; i++) {
        struct task *task = &world.tasks[i];
        task->number = i;
        draw_task(task);
        at_ms += chance(20) ? 0 : between(0, 2 * gap_ms);
        plan_call(task, at_ms);
        if (task->keyed && chance(25))
            plan_call(task, at_ms + between(0, 300));
    }
    return at_ms;
}

void clients_free(void)
{
    free(world.tasks);
    free(world.callers);
}
