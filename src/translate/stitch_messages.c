/* Stitches Anthropic streams. A piece is a content block. */
#include "api/fields.h"
#include "api/replay.h"
#include "api/sse.h"
#include "api/total_usage.h"
#include "translate/items.h"
#include "translate/stitching.h"

static struct piece *add_block(struct stitcher *stitcher, int64_t index, struct bytes block)
{
    struct bytes field[4];
    SCAN_INTO(field, block, "type", "text", "thinking", "signature");
    enum piece_kind kind = scan_string_is(field[0], "text")                       ? PIECE_TEXT
                           : string_among(field[0], "thinking redacted_thinking") ? PIECE_REASONING
                           : scan_string_is(field[0], "tool_use")                 ? PIECE_CALL
                                                                                  : PIECE_OTHER;
    struct piece *piece = draft_add(stitcher, kind, index, block);
    if (piece && kind != PIECE_OTHER) {
        stitch_append(stitcher, &piece->text, scan_string_raw(field[kind == PIECE_TEXT ? 1 : 2]));
        stitch_store(stitcher, &piece->name, scan_string_raw(field[3]));
    }
    return piece;
}

/* A later count replaces an earlier one, unless it is null. */
static void merge_usage(struct stitcher *stitcher, struct bytes usage)
{
    struct held *kept = &stitcher->draft.usage;
    struct buffer merged = {0};
    struct bytes key;
    struct bytes value;
    emit_open(&merged, NULL, '{');
    for (struct scan_cursor walk = scan_object(usage); scan_next_member(&walk, &key, &value);)
        if (is_given(value))
            emit_member(&merged, key, value);
    const char *const *counts = NAMES("input_tokens", "cache_creation_input_tokens",
                                      "cache_read_input_tokens", "output_tokens");
    for (; *counts; counts++)
        if (!is_given(scan_member(usage, *counts)))
            emit_raw(&merged, *counts, scan_member(held_bytes(kept), *counts));
    emit_close(&merged, '}');
    stitch_store(stitcher, kept, buffer_bytes(&merged));
    buffer_free(&merged);
}

/* A tool call made from running code comes whole in the opening event. */
static enum passage read_opening(struct stitcher *stitcher, struct bytes message)
{
    stitch_store(stitcher, &stitcher->draft.opening, message);
    merge_usage(stitcher, scan_member(message, "usage"));
    struct bytes block;
    int64_t index = 0;
    for (struct scan_cursor walk = scan_array(scan_member(message, "content"));
         scan_next_item(&walk, &block);)
        add_block(stitcher, index++, block);
    return index > 0 ? PASS_HELD : PASS_WAITS;
}

static enum passage read_delta(struct stitcher *stitcher, struct piece *piece, struct bytes delta)
{
    enum { TEXT, THINKING, JSON, SIGNATURE, CITATION, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, delta, "text", "thinking", "partial_json", "signature", "citation");
    size_t which = 0;
    while (which < COUNT && field[which].len == 0)
        which++;
    if (which == COUNT)
        stitcher->draft.alien = true;
    else if (which == CITATION)
        stitch_list(stitcher, &piece->notes, field[which]);
    else if (scan_kind(field[which]) != SCAN_STRING && !scan_is_empty(field[which]))
        stitch_stray(stitcher);
    else
        stitch_append(stitcher, which == SIGNATURE ? &piece->name : &piece->text,
                      scan_string_raw(field[which]));
    bool has_content = which == COUNT || (which != SIGNATURE && !scan_is_empty(field[which]));
    enum passage passage = stitch_passage(stitcher, piece, has_content);
    stitcher->draft.alien_held |=
        which == COUNT && (passage == PASS_HELD || stitcher->draft.holding || stitcher->spliced);
    return passage;
}

static enum passage read_event(struct stitcher *stitcher, const struct frame *frame)
{
    enum { TYPE, INDEX, DELTA, BLOCK, MESSAGE, USAGE, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, frame->data, "type", "index", "delta", "content_block", "message", "usage");
    struct bytes type = frame_type(frame, field[TYPE]);
    if (bytes_is(type, "message_start"))
        return read_opening(stitcher, field[MESSAGE]);
    if (bytes_is(type, "message_delta")) {
        merge_usage(stitcher, field[USAGE]);
        if (text_length(scan_member(field[DELTA], "stop_reason")) == 0)
            return PASS_FILLER;
        stitch_store(stitcher, &stitcher->draft.ending, frame->data);
        return PASS_HELD;
    }
    if (!bytes_starts_with(type, "content_block_"))
        return bytes_is(type, "message_stop") ? PASS_HELD : PASS_FILLER;

    int64_t index = 0;
    if (!scan_int(field[INDEX], &index) || index < 0 || index > INT32_MAX)
        index = 0;
    bool starts = bytes_is(type, "content_block_start");
    struct piece *piece =
        starts ? add_block(stitcher, index, field[BLOCK]) : draft_find(stitcher, index);
    if (!piece)
        return stitch_stray(stitcher);
    if (bytes_is(type, "content_block_delta"))
        return read_delta(stitcher, piece, field[DELTA]);
    piece->now.closed = !starts;
    return stitch_passage(stitcher, piece, starts && piece->text.len > 0);
}

/* Arguments that are no object are given as the text that they are: see api/review.h. */
static void write_input(const struct piece *piece, struct buffer *out)
{
    struct buffer text = {0};
    struct bytes value;
    span_unescape(held_bytes(&piece->text), &text);
    if (bytes_trim(buffer_bytes(&text)).len == 0)
        emit_raw(out, "input", scan_member(held_bytes(&piece->opening), "input"));
    else if (scan_document(buffer_bytes(&text), &value) == SCAN_OK &&
             scan_kind(value) == SCAN_OBJECT)
        emit_raw(out, "input", value);
    else
        emit_span(out, "input", held_bytes(&piece->text));
    buffer_free(&text);
}

static void write_whole(const struct piece *piece, struct buffer *out)
{
    struct bytes block = held_bytes(&piece->opening);
    emit_open(out, NULL, '{');
    if (piece->kind == PIECE_TEXT) {
        copy_members(out, block, piece->notes.len > 0 ? NAMES("text", "citations") : NAMES("text"));
        emit_span(out, "text", held_bytes(&piece->text));
    } else if (scan_string_is(scan_member(block, "type"), "thinking")) {
        copy_members(out, block, NAMES("thinking", "signature"));
        emit_span(out, "thinking", held_bytes(&piece->text));
        emit_span(out, "signature", held_bytes(&piece->name));
    } else {
        copy_members(out, block, NAMES("input"));
        write_input(piece, out);
    }
    if (piece->notes.len > 0) {
        emit_open(out, "citations", '[');
        buffer_append(out, held_bytes(&piece->notes));
        emit_close(out, ']');
    }
    emit_close(out, '}');
}

static struct bytes stop_of(const struct draft *draft)
{
    return scan_member(held_bytes(&draft->ending), "delta");
}

static void write_answer(const struct stitcher *stitcher, struct buffer *out)
{
    const struct draft *draft = &stitcher->draft;
    struct bytes stop = draft->ending.len > 0 ? stop_of(draft) : held_bytes(&draft->opening);
    buffer_append_text(out, "{\"type\":\"message\",\"role\":\"assistant\"");
    pieces_write(&draft->pieces, "content", out);
    emit_raw(out, "stop_reason", scan_member(stop, "stop_reason"));
    emit_close(out, '}');
}

static void adopt(struct stitcher *stitcher, struct bytes answer)
{
    draft_adopt(stitcher, scan_member(answer, "content"));
}

static size_t begin_block_event(struct buffer *out, const char *type, const struct piece *piece)
{
    size_t begun = sse_begin_object(out, type);
    emit_int(out, "index", piece->place);
    return begun;
}

static void begin(struct stitcher *stitcher)
{
    struct buffer *out = stitcher->out;
    size_t begun = sse_begin_object(out, "message_start");
    emit_open(out, "message", '{');
    copy_members(out, held_bytes(&stitcher->opening), NAMES("content", "stop_reason"));
    emit_raw(out, "content", BYTES("[]"));
    emit_raw(out, "stop_reason", BYTES("null"));
    emit_close(out, '}');
    sse_end_object(out, begun);
}

static void open_text(struct stitcher *stitcher, struct piece *piece)
{
    size_t begun = begin_block_event(stitcher->out, "content_block_start", piece);
    emit_raw(stitcher->out, "content_block", BYTES("{\"type\":\"text\",\"text\":\"\"}"));
    sse_end_object(stitcher->out, begun);
}

static size_t begin_delta(struct buffer *out, const struct piece *piece, const char *type)
{
    size_t begun = begin_block_event(out, "content_block_delta", piece);
    emit_open(out, "delta", '{');
    emit_text(out, "type", type);
    return begun;
}

static void end_delta(struct buffer *out, size_t begun)
{
    emit_close(out, '}');
    sse_end_object(out, begun);
}

static void add_text(struct stitcher *stitcher, struct piece *piece, struct bytes span)
{
    size_t begun = begin_delta(stitcher->out, piece, "text_delta");
    emit_span(stitcher->out, "text", span);
    end_delta(stitcher->out, begun);
}

static void close_block(struct stitcher *stitcher, struct piece *piece)
{
    struct buffer *out = stitcher->out;
    if (piece->kind == PIECE_REASONING && (piece->whole.len == 0 || piece->name.len > 0)) {
        size_t begun = begin_delta(out, piece, "signature_delta");
        if (piece->whole.len > 0)
            emit_span(out, "signature", held_bytes(&piece->name));
        else
            stitch_write_void_seal(out, "signature");
        end_delta(out, begun);
    }
    sse_end_object(out, begin_block_event(out, "content_block_stop", piece));
}

static void replay(struct stitcher *stitcher, struct piece *piece, bool displaced)
{
    (void)displaced;
    struct buffer *out = stitcher->out;
    struct bytes block = held_bytes(&piece->whole);
    if (scan_kind(scan_member(block, "input")) != SCAN_STRING) {
        messages_replay_block(block, piece->place, out);
        return;
    }
    /* Half of a call's arguments, as the token limit leaves them. */
    size_t begun = begin_block_event(out, "content_block_start", piece);
    emit_raw(out, "content_block", held_bytes(&piece->opening));
    sse_end_object(out, begun);
    begun = begin_delta(out, piece, "input_json_delta");
    emit_span(out, "partial_json", held_bytes(&piece->text));
    end_delta(out, begun);
    if (piece->now.closed)
        close_block(stitcher, piece);
}

static void end(struct stitcher *stitcher, const struct stitched_ending *ending)
{
    const struct draft *draft = &stitcher->draft;
    struct buffer *out = stitcher->out;
    size_t begun = sse_begin_object(out, "message_delta");
    copy_members(out, held_bytes(&draft->ending), NAMES("type", "usage"));
    if (draft->ending.len == 0) {
        emit_open(out, "delta", '{');
        emit_raw(out, "stop_reason", scan_member(held_bytes(&draft->opening), "stop_reason"));
        emit_close(out, '}');
    }
    emit_key(out, "usage");
    usage_write_total(DIALECT_MESSAGES, held_bytes(&draft->usage), &ending->earlier, out);
    sse_end_object(out, begun);

    begun = sse_begin_object(out, "message_stop");
    emit_raw(out, "_breakwater", ending->note);
    sse_end_object(out, begun);
    items_note_successor(stitcher->order.store, stitcher->order.client,
                         scan_member(held_bytes(&stitcher->opening), "id"),
                         scan_member(held_bytes(&draft->opening), "id"));
}

const struct stitch_rules messages_stitching = {.read = read_event,
                                                .write_whole = write_whole,
                                                .write_answer = write_answer,
                                                .adopt = adopt,
                                                .begin = begin,
                                                .open_text = open_text,
                                                .add_text = add_text,
                                                .close = close_block,
                                                .replay = replay,
                                                .end = end};
