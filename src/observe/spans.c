#include "observe/spans.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/emit.h"
#include "base/version.h"
#include "observe/describe.h"
#include "policy/trace_context.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum span_kind { SPAN_INTERNAL = 1, SPAN_SERVER = 2, SPAN_CLIENT = 3 };
enum { STATUS_ERROR = 2, KNOWS_IF_PARENT_IS_REMOTE = 0x100, PARENT_IS_REMOTE = 0x200 };

/* An attribute up to its value. It is joined by the compiler, since a call has some twenty. */
#define ATTRIBUTE(key, type) BYTES("{\"key\":\"" key "\",\"value\":{\"" type "Value\":")
#define TEXT(key) ATTRIBUTE(key, "string")
#define INT(key) ATTRIBUTE(key, "int")
#define FLAG(key) ATTRIBUTE(key, "bool")
#define REAL(key) ATTRIBUTE(key, "double")

static void add_bytes(struct buffer *out, struct bytes attribute, struct bytes text)
{
    if (text.len == 0)
        return;
    emit_raw(out, NULL, attribute);
    buffer_append_char(out, '"');
    emit_escaped(out, text);
    buffer_append(out, BYTES("\"}}"));
}

static void add_text(struct buffer *out, struct bytes attribute, const char *text)
{
    add_bytes(out, attribute, bytes_of(text));
}

/* Numbers of 64 bits are strings. */
static void add_int(struct buffer *out, struct bytes attribute, int64_t number)
{
    emit_raw(out, NULL, attribute);
    buffer_append_char(out, '"');
    buffer_append_int(out, number);
    buffer_append(out, BYTES("\"}}"));
}

static void add_positive(struct buffer *out, struct bytes attribute, int64_t number)
{
    if (number > 0)
        add_int(out, attribute, number);
}

static void add_flag(struct buffer *out, struct bytes attribute, bool set)
{
    if (!set)
        return;
    emit_raw(out, NULL, attribute);
    buffer_append(out, BYTES("true}}"));
}

static void add_real(struct buffer *out, struct bytes attribute, double number)
{
    if (!isfinite(number))
        return;
    char text[32];
    snprintf(text, sizeof text, "%.9g}}", number);
    emit_raw(out, NULL, attribute);
    buffer_append_text(out, text);
}

static void write_time(struct buffer *out, const char *key, const struct ledger *ledger,
                       int64_t moment_ms)
{
    emit_open(out, key, '"');
    buffer_append_int(out, ledger_wall_ms(ledger, moment_ms));
    buffer_append(out, BYTES("000000\""));
}

static void write_id(struct buffer *out, const char *key, uint64_t id)
{
    char text[SPAN_ID_LEN + 2] = "\"";
    span_id_write(id, text + 1);
    text[SPAN_ID_LEN + 1] = '"';
    emit_raw(out, key, (struct bytes){text, sizeof text});
}

struct span {
    uint64_t id;
    uint64_t parent_id;
    enum span_kind kind;
    const char *name;
    const char *subject; /* optional: the name's second word */
    int64_t started_ms;
    int64_t ended_ms;
    const char *error;  /* optional: its type */
    const char *reason; /* optional: words on the error */
};

/* Leaves its attributes open. */
static void open_span(struct buffer *out, const struct traced_call *call, const struct span *span)
{
    const struct ledger *ledger = call->ledger;
    bool remote = span->kind == SPAN_SERVER && span->parent_id;
    emit_open(out, NULL, '{');
    emit_text(out, "traceId", ledger->trace_id);
    write_id(out, "spanId", span->id);
    if (span->parent_id)
        write_id(out, "parentSpanId", span->parent_id);
    if (call->tracestate.len > 0)
        emit_string(out, "traceState", call->tracestate);
    emit_int(out, "flags",
             ledger->trace.flags | KNOWS_IF_PARENT_IS_REMOTE | (remote ? PARENT_IS_REMOTE : 0));
    emit_open(out, "name", '"');
    buffer_append_text(out, span->name);
    if (span->subject && span->subject[0]) {
        buffer_append_char(out, ' ');
        emit_escaped(out, bytes_of(span->subject));
    }
    buffer_append_char(out, '"');
    emit_int(out, "kind", span->kind);
    write_time(out, "startTimeUnixNano", ledger, span->started_ms);
    write_time(out, "endTimeUnixNano", ledger, span->ended_ms);
    if (span->error) {
        emit_open(out, "status", '{');
        emit_int(out, "code", STATUS_ERROR);
        emit_optional(out, "message", span->reason);
        emit_close(out, '}');
    }
    emit_open(out, "attributes", '[');
    add_text(out, TEXT("error.type"), span->error);
}

/* NULL for a method that the conventions do not name. */
static const char *known_method(const struct ledger *ledger)
{
    static const char *const known[] = {"POST", "GET",     "PUT",     "PATCH", "DELETE",
                                        "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(ledger->method, known[i]) == 0)
            return known[i];
    return NULL;
}

static const char *method_as_name(const struct ledger *ledger)
{
    const char *method = known_method(ledger);
    return method ? method : "HTTP";
}

static void add_method(struct buffer *out, const struct ledger *ledger)
{
    const char *method = known_method(ledger);
    add_text(out, TEXT("http.request.method"), method ? method : "_OTHER");
    if (!method)
        add_text(out, TEXT("http.request.method_original"), ledger->method);
}

/* NULL for what is plain HTTP to the GenAI conventions. */
static const char *operation_of(const struct traced_call *call)
{
    if (call->ledger->tool)
        return call->ledger->operation ? "execute_tool" : NULL;
    switch (call->facts->dialect) {
    case DIALECT_NONE:
        return call->facts->endpoint == ENDPOINT_EMBEDDINGS ? "embeddings" : NULL;
    case DIALECT_COMPLETIONS:
        return "text_completion";
    case DIALECT_GEMINI:
        return "generate_content";
    default:
        return "chat";
    }
}

/* For a host that no preset knows, the maker of the API that it speaks. */
static const char *provider_of(const struct upstream *upstream)
{
    const char *preset = upstream->preset;
    if (preset && strcmp(preset, "gemini") != 0)
        return strcmp(preset, "mistral") == 0 ? "mistral_ai" : preset;
    if (preset || upstream->api == API_GEMINI)
        return "gcp.gemini";
    return upstream->api == API_ANTHROPIC ? "anthropic" : "openai";
}

static void add_server(struct buffer *out, const struct upstream *upstream)
{
    struct bytes rest = bytes_of(upstream->origin);
    int64_t port = bytes_is(bytes_split(&rest, ':'), "https") ? 443 : 80;
    rest = bytes_skip(rest, strlen("//"));
    bool bracketed = bytes_starts_with(rest, "[");
    rest = bytes_skip(rest, bracketed);
    add_bytes(out, TEXT("server.address"), bytes_split(&rest, bracketed ? ']' : ':'));
    if (rest.len > 0)
        bytes_to_int(bytes_skip(rest, bracketed), &port);
    add_int(out, INT("server.port"), port);
}

static void add_usage(struct buffer *out, const struct step *step)
{
    const struct usage *usage = &step->usage;
    /* The conventions count cached tokens as input too. An upstream's counts can be anything. */
    int64_t input;
    if (__builtin_add_overflow(usage->input, usage->cached_input, &input) ||
        __builtin_add_overflow(input, usage->cache_write, &input))
        input = INT64_MAX;
    if (input == 0 && usage->output == 0)
        return;
    add_int(out, INT("gen_ai.usage.input_tokens"), input);
    add_int(out, INT("gen_ai.usage.output_tokens"), usage->output);
    add_positive(out, INT("gen_ai.usage.cache_read.input_tokens"), usage->cached_input);
    add_positive(out, INT("gen_ai.usage.cache_write.input_tokens"), usage->cache_write);
    add_flag(out, FLAG("breakwater.tokens_estimated"), usage->estimated);
    add_flag(out, FLAG("breakwater.tokens_wasted"), !step->delivered);
    if (step->priced)
        add_real(out, REAL("breakwater.cost"), step->cost);
}

static void add_attempt(struct buffer *out, const struct traced_call *call, const struct step *step)
{
    const struct ledger *ledger = call->ledger;
    const char *operation = operation_of(call);
    add_positive(out, INT("http.request.resend_count"), step->number - 1);
    add_text(out, TEXT("gen_ai.operation.name"), operation);
    add_text(out, TEXT("gen_ai.tool.name"), ledger->operation);
    if (operation && !ledger->tool)
        add_text(out, TEXT("gen_ai.provider.name"),
                 provider_of(call->route->targets[step->target].upstream));
    add_text(out, TEXT("gen_ai.request.model"), step->model);
    add_flag(out, FLAG("gen_ai.request.stream"), step->streamed);
    if (step->first_token_ms >= 0)
        add_real(out, REAL("gen_ai.response.time_to_first_chunk"),
                 (double)step->first_token_ms / 1000);
    add_usage(out, step);
    add_flag(out, FLAG("breakwater.fallback"), step_is_fallback(step));
    add_flag(out, FLAG("breakwater.hedge"), step->hedge);
    add_flag(out, FLAG("breakwater.outrun"), step->outrun);
    add_flag(out, FLAG("breakwater.translated"), step->translated);
    add_positive(out, INT("breakwater.key_number"), step->key);
    add_flag(out, FLAG("breakwater.effect_unknown"),
             ledger->tool && step_may_have_had_effect(step));
}

/* To a verification, a 404 may be just the answer that was looked for. */
static const char *error_of_step(const struct step *step)
{
    enum attempt_class class = step->verdict.class;
    if (class == CLASS_CANCELLED)
        return NULL;
    if (step->kind == STEP_VERIFY)
        return step->verified == VERIFIED_CANNOT_TELL ? verified_name(step->verified) : NULL;
    return class == CLASS_OK ? NULL : class_rule(class)->name;
}

static void add_exchange(struct buffer *out, const struct traced_call *call,
                         const struct step *step)
{
    if (step->kind == STEP_ATTEMPT || (step->kind == STEP_VERIFY && call->route->is_mcp))
        add_method(out, call->ledger);
    else
        add_text(out, TEXT("http.request.method"), "GET");
    add_server(out, call->route->targets[step->target].upstream);
    add_positive(out, INT("http.response.status_code"), step->received_status);
    add_text(out, TEXT("breakwater.verified"), verified_name(step->verified));
    if (step->kind == STEP_VERIFY || step->verdict.class == CLASS_OK)
        return;
    add_text(out, TEXT("breakwater.class"), class_rule(step->verdict.class)->name);
    add_text(out, TEXT("breakwater.code"), step->verdict.code);
    add_text(out, TEXT("breakwater.breaker"), breaker_state_name(step->breaker));
    add_positive(out, INT("breakwater.retry_after_ms"), step->verdict.hint_ms);
}

static void write_step(struct buffer *out, const struct traced_call *call, const struct step *step)
{
    const struct ledger *ledger = call->ledger;
    struct span span = {
        .id = step->span_id,
        .parent_id = ledger->trace.span_id,
        .kind = step->kind == STEP_REPAIR ? SPAN_INTERNAL : SPAN_CLIENT,
        .name = step_kind_name(step->kind),
        .started_ms = step->started_ms,
        .ended_ms = later(step->ended_ms, step->started_ms),
        .error = error_of_step(step),
        .reason = step_cause(step),
    };
    if (step->kind == STEP_ATTEMPT) {
        const char *operation = operation_of(call);
        span.name = operation ? operation : method_as_name(ledger);
        if (operation)
            span.subject = ledger->tool ? ledger->operation : step->model;
    }
    open_span(out, call, &span);
    add_text(out, TEXT("breakwater.upstream"), step->upstream);
    add_flag(out, FLAG("breakwater.injected"), step->injected);
    if (!span.error)
        add_text(out, TEXT("breakwater.detail"), span.reason);
    if (span.kind == SPAN_CLIENT)
        add_exchange(out, call, step);
    if (step->kind == STEP_ATTEMPT)
        add_attempt(out, call, step);
    buffer_append(out, BYTES("]}"));
}

static bool is_event(const struct step *step)
{
    return step->kind == STEP_WAIT || step->kind == STEP_SKIP || step->kind == STEP_EARLIER;
}

static void write_event(struct buffer *out, const struct ledger *ledger, const struct step *step)
{
    emit_open(out, NULL, '{');
    write_time(out, "timeUnixNano", ledger, later(step->started_ms, ledger->started_ms));
    emit_text(out, "name", step_kind_name(step->kind));
    emit_open(out, "attributes", '[');
    add_text(out, TEXT("breakwater.reason"), step_reason_name(step->reason));
    add_text(out, TEXT("breakwater.upstream"), step->upstream);
    add_text(out, TEXT("gen_ai.request.model"), step->model);
    add_text(out, TEXT("breakwater.detail"), step->detail);
    add_flag(out, FLAG("breakwater.hedge"), step->hedge);
    if (step->kind == STEP_WAIT)
        add_int(out, INT("breakwater.wait_ms"), step->ended_ms - step->started_ms);
    buffer_append(out, BYTES("]}"));
}

static void add_origin(struct buffer *out, const struct ledger *ledger)
{
    if (ledger->degraded) {
        emit_raw(out, NULL, ATTRIBUTE("breakwater.degraded", "array"));
        buffer_append(out, BYTES("{\"values\":[{\"stringValue\":\""));
        degradation_write(ledger->degraded, "\"},{\"stringValue\":\"", out);
        buffer_append(out, BYTES("\"}]}}}"));
    }
    add_flag(out, FLAG("breakwater.replayed"), ledger->replayed);
    if (ledger->replayed || ledger->degraded & DEGRADED_STALE) {
        add_text(out, TEXT("breakwater.source"), ledger->source);
        add_int(out, INT("breakwater.age_ms"), ledger->age_ms);
    }
}

/* Tokens are on the attempts alone, so that a sum over all spans counts each once. */
static void open_call(struct buffer *out, const struct traced_call *call, struct span *span)
{
    const struct ledger *ledger = call->ledger;
    span->kind = SPAN_SERVER;
    span->name = method_as_name(ledger);
    if (call->route)
        span->subject = call->route->path[0] ? call->route->path : "/";
    if (ledger->outcome == OUTCOME_FAILED || ledger->status >= 500) {
        const struct step *last = ledger_last_attempt(ledger);
        span->error = ledger->error != ERROR_NONE ? error_code_name(ledger->error)
                      : last                      ? error_of_step(last)
                                                  : NULL;
        span->error = span->error ? span->error : "_OTHER";
        span->reason = ledger->conclusion;
    }
    open_span(out, call, span);
    add_method(out, ledger);
    add_text(out, TEXT("url.scheme"), call->tls ? "https" : "http");
    add_text(out, TEXT("http.route"), span->subject);
    add_positive(out, INT("http.response.status_code"), ledger->status);
    add_text(out, TEXT("gen_ai.request.model"), ledger->model);
    add_text(out, TEXT("gen_ai.tool.name"), ledger->operation);
    add_text(out, TEXT("gen_ai.conversation.id"), ledger->session);
    add_text(out, TEXT("breakwater.request_id"), ledger->request_id);
    add_text(out, TEXT("breakwater.route"), ledger->route);
    add_text(out, TEXT("breakwater.tenant"), ledger->tenant);
    add_text(out, TEXT("breakwater.step"), ledger->step_label);
    add_text(out, TEXT("breakwater.outcome"), outcome_name(ledger->outcome));
    add_text(out, TEXT("breakwater.error"), error_code_name(ledger->error));
    add_text(out, TEXT("breakwater.escalation"), ledger->escalation);
    add_flag(out, FLAG("breakwater.drill"), ledger->drill);
    add_origin(out, ledger);
}

static void write_call(struct buffer *out, const struct traced_call *call)
{
    const struct ledger *ledger = call->ledger;
    struct span span = {
        .id = ledger->trace.span_id,
        .parent_id = ledger->trace.parent_id,
        .kind = SPAN_INTERNAL,
        .name = "summarize",
        .started_ms = ledger->started_ms,
        .ended_ms = ledger->ended_ms,
    };
    if (call->is_subcall)
        open_span(out, call, &span);
    else
        open_call(out, call, &span);
    add_int(out, INT("breakwater.attempts"), ledger->attempts);
    if (!span.error)
        add_text(out, TEXT("breakwater.detail"), ledger->conclusion);
    buffer_append(out, BYTES("],\"events\":["));
    for (size_t i = 0; i < ledger->step_count; i++)
        if (is_event(&ledger->steps[i]))
            write_event(out, ledger, &ledger->steps[i]);
    buffer_append(out, BYTES("]}"));
}

size_t spans_write(const struct traced_call *call, struct buffer *out)
{
    size_t count = 1;
    write_call(out, call);
    for (size_t i = 0; i < call->ledger->step_count; i++) {
        if (is_event(&call->ledger->steps[i]))
            continue;
        write_step(out, call, &call->ledger->steps[i]);
        count++;
    }
    return count;
}

void spans_open_request(struct buffer *out)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    buffer_append(out, BYTES("{\"resourceSpans\":[{\"resource\":{\"attributes\":["));
    add_text(out, TEXT("service.name"), "breakwater");
    add_text(out, TEXT("service.version"), BREAKWATER_VERSION);
    add_text(out, TEXT("host.name"), host);
    buffer_append(out, BYTES("]},\"scopeSpans\":[{\"scope\":{\"name\":\"breakwater\",\"version\":"
                             "\"" BREAKWATER_VERSION "\"},\"spans\":["));
}

void spans_close_request(struct buffer *out)
{
    buffer_append(out, BYTES("]}]}]}"));
}
