/* Stitches chat streams. They have no blocks, so each member of the message is one piece, and each
 * tool call another. A piece's whole is the delta that would say all of it. */
#include "api/fields.h"
#include "api/sse.h"
#include "api/total_usage.h"
#include "translate/stitching.h"

/* Tool calls have the indexes from 0. */
enum { CONTENT = -1, REASONING = -2, REFUSAL = -3, LEGACY_CALL = -4, OTHERS = -5 };

static struct piece *piece_for(struct stitcher *stitcher, enum piece_kind kind, int64_t index,
                               struct bytes opening)
{
    struct piece *piece = draft_find(stitcher, index);
    return piece ? piece : draft_add(stitcher, kind, index, opening);
}

/* function is one fragment of a call's name and arguments. */
static void read_function(struct stitcher *stitcher, struct piece *piece, struct bytes function)
{
    struct bytes field[3];
    SCAN_INTO(field, function, "name", "arguments", "input");
    if (text_length(field[0]) > 0)
        stitch_store(stitcher, &piece->name, field[0]);
    stitch_append(stitcher, &piece->text, scan_string_raw(field[1].len > 0 ? field[1] : field[2]));
    /* Some servers give the arguments as an object. */
    if (scan_kind(field[1]) == SCAN_OBJECT) {
        struct buffer span = {0};
        emit_escaped(&span, field[1]);
        stitch_append(stitcher, &piece->text, buffer_bytes(&span));
        buffer_free(&span);
    }
}

/* Some servers number every call 0, or none at all, so a new id begins a new call too. */
static void read_call(struct stitcher *stitcher, struct bytes call)
{
    enum { INDEX, ID, FUNCTION, CUSTOM, EXTRA, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, call, "index", "id", "function", "custom", "extra_content");
    int64_t index = 0;
    if (!scan_int(field[INDEX], &index) || index < 0)
        index = 0;
    struct bytes function = is_given(field[CUSTOM]) ? field[CUSTOM] : field[FUNCTION];
    struct piece *piece = draft_find(stitcher, index);
    bool has_id = text_length(field[ID]) > 0;
    if (!piece || (has_id && piece->id.len > 0 && !bytes_equal(field[ID], held_bytes(&piece->id)) &&
                   text_length(scan_member(function, "name")) > 0))
        piece = draft_add(stitcher, PIECE_CALL, index, call);
    if (!piece)
        return;
    if (has_id && piece->id.len == 0)
        stitch_store(stitcher, &piece->id, field[ID]);
    if (is_given(field[EXTRA]))
        stitch_store(stitcher, &piece->notes, field[EXTRA]);
    read_function(stitcher, piece, function);
}

/* Its name is the member that its text came in. A server may send the same text under two. */
static void read_reasoning(struct stitcher *stitcher, struct piece *piece, struct bytes key,
                           struct bytes value)
{
    if (scan_kind(value) == SCAN_STRING) {
        if (piece->name.len == 0)
            stitch_store(stitcher, &piece->name, key);
        if (bytes_equal(key, held_bytes(&piece->name)))
            stitch_append(stitcher, &piece->text, scan_string_raw(value));
        return;
    }
    stitch_store(stitcher, &piece->id, key);
    struct bytes item;
    for (struct scan_cursor walk = scan_array(value); scan_next_item(&walk, &item);)
        stitch_list(stitcher, &piece->parts, item);
}

static void read_other(struct stitcher *stitcher, struct piece *piece, struct bytes key,
                       struct bytes value)
{
    stitch_list(stitcher, &piece->parts, BYTES("{"));
    stitch_append(stitcher, &piece->parts, key);
    stitch_append(stitcher, &piece->parts, BYTES(":"));
    stitch_append(stitcher, &piece->parts, value);
    stitch_append(stitcher, &piece->parts, BYTES("}"));
}

/* Returns the piece that it adds to, if any. */
static struct piece *read_member(struct stitcher *stitcher, struct bytes key, struct bytes value)
{
    struct piece *piece = NULL;
    bool refusal = scan_string_is(key, "refusal");
    if ((refusal || scan_string_is(key, "content")) && scan_kind(value) == SCAN_STRING) {
        piece = piece_for(stitcher, refusal ? PIECE_OTHER : PIECE_TEXT, refusal ? REFUSAL : CONTENT,
                          NO_BYTES);
        if (piece)
            stitch_append(stitcher, &piece->text, scan_string_raw(value));
    } else if (scan_string_is(key, "function_call")) {
        piece = piece_for(stitcher, PIECE_CALL, LEGACY_CALL, NO_BYTES);
        if (piece)
            read_function(stitcher, piece, value);
    } else if (string_among(key, "reasoning_content reasoning reasoning_text reasoning_details "
                                 "thinking thinking_blocks")) {
        piece = piece_for(stitcher, PIECE_REASONING, REASONING, NO_BYTES);
        if (piece)
            read_reasoning(stitcher, piece, key, value);
    } else if (string_among(key, "content audio images executed_tools")) {
        piece = piece_for(stitcher, PIECE_OTHER, OTHERS, NO_BYTES);
        if (piece)
            read_other(stitcher, piece, key, value);
    }
    return piece;
}

static enum passage read_delta(struct stitcher *stitcher, struct bytes delta)
{
    enum passage passage = PASS_FILLER;
    struct bytes key;
    struct bytes value;
    struct bytes call;
    for (struct scan_cursor walk = scan_object(delta); scan_next_member(&walk, &key, &value);) {
        if (scan_is_empty(value))
            continue;
        if (scan_string_is(key, "tool_calls")) {
            if (scan_kind(value) != SCAN_ARRAY)
                stitch_stray(stitcher);
            for (struct scan_cursor calls = scan_array(value); scan_next_item(&calls, &call);)
                read_call(stitcher, call);
            passage = PASS_HELD;
            continue;
        }
        const struct piece *piece = read_member(stitcher, key, value);
        if (piece && passage != PASS_HELD)
            passage = stitch_passage(stitcher, piece, true);
    }
    return passage;
}

static enum passage read_choice(struct stitcher *stitcher, struct bytes choice)
{
    struct bytes part[4];
    SCAN_INTO(part, choice, "delta", "message", "finish_reason", "index");
    /* Only the first choice is written anew, so another would be left unfinished. */
    int64_t index = 0;
    if (scan_int(part[3], &index) && index > 0)
        stitch_stray(stitcher);
    stitcher->draft.had_deltas |= is_given(part[0]);
    enum passage passage = read_delta(stitcher, stitcher->draft.had_deltas ? part[0] : part[1]);
    if (text_length(part[2]) == 0)
        return passage;
    stitch_store(stitcher, &stitcher->draft.ending, part[2]);
    return PASS_HELD;
}

static bool has_content(const struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->count; i++) {
        const struct piece *piece = pieces->items[i];
        if (piece->kind == PIECE_CALL || piece->text.len > 0 || piece->parts.len > 0)
            return true;
    }
    return false;
}

static enum passage read_event(struct stitcher *stitcher, const struct frame *frame)
{
    struct draft *draft = &stitcher->draft;
    if (bytes_is(frame->data, "[DONE]")) {
        /* With no finish, only content makes it whole: and that had a form which no piece takes. */
        if (draft->ending.len == 0 && !has_content(&draft->pieces))
            stitch_stray(stitcher);
        return PASS_HELD;
    }
    enum { CHOICES, ID, USAGE, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, frame->data, "choices", "id", "usage");
    struct bytes choice = scan_first_item(field[CHOICES]);
    /* Azure opens with a chunk that has neither. */
    if (draft->opening.len == 0 && (text_length(field[ID]) > 0 || choice.len > 0))
        stitch_store(stitcher, &draft->opening, frame->data);
    if (scan_kind(field[USAGE]) == SCAN_OBJECT) {
        stitch_store(stitcher, &draft->usage, field[USAGE]);
        draft->usage_apart = choice.len == 0;
    }

    /* A chunk may have several entries for the one choice, and SDKs apply them all. */
    enum passage passage = PASS_FILLER;
    for (struct scan_cursor walk = scan_array(field[CHOICES]); scan_next_item(&walk, &choice);) {
        enum passage next = read_choice(stitcher, choice);
        if (passage != PASS_HELD && next != PASS_FILLER)
            passage = next;
    }
    return passage;
}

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
    } else if (piece->index != OTHERS) {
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

const struct stitch_rules chat_stitching = {.read = read_event,
                                            .write_whole = write_whole,
                                            .write_answer = write_answer,
                                            .adopt = adopt,
                                            .begin = begin,
                                            .add_text = add_text,
                                            .replay = replay,
                                            .end = end};
