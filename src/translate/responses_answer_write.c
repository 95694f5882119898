/* Writes answers for clients of the Responses API. Each block is an item with at most one part. */
#include "translate/answer_writing.h"
#include "translate/store.h"

#include <stdio.h>

struct form {
    const char *id_prefix;
    const char *item_type;
    const char *subject; /* of the events that carry its text */
    const char *key;     /* of its text */
    /* For items that have parts. */
    const char *parts_key;
    const char *part_subject;
    const char *part_index_key;
    const char *part_type;
};

static const struct form *form_of(const struct block *block)
{
    static const struct form forms[] = {
        [BLOCK_TEXT] = {"msg", "message", "output_text", "text", "content", "content_part",
                        "content_index", "output_text"},
        [BLOCK_REFUSAL] = {"msg", "message", "refusal", "refusal", "content", "content_part",
                           "content_index", "refusal"},
        [BLOCK_REASONING] = {"rs", "reasoning", "reasoning_summary_text", "text", "summary",
                             "reasoning_summary_part", "summary_index", "summary_text"},
        [BLOCK_CALL] = {"fc", "function_call", "function_call_arguments", .key = "arguments"},
    };
    static const struct form free_text = {"ctc", "custom_tool_call", "custom_tool_call_input",
                                          .key = "input"};
    return block->call.free_text ? &free_text : &forms[block->kind];
}

static struct made_up_id item_id(const struct translation *translation, const struct block *block)
{
    return make_up_id(form_of(block)->id_prefix, translation->seed, (uint64_t)block->index);
}

static bool has_part(const struct block *block)
{
    return block->kind != BLOCK_CALL && block->text.len > 0;
}

static void write_part(struct buffer *out, const char *key, const struct block *block,
                       struct bytes span)
{
    emit_open(out, key, '{');
    emit_text(out, "type", form_of(block)->part_type);
    emit_span(out, form_of(block)->key, span);
    if (block->kind == BLOCK_TEXT)
        buffer_append_text(out, ",\"annotations\":[],\"logprobs\":[]");
    emit_close(out, '}');
}

/* As it begins, until the block is closed. */
static void write_item(struct translation *translation, const struct block *block)
{
    struct buffer *out = translation->out;
    const struct form *form = form_of(block);
    struct bytes span = block->closed ? held_bytes(&block->text) : NO_BYTES;
    buffer_append_char(out, '{');
    emit_text(out, "id", item_id(translation, block).text);
    emit_text(out, "type", form->item_type);
    /* OpenAI gives reasoning no status, and refuses one when the item comes back. */
    const char *closed_status = block->cut ? "incomplete" : "completed";
    if (block->kind != BLOCK_REASONING)
        emit_text(out, "status", block->closed ? closed_status : "in_progress");
    else if (block->closed)
        emit_span(out, "encrypted_content", held_bytes(&block->seal));
    if (block->kind == BLOCK_CALL) {
        emit_string(out, "call_id", block->call.id);
        emit_string(out, "name", block->call.name);
        if (block->call.space.len > 0)
            emit_string(out, "namespace", block->call.space);
        emit_span(out, form->key, span);
    } else {
        if (block->kind != BLOCK_REASONING)
            emit_text(out, "role", "assistant");
        emit_open(out, form->parts_key, '[');
        if (span.len > 0)
            write_part(out, NULL, block, span);
        emit_close(out, ']');
    }
    emit_close(out, '}');
}

/* A client that has not said `store: false` may send only the id next time. */
static void write_and_store_item(struct translation *translation, const struct block *block)
{
    size_t start = translation->out->len;
    write_item(translation, block);
    if (translation->wishes.stored_items)
        store_put(translation->store, bytes_of(item_id(translation, block).text),
                  bytes_skip(buffer_bytes(translation->out), start));
}

static void write_output(struct translation *translation)
{
    for (const struct block *block = translation->first; block; block = block->next) {
        if (!block->opened)
            continue;
        emit_key(translation->out, NULL);
        (translation->stream ? write_item : write_and_store_item)(translation, block);
    }
}

static const char *last_status(const struct translation *translation)
{
    return translation_stopped_short(translation) ? "incomplete" : "completed";
}

static void write_response(struct translation *translation, const char *key, bool last)
{
    static const char *const details[] = {[STOP_UNSTATED] = "null",
                                          [STOP_DONE] = "null",
                                          [STOP_LIMIT] = "{\"reason\":\"max_output_tokens\"}",
                                          [STOP_FILTER] = "{\"reason\":\"content_filter\"}"};
    struct buffer *out = translation->out;
    emit_open(out, key, '{');
    write_identity(translation, "resp");
    emit_text(out, "object", "response");
    emit_int(out, "created_at", translation->created_s);
    emit_text(out, "status", last ? last_status(translation) : "in_progress");
    emit_raw(out, "incomplete_details", bytes_of(details[last ? translation->stop : STOP_DONE]));
    /* Typed SDKs require the request's settings; they are not repeated. */
    buffer_append_text(out, ",\"error\":null,\"instructions\":null,\"metadata\":{},\"tools\":[],"
                            "\"tool_choice\":\"auto\",\"parallel_tool_calls\":true,"
                            "\"temperature\":null,\"top_p\":null,\"store\":false");
    emit_open(out, "output", '[');
    if (last)
        write_output(translation);
    emit_close(out, ']');
    if (last)
        write_openai_usage(translation, "input", "output");
    else
        emit_raw(out, "usage", BYTES("null"));
    emit_close(out, '}');
}

/* Its type is response.SUBJECT.STAGE, or without a subject response.STAGE. */
static struct buffer *begin(struct translation *translation, const char *subject, const char *stage)
{
    char type[64];
    snprintf(type, sizeof type, "%s%s.%s", subject ? "response." : "",
             subject ? subject : "response", stage);
    emit_int(event_begin(translation, type), "sequence_number", translation->sequence++);
    return translation->out;
}

static void write_response_event(struct translation *translation, const char *stage, bool last)
{
    begin(translation, NULL, stage);
    write_response(translation, "response", last);
    event_end(translation);
}

static void write_item_event(struct translation *translation, const struct block *block)
{
    struct buffer *out = begin(translation, "output_item", block->closed ? "done" : "added");
    emit_int(out, "output_index", block->index);
    emit_key(out, "item");
    (block->closed ? write_and_store_item : write_item)(translation, block);
    event_end(translation);
}

static struct buffer *begin_inside_item(struct translation *translation, const struct block *block,
                                        const char *subject, const char *stage)
{
    struct buffer *out = begin(translation, subject, stage);
    emit_span(out, "item_id", bytes_of(item_id(translation, block).text));
    emit_int(out, "output_index", block->index);
    if (block->kind != BLOCK_CALL)
        emit_int(out, form_of(block)->part_index_key, 0);
    return out;
}

static void write_part_event(struct translation *translation, const struct block *block,
                             const char *stage, struct bytes span)
{
    struct buffer *out = begin_inside_item(translation, block, form_of(block)->part_subject, stage);
    write_part(out, "part", block, span);
    event_end(translation);
}

static void write_text_event(struct translation *translation, const struct block *block,
                             struct bytes span)
{
    const struct form *form = form_of(block);
    struct buffer *out =
        begin_inside_item(translation, block, form->subject, block->closed ? "done" : "delta");
    emit_span(out, block->closed ? form->key : "delta", span);
    if (block->kind == BLOCK_TEXT)
        emit_raw(out, "logprobs", BYTES("[]"));
    if (block->kind == BLOCK_CALL && block->closed && !block->call.free_text)
        emit_string(out, "name", block->call.name);
    event_end(translation);
}

static void start(struct translation *translation)
{
    write_response_event(translation, "created", false);
    write_response_event(translation, "in_progress", false);
}

static void open_block(struct translation *translation, struct block *block)
{
    write_item_event(translation, block);
    if (has_part(block))
        write_part_event(translation, block, "added", NO_BYTES);
}

static void add(struct translation *translation, struct block *block, struct bytes span)
{
    write_text_event(translation, block, span);
}

static void close_block(struct translation *translation, struct block *block)
{
    if (has_part(block) || (block->kind == BLOCK_CALL && !block->cut))
        write_text_event(translation, block, held_bytes(&block->text));
    if (has_part(block))
        write_part_event(translation, block, "done", held_bytes(&block->text));
    write_item_event(translation, block);
}

static void end(struct translation *translation)
{
    write_response_event(translation, last_status(translation), true);
}

static void whole(struct translation *translation)
{
    write_response(translation, NULL, true);
}

const struct answer_writer responses_writer = {.start = start,
                                               .open = open_block,
                                               .add = add,
                                               .close = close_block,
                                               .end = end,
                                               .whole = whole,
                                               .repeats_blocks = true};
