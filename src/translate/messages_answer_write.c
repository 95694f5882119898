/* Writes answers for clients of the Anthropic messages API. Not every block is shown to them, so
 * this writer counts its own. */
#include "translate/answer_writing.h"

static const struct {
    const char *type;
    const char *delta_type;
    const char *delta_key;
} forms[] = {
    [BLOCK_TEXT] = {"text", "text_delta", "text"},
    [BLOCK_REFUSAL] = {"text", "text_delta", "text"},
    [BLOCK_REASONING] = {"thinking", "thinking_delta", "thinking"},
    [BLOCK_CALL] = {"tool_use", "input_json_delta", "partial_json"},
};

/* Anthropic refuses blank text in a history, and some models put a line break around their calls.
 */
static bool may_be_padding(const struct translation *translation, const struct block *block)
{
    return block->next || translation->call_count > 0;
}

static bool is_cut_call(const struct block *block)
{
    return block->kind == BLOCK_CALL && block->cut;
}

/* content is a span, or for a call JSON. */
static void write_block(struct buffer *out, const char *key, const struct block *block,
                        struct bytes content, struct bytes seal)
{
    emit_open(out, key, '{');
    emit_text(out, "type", forms[block->kind].type);
    if (block->kind == BLOCK_CALL) {
        emit_string(out, "id", block->call.id);
        emit_string(out, "name", block->call.name);
        emit_raw(out, "input", content);
    } else {
        emit_span(out, forms[block->kind].type, content);
    }
    if (block->kind == BLOCK_REASONING)
        emit_span(out, "signature", seal);
    emit_close(out, '}');
}

static void write_usage(struct translation *translation)
{
    struct buffer *out = translation->out;
    const struct usage *usage = &translation->usage;
    emit_open(out, "usage", '{');
    emit_int(out, "input_tokens", usage->input);
    emit_int(out, "cache_creation_input_tokens", usage->cache_write);
    emit_int(out, "cache_read_input_tokens", usage->cached_input);
    emit_int(out, "output_tokens", usage->output);
    if (translation->reasoning_tokens > 0) {
        emit_open(out, "output_tokens_details", '{');
        emit_int(out, "thinking_tokens", translation->reasoning_tokens);
        emit_close(out, '}');
    }
    emit_close(out, '}');
}

static const char *stop_reason(const struct translation *translation)
{
    if (translation->stop == STOP_LIMIT)
        return "max_tokens";
    bool refused = translation->stop == STOP_FILTER;
    for (const struct block *block = translation->first; block; block = block->next)
        refused |= block->kind == BLOCK_REFUSAL;
    if (refused)
        return "refusal";
    return translation->call_count > 0 ? "tool_use" : "end_turn";
}

/* The API has no way to give arguments that are not an object, and {} would be a lie. Reflection
 * can use them as they are, unless the answer is one that it leaves alone. */
static void refuse_broken_call(struct translation *translation, const struct block *block)
{
    if (block->call.broken &&
        !(translation->reviewed && strcmp(stop_reason(translation), "tool_use") == 0))
        translation_break(translation, "tool arguments are not a JSON object");
}

/* reason is NULL while there is none. */
static void write_stop(struct buffer *out, const char *reason)
{
    if (reason)
        emit_text(out, "stop_reason", reason);
    else
        emit_raw(out, "stop_reason", BYTES("null"));
    buffer_append_text(out, ",\"stop_sequence\":null,\"stop_details\":null");
}

static void open_message(struct translation *translation, const char *key)
{
    struct buffer *out = translation->out;
    emit_open(out, key, '{');
    write_identity(translation, "msg");
    emit_text(out, "type", "message");
    emit_text(out, "role", "assistant");
    emit_open(out, "content", '[');
}

static void close_message(struct translation *translation, const char *reason)
{
    emit_close(translation->out, ']');
    write_stop(translation->out, reason);
    write_usage(translation);
    emit_close(translation->out, '}');
}

static void start(struct translation *translation)
{
    event_begin(translation, "message_start");
    open_message(translation, "message");
    close_message(translation, NULL);
    event_end(translation);
}

static struct buffer *begin_block_event(struct translation *translation, const char *type)
{
    emit_int(event_begin(translation, type), "index", translation->shown_count - 1);
    return translation->out;
}

static void write_delta(struct translation *translation, const char *type, const char *key,
                        struct bytes span)
{
    struct buffer *out = begin_block_event(translation, "content_block_delta");
    emit_open(out, "delta", '{');
    emit_text(out, "type", type);
    emit_span(out, key, span);
    emit_close(out, '}');
    event_end(translation);
}

static void start_block(struct translation *translation, const struct block *block)
{
    translation->shown_count++;
    translation->showing = true;
    write_block(begin_block_event(translation, "content_block_start"), "content_block", block,
                block->kind == BLOCK_CALL ? BYTES("{}") : NO_BYTES, NO_BYTES);
    event_end(translation);
    if (translation->deferred.len > 0)
        write_delta(translation, "text_delta", "text", held_bytes(&translation->deferred));
    translation_release(translation, &translation->deferred);
}

static void stop_block(struct translation *translation, struct bytes seal)
{
    if (seal.len > 0)
        write_delta(translation, "signature_delta", "signature", seal);
    begin_block_event(translation, "content_block_stop");
    event_end(translation);
}

static void open_block(struct translation *translation, struct block *block)
{
    if (block->kind != BLOCK_TEXT && !is_cut_call(block))
        start_block(translation, block);
}

static void add(struct translation *translation, struct block *block, struct bytes span)
{
    if (!translation->showing && block->kind == BLOCK_TEXT) {
        if (span_is_blank(span))
            translation_hold(translation, &translation->deferred, span);
        else
            start_block(translation, block);
    }
    if (translation->showing)
        write_delta(translation, forms[block->kind].delta_type, forms[block->kind].delta_key, span);
}

static void close_block(struct translation *translation, struct block *block)
{
    refuse_broken_call(translation, block);
    if (!translation->showing && block->kind == BLOCK_TEXT && !may_be_padding(translation, block))
        start_block(translation, block);
    translation_release(translation, &translation->deferred);
    /* A stop makes clients run the tool with whatever they can make of half its arguments. */
    if (translation->showing && !is_cut_call(block))
        stop_block(translation, held_bytes(&block->seal));
    translation->showing = false;
}

static void end(struct translation *translation)
{
    struct buffer *out = event_begin(translation, "message_delta");
    emit_open(out, "delta", '{');
    write_stop(out, stop_reason(translation));
    emit_close(out, '}');
    write_usage(translation);
    event_end(translation);
    event_begin(translation, "message_stop");
    event_end(translation);
}

static void write_whole_block(struct translation *translation, const struct block *block)
{
    struct buffer *out = translation->out;
    bool call = block->kind == BLOCK_CALL;
    struct bytes content = held_bytes(call ? &block->call.json : &block->text);
    refuse_broken_call(translation, block);
    if (is_cut_call(block) ||
        (block->kind == BLOCK_TEXT && span_is_blank(content) && may_be_padding(translation, block)))
        return;
    if (block->call.broken) {
        translation->scratch.len = 0;
        emit_string(&translation->scratch, NULL, content);
        content = buffer_bytes(&translation->scratch);
    }
    write_block(out, NULL, block, call ? bytes_trim(content) : content, held_bytes(&block->seal));
}

static void whole(struct translation *translation)
{
    open_message(translation, NULL);
    for (const struct block *block = translation->first; block; block = block->next)
        write_whole_block(translation, block);
    close_message(translation, stop_reason(translation));
}

const struct answer_writer messages_writer = {.start = start,
                                              .open = open_block,
                                              .add = add,
                                              .close = close_block,
                                              .end = end,
                                              .whole = whole};
