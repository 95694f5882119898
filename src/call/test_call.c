#include "call/test_call.h"

#include "base/alloc.h"
#include "base/emit.h"
#include "base/url.h"
#include "call/credentials.h"

enum { ANSWER_KEPT = 64 * 1024, TOKENS = 16 };

static struct test_call *test_of(const struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct test_call, exchange);
}

static void keep_status(struct exchange *exchange, int status, const struct headers *headers,
                        int64_t length)
{
    (void)length;
    test_of(exchange)->status = status;
    buffer_append(&test_of(exchange)->session, headers_get(headers, "mcp-session-id"));
}

static void keep_data(struct exchange *exchange, struct bytes data)
{
    struct buffer *answer = &test_of(exchange)->answer;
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

static void finish(struct exchange *exchange)
{
    struct test_call *test = test_of(exchange);
    if (test->done)
        test->done(test);
}

static void break_off(struct exchange *exchange)
{
    test_of(exchange)->status = 0;
    finish(exchange);
}

static void add_header(struct test_call *test, const char *name, const char *value)
{
    headers_add(&test->exchange.request.headers, bytes_of(name), bytes_of(value));
}

void test_call_open(struct test_call *test, struct memory_budget *budget, const char *agent,
                    void (*done)(struct test_call *test))
{
    static const struct exchange_ops ops = {keep_status,     keep_data, keep_held,
                                            never_congested, finish,    break_off};
    *test = (struct test_call){
        .exchange = {&ops, {.method = BYTES("GET"), .path = BYTES("/"), .body.budget = budget}},
        .done = done,
    };
    add_header(test, "User-Agent", agent);
}

void test_call_free(struct test_call *test)
{
    headers_free(&test->exchange.request.headers);
    held_free(&test->exchange.request.body);
    buffer_free(&test->path);
    buffer_free(&test->answer);
    buffer_free(&test->session);
}

/* Frees body. */
static void post(struct test_call *test, struct buffer *body)
{
    struct http_request *request = &test->exchange.request;
    request->method = BYTES("POST");
    request->has_body = held_append(&request->body, buffer_bytes(body));
    add_header(test, "Content-Type", "application/json");
    buffer_free(body);
}

void test_call_ask_model(struct test_call *test, enum prompt_form form, const char *model)
{
    static const char messages[] = "\"messages\":[{\"role\":\"user\",\"content\":\"Hi\"}]";
    static const struct {
        const char *path;
        const char *prompt;
        const char *limit;
    } forms[] = {
        [PROMPT_CHAT] = {"/v1/chat/completions", messages, "max_completion_tokens"},
        [PROMPT_OLDER_CHAT] = {"/v1/chat/completions", messages, "max_tokens"},
        [PROMPT_RESPONSES] = {"/v1/responses", "\"input\":\"Hi\",\"store\":false",
                              "max_output_tokens"},
        [PROMPT_MESSAGES] = {"/v1/messages", messages, "max_tokens"},
        [PROMPT_GEMINI] = {"/v1beta/models/",
                           "\"contents\":[{\"role\":\"user\",\"parts\":[{\"text\":\"Hi\"}]}]",
                           NULL},
        [PROMPT_EMBEDDING] = {"/embeddings", "\"input\":\"Hi\"", NULL},
    };
    struct buffer body = {0};
    buffer_append_text(&test->path, forms[form].path);
    buffer_printf(&body, "{%s", forms[form].prompt);
    if (form == PROMPT_GEMINI) {
        url_encode(&test->path, bytes_of(model), "");
        buffer_append_text(&test->path, ":generateContent");
        emit_open(&body, "generationConfig", '{');
        emit_int(&body, "maxOutputTokens", TOKENS);
        emit_close(&body, '}');
    } else {
        emit_text(&body, "model", model);
    }
    if (forms[form].limit)
        emit_int(&body, forms[form].limit, TOKENS);
    emit_close(&body, '}');
    if (form == PROMPT_MESSAGES)
        add_header(test, "anthropic-version", "2023-06-01");
    test->exchange.request.path = buffer_bytes(&test->path);
    post(test, &body);
}

void test_call_ask_model_list(struct test_call *test, const struct target *target)
{
    test->exchange.request.path = BYTES("/models");
    if (target->upstream->api == API_ANTHROPIC)
        add_header(test, "anthropic-version", "2023-06-01");
    else if (target_speaks_gemini(target))
        add_header(test, "x-goog-api-client", "breakwater-check");
}

void test_call_ask_session(struct test_call *test)
{
    struct buffer body = {0};
    buffer_append_text(&body, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\",\"params\":{"
                              "\"protocolVersion\":\"2025-06-18\",\"capabilities\":{},"
                              "\"clientInfo\":{\"name\":\"breakwater-check\",\"version\":\"1\"}}}");
    test->exchange.request.path = NO_BYTES;
    add_header(test, "Accept", "application/json, text/event-stream");
    post(test, &body);
}

bool test_call_was_greeted(const struct test_call *test)
{
    return bytes_find(buffer_bytes(&test->answer), BYTES("\"serverInfo\"")) != NULL;
}

void test_call_ask_farewell(struct test_call *test, struct bytes session)
{
    test->exchange.request.method = BYTES("DELETE");
    test->exchange.request.path = NO_BYTES;
    headers_add(&test->exchange.request.headers, BYTES("Mcp-Session-Id"), session);
}

bool model_takes_no_text(const char *model)
{
    static const char *const signs[] = {"whisper",   "transcribe", "tts",    "dall-e",  "imagen",
                                        "gpt-image", "moderation", "rerank", "realtime"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (bytes_find_caseless(bytes_of(model), signs[i]))
            return true;
    return false;
}

bool target_embeds(const struct target *target, const char *model)
{
    return target->same_vectors || bytes_find_caseless(bytes_of(model), "embed") ||
           (target->path && strstr(target->path, "/embeddings"));
}

bool target_speaks_gemini(const struct target *target)
{
    return target->upstream->api == API_GEMINI && !strstr(target->upstream->base_path, "/openai") &&
           !(target->path && strstr(target->path, "/chat/completions"));
}

bool target_takes_client_key(const struct route *route, const struct target *target)
{
    const struct upstream *upstream = target->upstream;
    return !upstream_has_own_key(upstream) && upstream->forward_credentials != FORWARD_NO &&
           (upstream == route->targets[0].upstream || upstream->forward_credentials == FORWARD_YES);
}

const char *route_literal_model(const struct route *route)
{
    for (size_t i = 0; i < route->models.count; i++)
        if (!strpbrk(route->models.items[i], "*?"))
            return route->models.items[i];
    return NULL;
}
