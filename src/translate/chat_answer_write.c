/* Writes answers for chat clients. */
#include "api/sse.h"
#include "translate/answer_writing.h"
#include "translate/store.h"

static const char *const text_keys[] = {
    [BLOCK_TEXT] = "content", [BLOCK_REFUSAL] = "refusal", [BLOCK_REASONING] = "reasoning_content"};

/* Chat clients return no signed reasoning, so it waits in the store under the call that it led to.
 * Without a call, no provider needs it back. */
static void store_reasoning(struct translation *translation, const struct block *block)
{
    struct held *seals = &translation->deferred;
    if (block->has_state) {
        translation_hold(translation, seals, held_bytes(&block->seal));
        translation_hold(translation, seals, BYTES(" "));
    } else if (block->kind == BLOCK_CALL && translation_goes_on(translation)) {
        reasoning_key(&translation->wishes, block->call.id, &translation->scratch);
        store_put(translation->store, buffer_bytes(&translation->scratch), held_bytes(seals));
        translation_release(translation, seals);
    }
}

static void write_head(struct translation *translation, struct bytes object)
{
    write_identity(translation, "chatcmpl");
    emit_span(translation->out, "object", object);
    emit_int(translation->out, "created", translation->created_s);
}

/* Opens the one choice, and in it the member key. */
static void open_choice(struct buffer *out, const char *key)
{
    buffer_append_text(out, ",\"choices\":[{\"index\":0");
    emit_open(out, key, '{');
}

static void close_choice(struct buffer *out, struct bytes finish)
{
    buffer_append_text(out, "},\"logprobs\":null");
    emit_raw(out, "finish_reason", finish);
    buffer_append_text(out, "}]");
}

static struct buffer *begin_chunk(struct translation *translation)
{
    struct buffer *out = event_begin(translation, NULL);
    write_head(translation, BYTES("chat.completion.chunk"));
    return out;
}

static struct buffer *begin_delta(struct translation *translation)
{
    open_choice(begin_chunk(translation), "delta");
    return translation->out;
}

static void end_delta(struct translation *translation)
{
    close_choice(translation->out, BYTES("null"));
    event_end(translation);
}

static struct bytes finish_reason(const struct translation *translation)
{
    if (translation->stop == STOP_LIMIT)
        return BYTES("\"length\"");
    if (translation->stop == STOP_FILTER)
        return BYTES("\"content_filter\"");
    return translation->call_count > 0 ? BYTES("\"tool_calls\"") : BYTES("\"stop\"");
}

static void write_call_members(struct buffer *out, const struct call_block *call, struct bytes span)
{
    const char *type = call->free_text ? "custom" : "function";
    emit_string(out, "id", call->id);
    emit_text(out, "type", type);
    emit_open(out, type, '{');
    emit_string(out, "name", call->name);
    emit_span(out, call->free_text ? "input" : "arguments", span);
    emit_close(out, '}');
    emit_raw(out, "extra_content", call->extra);
}

static void write_call_chunk(struct translation *translation, const struct call_block *call,
                             bool first, struct bytes span)
{
    struct buffer *out = begin_delta(translation);
    buffer_append_text(out, "\"tool_calls\":[{");
    emit_int(out, "index", call->number);
    if (first) {
        write_call_members(out, call, span);
    } else {
        emit_open(out, "function", '{');
        emit_span(out, "arguments", span);
        emit_close(out, '}');
    }
    buffer_append_text(out, "}]");
    end_delta(translation);
}

static void start(struct translation *translation)
{
    emit_text(begin_delta(translation), "role", "assistant");
    end_delta(translation);
}

static void open_block(struct translation *translation, struct block *block)
{
    if (block->kind != BLOCK_CALL)
        return;
    store_reasoning(translation, block);
    if (!block->call.free_text)
        write_call_chunk(translation, &block->call, true, NO_BYTES);
}

static void add(struct translation *translation, struct block *block, struct bytes span)
{
    if (block->kind != BLOCK_CALL) {
        emit_span(begin_delta(translation), text_keys[block->kind], span);
        end_delta(translation);
    } else if (!block->call.free_text) {
        write_call_chunk(translation, &block->call, false, span);
    }
}

/* The SDK joins the pieces of a function's arguments only, so free text goes in one chunk. */
static void close_block(struct translation *translation, struct block *block)
{
    if (block->kind == BLOCK_REASONING)
        store_reasoning(translation, block);
    else if (block->call.free_text)
        write_call_chunk(translation, &block->call, true, held_bytes(&block->text));
}

static void end(struct translation *translation)
{
    struct buffer *out = begin_delta(translation);
    close_choice(out, finish_reason(translation));
    event_end(translation);
    if (translation->wishes.usage_chunk) {
        emit_raw(begin_chunk(translation), "choices", BYTES("[]"));
        write_openai_usage(translation, "prompt", "completion");
        event_end(translation);
    }
    sse_write(out, NULL, BYTES("[DONE]"));
}

/* Returns whether there was any; if not, nothing is written. */
static bool write_joined(struct translation *translation, enum block_kind kind)
{
    struct buffer *out = translation->out;
    size_t before = out->len;
    emit_open(out, text_keys[kind], '"');
    size_t inside = out->len;
    for (const struct block *block = translation->first; block; block = block->next)
        if (block->kind == kind)
            buffer_append(out, held_bytes(&block->text));
    bool any = out->len > inside;
    emit_close(out, '"');
    if (!any)
        out->len = before;
    return any;
}

static void write_calls(struct translation *translation)
{
    struct buffer *out = translation->out;
    emit_open(out, "tool_calls", '[');
    for (const struct block *block = translation->first; block; block = block->next) {
        if (!block->opened)
            continue;
        store_reasoning(translation, block);
        if (block->kind != BLOCK_CALL)
            continue;
        emit_open(out, NULL, '{');
        write_call_members(out, &block->call, held_bytes(&block->text));
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void whole(struct translation *translation)
{
    struct buffer *out = translation->out;
    emit_open(out, NULL, '{');
    write_head(translation, BYTES("chat.completion"));
    open_choice(out, "message");
    emit_text(out, "role", "assistant");
    bool refused = write_joined(translation, BLOCK_REFUSAL);
    if (!refused)
        emit_raw(out, "refusal", BYTES("null"));
    if (!write_joined(translation, BLOCK_TEXT))
        emit_raw(out, "content",
                 refused || translation->call_count > 0 ? BYTES("null") : BYTES("\"\""));
    write_joined(translation, BLOCK_REASONING);
    if (translation->call_count > 0)
        write_calls(translation);
    close_choice(out, finish_reason(translation));
    write_openai_usage(translation, "prompt", "completion");
    emit_close(out, '}');
}

const struct answer_writer chat_writer = {.start = start,
                                          .open = open_block,
                                          .add = add,
                                          .close = close_block,
                                          .end = end,
                                          .whole = whole};
