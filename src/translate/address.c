/* Where and how to address a target: its dialect, path and headers. */
#include "translate/quirks.h"
#include "translate/text.h"
#include "translate/translate.h"

static bool is_translatable(enum dialect dialect)
{
    return dialect == DIALECT_CHAT || dialect == DIALECT_RESPONSES || dialect == DIALECT_MESSAGES;
}

static enum dialect dialect_of_target_path(const struct translation_order *order)
{
    const struct target *target = order->target;
    struct bytes rest =
        bytes_of(order->stream && target->stream_path ? target->stream_path : target->path);
    return rest.len > 0 ? dialect_of_path(bytes_split(&rest, '?')) : DIALECT_NONE;
}

/* For a chat or Anthropic client. */
static bool needs_responses(const struct translation_order *order)
{
    struct quirks quirks = quirks_of(order->target->upstream, order->model);
    if (quirks.flags & NO_CHAT)
        return true;
    if (!(quirks.flags & NO_CHAT_TOOLS_WITH_REASONING))
        return false;
    enum { TOOLS, EFFORT, THINKING, OUTPUT_CONFIG, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, order->body, "tools", "reasoning_effort", "thinking", "output_config");
    enum effort effort = effort_read(field[EFFORT]);
    if (scan_string_is(scan_member(field[THINKING], "type"), "disabled"))
        effort = EFFORT_NONE;
    else if (is_given(field[THINKING]) || is_given(scan_member(field[OUTPUT_CONFIG], "effort")))
        effort = EFFORT_MEDIUM;
    return !scan_is_empty(field[TOOLS]) && quirks_reasons(&quirks, effort);
}

static enum dialect dialect_at_openai(const struct translation_order *order)
{
    if (order->from == DIALECT_RESPONSES || order->from == DIALECT_COMPLETIONS)
        return order->from;
    if (order->from == DIALECT_CHAT && !order->moved)
        return DIALECT_CHAT;
    /* A path that we do not know was not written with Responses in mind. */
    return !order->target->path && needs_responses(order) ? DIALECT_RESPONSES : DIALECT_CHAT;
}

static enum dialect dialect_at_upstream(const struct translation_order *order)
{
    switch (order->target->upstream->api) {
    case API_OPENAI:
        return dialect_at_openai(order);
    case API_OPENAI_CHAT:
        return order->from == DIALECT_COMPLETIONS ? DIALECT_COMPLETIONS : DIALECT_CHAT;
    case API_ANTHROPIC:
        return DIALECT_MESSAGES;
    case API_GEMINI:
        return order->from == DIALECT_GEMINI ? DIALECT_GEMINI : DIALECT_CHAT;
    default:
        return DIALECT_NONE;
    }
}

enum dialect translate_choose_dialect(const struct translation_order *order)
{
    enum dialect to = dialect_of_target_path(order);
    if (to == DIALECT_NONE)
        to = dialect_at_upstream(order);
    bool possible = to == order->from || (is_translatable(order->from) && is_translatable(to));
    return possible ? to : DIALECT_NONE;
}

const char *translate_path(const struct translation_order *order)
{
    const struct upstream *upstream = order->target->upstream;
    if (order->to == DIALECT_MESSAGES)
        return "/v1/messages";
    if (order->to == DIALECT_RESPONSES)
        return "/v1/responses";
    if (upstream->api != API_GEMINI)
        return "/v1/chat/completions";
    struct bytes base = bytes_of(upstream->base_path);
    if (bytes_ends_with(base, "/openai"))
        return "/chat/completions";
    return bytes_ends_with(base, "/v1beta") || bytes_ends_with(base, "/v1")
               ? "/openai/chat/completions"
               : "/v1beta/openai/chat/completions";
}

bool translate_drops_header(const struct translation_order *order, struct bytes name)
{
    if (bytes_starts_with_caseless(name, "anthropic-"))
        return order->from != order->to;
    if (bytes_starts_with_caseless(name, "openai-"))
        return order->from != order->to && order->target->upstream->api != API_OPENAI;
    /* These describe the body that the client wrote. */
    return order->from != order->to &&
           (bytes_is_caseless(name, "content-md5") || bytes_is_caseless(name, "content-digest") ||
            bytes_is_caseless(name, "repr-digest") || bytes_is_caseless(name, "digest") ||
            bytes_is_caseless(name, "content-type"));
}

void translate_add_headers(const struct translation_order *order, struct headers *headers)
{
    if (order->from == order->to)
        return;
    if (!headers_get(headers, "content-type").data)
        headers_add(headers, BYTES("Content-Type"), BYTES("application/json"));
    /* Later versions refuse sampling fields on every model. */
    if (order->to == DIALECT_MESSAGES && !headers_get(headers, "anthropic-version").data)
        headers_add(headers, BYTES("anthropic-version"), BYTES("2023-06-01"));
}
