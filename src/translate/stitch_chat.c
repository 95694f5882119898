/* Writes the pieces of a stitched chat stream. */
#include "translate/stitch_chat.h"

#include "api/fields.h"
#include "api/sse.h"
#include "api/total_usage.h"

static void write_function(const struct piece *piece, const char *key, const char *text_key,
                           struct buffer *out)
{
    emit_open(out, key, '{');
    copy_string_or(out, "name", held_bytes(&piece->name), "");
    emit_span(out, text_key, held_bytes(&piece->text));
    emit_close(out, '}');
}

static void write_reasoning(const struct piece *piece, struct buffer *out)
{
    if (piece->name.len > 0) {
        emit_member(out, held_bytes(&piece->name), NO_BYTES);
        emit_span(out, NULL, held_bytes(&piece->text));
    }
    if (piece->id.len > 0) {
        emit_member(out, held_bytes(&piece->id), BYTES("["));
        buffer_append(out, held_bytes(&piece->parts));
        emit_close(out, ']');
    }
}

/* A tool call's whole is its item of tool_calls. */
static void write_whole(const struct piece *piece, struct buffer *out)
{
    emit_open(out, NULL, '{');
    if (piece->index == CONTENT || piece->index == REFUSAL) {
        emit_span(out, piece->index == CONTENT ? "content" : "refusal", held_bytes(&piece->text));
    } else if (piece->index == REASONING) {
        write_reasoning(piece, out);
    } else if (piece->index == LEGACY_CALL) {
        write_function(piece, "function_call", "arguments", out);
    } else if (piece->index >= 0) {
        bool custom = is_given(scan_member(held_bytes(&piece->opening), "custom"));
        emit_raw(out, "id", held_bytes(&piece->id));
        emit_text(out, "type", custom ? "custom" : "function");
        write_function(piece, custom ? "custom" : "function", custom ? "input" : "arguments", out);
        emit_raw(out, "extra_content", held_bytes(&piece->notes));
    }
    emit_close(out, '}');
}

static void write_answer(const struct stitcher *stitcher, struct buffer *out)
{
    const struct pieces *pieces = &stitcher->draft.pieces;
    buffer_append_text(out, "{\"choices\":[{\"index\":0,\"message\":{\"role\":\"assistant\"");
    bool has_calls = false;
    for (size_t i = 0; i < pieces->count; i++) {
        has_calls |= pieces->items[i]->index >= 0;
        if (pieces->items[i]->index < 0)
            copy_members(out, held_bytes(&pieces->items[i]->whole), NAMES("role"));
    }
    if (!draft_find(stitcher, CONTENT))
        emit_raw(out, "content", BYTES("null"));
    if (has_calls) {
        emit_open(out, "tool_calls", '[');
        for (size_t i = 0; i < pieces->count; i++)
            if (pieces->items[i]->index >= 0)
                emit_raw(out, NULL, held_bytes(&pieces->items[i]->whole));
        emit_close(out, ']');
    }
    emit_close(out, '}');
    emit_raw(out, "finish_reason", held_bytes(&stitcher->draft.ending));
    buffer_append_text(out, "}]}");
}

static void adopt(struct stitcher *stitcher, struct bytes answer)
{
    struct bytes message = scan_member(scan_first_item(scan_member(answer, "choices")), "message");
    struct scan_cursor calls = scan_array(scan_member(message, "tool_calls"));
    for (size_t i = 0; i < stitcher->draft.pieces.count; i++) {
        struct piece *piece = stitcher->draft.pieces.items[i];
        struct bytes call;
        if (piece->index >= 0 && scan_next_item(&calls, &call)) {
            stitch_store(stitcher, &piece->whole, call);
        } else if (piece->index == CONTENT || piece->index == LEGACY_CALL) {
            const char *key = piece->index == CONTENT ? "content" : "function_call";
            struct buffer delta = {0};
            emit_open(&delta, NULL, '{');
            emit_raw(&delta, key, scan_member(message, key));
            emit_close(&delta, '}');
            stitch_store(stitcher, &piece->whole, buffer_bytes(&delta));
            buffer_free(&delta);
        }
    }
}

static size_t begin_chunk(struct stitcher *stitcher)
{
    static const char *const names[] = {"id",    "object",       "created",
                                        "model", "service_tier", "system_fingerprint"};
    enum { COUNT = sizeof names / sizeof *names };
    struct bytes field[COUNT];
    scan_members(held_bytes(&stitcher->opening), names, COUNT, field);
    size_t begun = sse_begin_object(stitcher->out, NULL);
    size_t start = stitcher->out->len - 1;
    for (size_t i = 0; i < COUNT; i++)
        emit_raw(stitcher->out, names[i], field[i]);
    /* It is read for every chunk, so it must not keep the first one's text. */
    stitch_store(stitcher, &stitcher->opening, bytes_skip(buffer_bytes(stitcher->out), start));
    stitch_append(stitcher, &stitcher->opening, BYTES("}"));
    return begun;
}

static size_t begin_delta(struct stitcher *stitcher)
{
    size_t begun = begin_chunk(stitcher);
    emit_open(stitcher->out, "choices", '[');
    buffer_append_text(stitcher->out, "{\"index\":0,\"delta\":{");
    return begun;
}

static void close_choice(struct buffer *out, struct bytes finish)
{
    buffer_append_text(out, "},\"logprobs\":null");
    emit_raw(out, "finish_reason", finish.len > 0 ? finish : BYTES("null"));
    buffer_append_text(out, "}]");
}

static void end_delta(struct stitcher *stitcher, size_t begun)
{
    close_choice(stitcher->out, NO_BYTES);
    sse_end_object(stitcher->out, begun);
}

static void write_delta(struct stitcher *stitcher, struct bytes delta)
{
    size_t begun = begin_delta(stitcher);
    copy_members(stitcher->out, delta, NAMES("index"));
    end_delta(stitcher, begun);
}

static void begin(struct stitcher *stitcher)
{
    write_delta(stitcher, BYTES("{\"role\":\"assistant\"}"));
}

static void add_text(struct stitcher *stitcher, struct piece *piece, struct bytes span)
{
    (void)piece;
    size_t begun = begin_delta(stitcher);
    emit_span(stitcher->out, "content", span);
    end_delta(stitcher, begun);
}

static void write_call(struct stitcher *stitcher, const struct piece *piece)
{
    int64_t number = 0;
    for (size_t i = 0; stitcher->shown.items[i] != piece; i++)
        number += stitcher->shown.items[i]->kind == PIECE_CALL;
    size_t begun = begin_delta(stitcher);
    buffer_append_text(stitcher->out, "\"tool_calls\":[{");
    emit_int(stitcher->out, "index", number);
    copy_members(stitcher->out, held_bytes(&piece->whole), NAMES("index"));
    buffer_append_text(stitcher->out, "}]");
    end_delta(stitcher, begun);
}

static void replay(struct stitcher *stitcher, struct piece *piece, bool displaced)
{
    (void)displaced;
    if (piece->index >= 0) {
        write_call(stitcher, piece);
    } else if (piece->index != OTHERS && piece->index != THOUGHTS) {
        write_delta(stitcher, held_bytes(&piece->whole));
    } else {
        struct buffer deltas = {0};
        buffer_append_char(&deltas, '[');
        buffer_append(&deltas, held_bytes(&piece->parts));
        buffer_append_char(&deltas, ']');
        struct bytes delta;
        for (struct scan_cursor walk = scan_array(buffer_bytes(&deltas));
             scan_next_item(&walk, &delta);)
            write_delta(stitcher, delta);
        buffer_free(&deltas);
    }
}

static void end(struct stitcher *stitcher, const struct stitched_ending *ending)
{
    const struct draft *draft = &stitcher->draft;
    struct buffer *out = stitcher->out;
    size_t begun = begin_delta(stitcher);
    close_choice(out, held_bytes(&draft->ending));
    /* A client that did not ask for usage may take it that every chunk has a choice. */
    if (draft->usage.len > 0 && draft->usage_apart) {
        sse_end_object(stitcher->out, begun);
        begun = begin_chunk(stitcher);
        emit_raw(out, "choices", BYTES("[]"));
    }
    if (draft->usage.len > 0) {
        emit_key(out, "usage");
        usage_write_total(DIALECT_CHAT, held_bytes(&draft->usage), &ending->earlier, out);
    }
    emit_raw(out, "_breakwater", ending->note);
    sse_end_object(stitcher->out, begun);
    sse_write(out, NULL, BYTES("[DONE]"));
}

const struct stitch_rules chat_stitching = {.read = chat_read_draft,
                                            .write_whole = write_whole,
                                            .write_answer = write_answer,
                                            .adopt = adopt,
                                            .begin = begin,
                                            .add_text = add_text,
                                            .replay = replay,
                                            .end = end};
