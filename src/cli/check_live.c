/* Each target gets a route of its own and a call through the daemon's real stages, so that what is
 * proved is what would be sent in an outage. */
#include "cli/check_live.h"

#include "base/alloc.h"
#include "base/duration.h"
#include "base/emit.h"
#include "base/scan.h"
#include "base/url.h"
#include "call/credentials.h"
#include "call/gate.h"
#include "cli/commands.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LIMIT_MS = 60000, FAREWELL_MS = 5000, AT_ONCE = 8, ANSWER_KEPT = 64 * 1024, TOKENS = 16 };

struct trial {
    struct exchange exchange;
    struct run *run;
    struct route route;
    struct target target;
    struct upstream upstream;
    const char *model;    /* NULL when neither the target nor its route names one */
    const char *untested; /* why nothing is sent, or NULL */
    bool takes_client_key;
    bool only_lists; /* it asks for the list of models, and runs none */
    struct buffer path;
    int status;
    struct buffer answer;
    struct buffer session; /* that an MCP server opened for it */
    int64_t took_ms;
};

struct run {
    struct desk desk;
    struct trial *trials;
    size_t count;
    size_t started;
    size_t under_way;
    struct timer starter;
    bool done;
};

static struct trial *trial_of(const struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct trial, exchange);
}

static void keep_status(struct exchange *exchange, int status, const struct headers *headers,
                        int64_t length)
{
    (void)length;
    struct trial *trial = trial_of(exchange);
    trial->status = status;
    if (trial->route.is_mcp && trial->session.len == 0)
        buffer_append(&trial->session, headers_get(headers, "mcp-session-id"));
}

static void keep_data(struct exchange *exchange, struct bytes data)
{
    struct buffer *answer = &trial_of(exchange)->answer;
    buffer_append(answer, bytes_take(data, ANSWER_KEPT - answer->len));
}

static void keep_held(struct exchange *exchange, struct held *data)
{
    keep_data(exchange, held_bytes(data));
    held_free(data);
}

static bool never_congested(const struct exchange *exchange)
{
    (void)exchange;
    return false;
}

static void end_trial(struct exchange *exchange)
{
    struct run *run = trial_of(exchange)->run;
    trial_of(exchange)->took_ms += clock_now_ms(run->desk.runtime.clock);
    run->under_way--;
    timer_soon(run->desk.runtime.clock, &run->starter);
}

static void break_trial(struct exchange *exchange)
{
    trial_of(exchange)->status = 0;
    end_trial(exchange);
}

/* Such a model would refuse a greeting, and what it does take is neither tiny nor cheap. */
static bool takes_no_text(const char *model)
{
    static const char *const signs[] = {"whisper",   "transcribe", "tts",    "dall-e",  "imagen",
                                        "gpt-image", "moderation", "rerank", "realtime"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (bytes_find_caseless(bytes_of(model), signs[i]))
            return true;
    return false;
}

/* False where the config points at Gemini's OpenAI-compatible endpoint alone. */
static bool speaks_gemini(const struct target *target)
{
    return target->upstream->api == API_GEMINI && !strstr(target->upstream->base_path, "/openai") &&
           !(target->path && strstr(target->path, "/chat/completions"));
}

static void write_prompt(struct trial *trial, struct buffer *body)
{
    const struct target *target = &trial->target;
    struct bytes model = bytes_of(trial->model);
    bool embeds = target->same_vectors || bytes_find_caseless(model, "embed") ||
                  (target->path && strstr(target->path, "/embeddings"));
    emit_open(body, NULL, '{');
    if (speaks_gemini(target) && !embeds) {
        buffer_append_text(&trial->path, "/v1beta/models/");
        url_encode(&trial->path, model, "");
        buffer_append_text(&trial->path, ":generateContent");
        emit_raw(body, "contents", BYTES("[{\"role\":\"user\",\"parts\":[{\"text\":\"Hi\"}]}]"));
        emit_open(body, "generationConfig", '{');
        emit_int(body, "maxOutputTokens", TOKENS);
        emit_close(body, '}');
    } else if (embeds) {
        buffer_append_text(&trial->path, "/embeddings");
        emit_string(body, "model", model);
        emit_text(body, "input", "Hi");
    } else {
        /* Spoken in Anthropic's API whatever the target's: translation then knows which token limit
         * each of the others takes. */
        buffer_append_text(&trial->path, "/v1/messages");
        headers_add(&trial->exchange.request.headers, BYTES("anthropic-version"),
                    BYTES("2023-06-01"));
        emit_string(body, "model", model);
        emit_int(body, "max_tokens", TOKENS);
        emit_raw(body, "messages", BYTES("[{\"role\":\"user\",\"content\":\"Hi\"}]"));
    }
    emit_close(body, '}');
}

/* The opening of a session: it proves the address, the key and the protocol, and runs no tool. */
static void write_greeting(struct trial *trial)
{
    struct http_request *request = &trial->exchange.request;
    request->method = BYTES("POST");
    request->has_body =
        held_append(&request->body,
                    BYTES("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\",\"params\":{"
                          "\"protocolVersion\":\"2025-06-18\",\"capabilities\":{},"
                          "\"clientInfo\":{\"name\":\"breakwater-check\",\"version\":\"1\"}}}"));
    headers_add(&request->headers, BYTES("Content-Type"), BYTES("application/json"));
    headers_add(&request->headers, BYTES("Accept"), BYTES("application/json, text/event-stream"));
}

static void write_request(struct trial *trial)
{
    const struct upstream *upstream = trial->target.upstream;
    struct http_request *request = &trial->exchange.request;
    request->method = BYTES("GET");
    request->body.budget = &trial->run->desk.commons->budget;
    headers_add(&request->headers, BYTES("User-Agent"), BYTES("breakwater-check"));
    if (trial->route.is_mcp) {
        write_greeting(trial);
    } else if (trial->route.is_tool) {
        trial->target.path = upstream->policy.breaker.probe;
        trial->untested = trial->target.path ? NULL : "it has no breaker.probe to call";
        buffer_append_char(&trial->path, '/');
    } else if (trial->model && !takes_no_text(trial->model)) {
        struct buffer body = {0};
        write_prompt(trial, &body);
        request->method = BYTES("POST");
        request->has_body = held_append(&request->body, buffer_bytes(&body));
        headers_add(&request->headers, BYTES("Content-Type"), BYTES("application/json"));
        buffer_free(&body);
    } else if (trial->target.path) {
        trial->untested = trial->model ? "its model has no tiny request"
                                       : "neither it nor its route names a model to ask for";
    } else {
        trial->only_lists = true;
        buffer_append_text(&trial->path, "/models");
        if (upstream->api == API_ANTHROPIC)
            headers_add(&request->headers, BYTES("anthropic-version"), BYTES("2023-06-01"));
        else if (speaks_gemini(&trial->target))
            headers_add(&request->headers, BYTES("x-goog-api-client"), BYTES("breakwater-check"));
    }
    request->path = buffer_bytes(&trial->path);
}

static const char *model_to_ask(const struct route *route, const struct target *target)
{
    for (size_t i = 0; !target->model && i < route->models.count; i++)
        if (!strpbrk(route->models.items[i], "*?"))
            return route->models.items[i];
    return target->model;
}

static void prepare_trial(struct trial *trial, struct run *run, const struct route *route,
                          const struct target *target)
{
    static const struct exchange_ops ops = {keep_status,     keep_data, keep_held,
                                            never_congested, end_trial, break_trial};
    const struct upstream *upstream = target->upstream;
    trial->exchange.ops = &ops;
    trial->run = run;
    trial->model = model_to_ask(route, target);
    trial->takes_client_key =
        !upstream_has_own_key(upstream) && upstream->forward_credentials != FORWARD_NO &&
        (upstream == route->targets[0].upstream || upstream->forward_credentials == FORWARD_YES);
    trial->target = *target;
    /* No contract may answer for it from the store, or retry it. */
    trial->upstream = *upstream;
    trial->upstream.operation_count = 0;
    trial->target.upstream = &trial->upstream;
    trial->target.max_input_tokens = 0;
    trial->target.policy.retry.attempts = 1;
    trial->route = (struct route){
        .name = route->name,
        .path = "",
        .targets = &trial->target,
        .target_count = 1,
        .deadline_ms = earlier(route->deadline_ms, LIMIT_MS),
        .is_tool = route->is_tool,
        .is_mcp = route->is_mcp,
    };
    write_request(trial);
}

static void start_trials(struct timer *starter)
{
    struct run *run = CONTAINER_OF(starter, struct run, starter);
    while (run->started < run->count && run->under_way < AT_ONCE) {
        struct trial *trial = &run->trials[run->started++];
        if (trial->untested)
            continue;
        run->under_way++;
        trial->took_ms = -clock_now_ms(run->desk.runtime.clock);
        gate_send_by(&run->desk, &trial->exchange, &trial->route);
    }
    run->done = run->started == run->count && run->under_way == 0;
}

/* Our own error names the cause in its attempt; an upstream's comes back as it was. */
static void write_cause(const struct trial *trial, struct buffer *out)
{
    struct bytes answer = buffer_bytes(&trial->answer);
    struct buffer words = {0};
    error_message(answer, &words);
    struct bytes message = buffer_bytes(&words);
    struct buffer own_prefix = {0};
    buffer_printf(&own_prefix, ". %s: ", trial->target.upstream->name);
    const char *own = scan_member(scan_member(answer, "error"), "attempts").len > 0
                          ? bytes_find(message, buffer_bytes(&own_prefix))
                          : NULL;
    if (own)
        message = bytes_skip(message, (size_t)(own - message.data) + own_prefix.len);
    else if (trial->status == 0)
        message = BYTES("its answer was cut");
    else
        buffer_printf(out, "%d ", trial->status);
    for (size_t i = 0; i < message.len; i++)
        buffer_append_char(out, header_value_is_valid((struct bytes){message.data + i, 1})
                                    ? message.data[i]
                                    : ' ');
    buffer_free(&own_prefix);
    buffer_free(&words);
}

/* Appends the result's cell; false for a failure. */
static bool write_result(const struct trial *trial, struct buffer *out)
{
    bool wants_key = trial->status == 401 || trial->status == 403;
    bool succeeded = trial->status >= 200 && trial->status < 300;
    if (trial->untested) {
        buffer_printf(out, "untested  %s", trial->untested);
    } else if (trial->route.is_mcp && succeeded &&
               !bytes_find(buffer_bytes(&trial->answer), BYTES("\"serverInfo\""))) {
        buffer_append_text(out, "FAILED    it did not accept MCP's initialize: ");
        write_cause(trial, out);
        return false;
    } else if (succeeded) {
        buffer_printf(out, "ok        %s", duration_text(trial->took_ms).text);
        if (trial->only_lists)
            buffer_printf(out, "; %s, so only its key was proved",
                          trial->model ? "its model has no tiny request" : "no model is named");
    } else if (wants_key && trial->takes_client_key) {
        buffer_append_text(out, "untested  it is reachable, and takes each client's own key");
    } else {
        buffer_append_text(out, "FAILED    ");
        write_cause(trial, out);
        return false;
    }
    return true;
}

static size_t print_table(const struct run *run)
{
    int widths[] = {(int)strlen("ROUTE"), (int)strlen("UPSTREAM"), (int)strlen("MODEL")};
    for (size_t i = 0; i < run->count; i++) {
        const struct trial *trial = &run->trials[i];
        const char *cells[] = {trial->route.name, trial->target.upstream->name, trial->model};
        for (size_t column = 0; column < COUNT_OF(cells); column++)
            widths[column] = (int)later(widths[column], (int64_t)bytes_of(cells[column]).len);
    }
    printf("\n%-*s  %-*s  %-*s  RESULT\n", widths[0], "ROUTE", widths[1], "UPSTREAM", widths[2],
           "MODEL");
    size_t failures = 0;
    for (size_t i = 0; i < run->count; i++) {
        const struct trial *trial = &run->trials[i];
        struct buffer result = {0};
        failures += !write_result(trial, &result);
        printf("%-*s  %-*s  %-*s  %s\n", widths[0], trial->route.name, widths[1],
               trial->target.upstream->name, widths[2], trial->model ? trial->model : "-",
               buffer_text(&result));
        buffer_free(&result);
    }
    if (failures > 0)
        printf("\n%zu of %zu targets failed.\n", failures, run->count);
    return failures;
}

static void run_round(struct run *run, struct lone_runtime *lone)
{
    run->started = 0;
    run->done = false;
    timer_soon(run->desk.runtime.clock, &run->starter);
    lone_runtime_run_until(lone, &run->done);
}

/* A server may refuse to end a session, so the answer is no part of the result. */
static void prepare_farewell(struct trial *trial)
{
    struct http_request *request = &trial->exchange.request;
    if (trial->session.len == 0) {
        trial->untested = "it has no session";
        return;
    }
    request->method = BYTES("DELETE");
    request->has_body = false;
    headers_free(&request->headers);
    headers_add(&request->headers, BYTES("User-Agent"), BYTES("breakwater-check"));
    headers_add(&request->headers, BYTES("Mcp-Session-Id"), buffer_bytes(&trial->session));
    trial->route.deadline_ms = earlier(trial->route.deadline_ms, FAREWELL_MS);
}

static size_t run_trials(struct run *run, struct lone_runtime *lone)
{
    const struct config *config = run->desk.commons->config;
    size_t total = 0;
    for (size_t i = 0; i < config->route_count; i++)
        total += config->routes[i].target_count;
    run->trials = alloc_zeroed(total, sizeof *run->trials);
    for (size_t i = 0; i < config->route_count; i++)
        for (size_t t = 0; t < config->routes[i].target_count; t++)
            prepare_trial(&run->trials[run->count++], run, &config->routes[i],
                          &config->routes[i].targets[t]);
    run_round(run, lone);
    size_t failures = print_table(run);

    for (size_t i = 0; i < run->count; i++)
        prepare_farewell(&run->trials[i]);
    run_round(run, lone);
    for (size_t i = 0; i < run->count; i++) {
        headers_free(&run->trials[i].exchange.request.headers);
        buffer_free(&run->trials[i].path);
        buffer_free(&run->trials[i].answer);
        buffer_free(&run->trials[i].session);
    }
    free(run->trials);
    return failures;
}

int check_live(const struct config *config)
{
    struct buffer errors = {0};
    struct lone_runtime *lone = lone_runtime_new(config, &errors);
    fputs(buffer_text(&errors), stderr);
    buffer_free(&errors);
    if (!lone)
        return EXIT_FAILED;
    fflush(stdout);
    int no_log = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct observer *observer = observer_new(1, LOG_WARN, no_log);
    struct run run = {
        .desk = {.commons = commons_new(config, random_from_system().state),
                 .runtime = *lone_runtime_get(lone),
                 .reporter = observer_reporter(observer, 0),
                 .random = random_from_system()},
        .starter.fire = start_trials,
    };
    size_t failures = run_trials(&run, lone);
    lone_runtime_free(lone);
    commons_free(run.desk.commons);
    observer_free(observer);
    close(no_log);
    return failures > 0 ? EXIT_FAILED : EXIT_FINE;
}
