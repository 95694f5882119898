/* Reads a round of a chat stream into a stitcher's draft. */
#include "api/fields.h"
#include "translate/stitch_chat.h"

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
    struct bytes arguments = is_given(field[1]) ? field[1] : field[2];
    stitch_append(stitcher, &piece->text, scan_string_raw(arguments));
    /* Some servers give the arguments themselves, and not their text. */
    if (is_given(arguments) && scan_kind(arguments) != SCAN_STRING) {
        struct buffer span = {0};
        emit_escaped(&span, arguments);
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

/* Of two things in one event, the one that holds it back decides. */
static enum passage stricter(enum passage one, enum passage other)
{
    return one > other ? one : other;
}

static enum passage read_text(struct stitcher *stitcher, enum piece_kind kind, int64_t index,
                              struct bytes value)
{
    struct piece *piece = piece_for(stitcher, kind, index, NO_BYTES);
    if (!piece)
        return PASS_FILLER;
    stitch_append(stitcher, &piece->text, token_span(value));
    return stitch_passage(stitcher, piece, true);
}

/* Keeps the delta that would say a member again, or one part of it. */
static enum passage keep_delta(struct stitcher *stitcher, int64_t index, struct bytes key,
                               struct bytes value, bool is_part)
{
    struct piece *piece =
        piece_for(stitcher, index == THOUGHTS ? PIECE_REASONING : PIECE_OTHER, index, NO_BYTES);
    if (!piece)
        return PASS_FILLER;
    stitch_list(stitcher, &piece->parts, BYTES("{"));
    stitch_append(stitcher, &piece->parts, key);
    stitch_append(stitcher, &piece->parts, bytes_of(is_part ? ":[" : ":"));
    stitch_append(stitcher, &piece->parts, value);
    stitch_append(stitcher, &piece->parts, bytes_of(is_part ? "]}" : "}"));
    return stitch_passage(stitcher, piece, true);
}

/* Mistral sends its thinking as parts of the content, and the answer's first token with it. */
static enum passage read_part(struct stitcher *stitcher, struct bytes key, struct bytes part)
{
    struct bytes field[2];
    SCAN_INTO(field, part, "text", "thinking");
    if (scan_kind(part) != SCAN_OBJECT)
        return stitch_stray(stitcher);
    if (scan_kind(field[0]) == SCAN_STRING)
        return read_text(stitcher, PIECE_TEXT, CONTENT, field[0]);
    return keep_delta(stitcher, is_given(field[1]) ? THOUGHTS : OTHERS, key, part, true);
}

static enum passage read_list(struct stitcher *stitcher, struct bytes key, struct bytes list)
{
    bool has_calls = scan_string_is(key, "tool_calls");
    enum passage passage = has_calls ? PASS_HELD : PASS_FILLER;
    if (scan_kind(list) != SCAN_ARRAY)
        return stricter(passage, stitch_stray(stitcher));
    struct bytes item;
    for (struct scan_cursor walk = scan_array(list); scan_next_item(&walk, &item);) {
        if (has_calls)
            read_call(stitcher, item);
        else
            passage = stricter(passage, read_part(stitcher, key, item));
    }
    return passage;
}

static enum passage read_member(struct stitcher *stitcher, struct bytes key, struct bytes value)
{
    bool is_text = token_span(value).len > 0;
    if (is_text && scan_string_is(key, "content"))
        return read_text(stitcher, PIECE_TEXT, CONTENT, value);
    if (scan_string_is(key, "refusal"))
        return is_text ? read_text(stitcher, PIECE_OTHER, REFUSAL, value) : stitch_stray(stitcher);
    if (string_among(key, "content tool_calls"))
        return read_list(stitcher, key, value);
    if (string_among(key, "audio images executed_tools"))
        return keep_delta(stitcher, OTHERS, key, value, false);
    struct piece *piece = NULL;
    if (scan_string_is(key, "function_call")) {
        piece = piece_for(stitcher, PIECE_CALL, LEGACY_CALL, NO_BYTES);
        if (piece)
            read_function(stitcher, piece, value);
    } else if (string_among(key, "reasoning_content reasoning reasoning_text reasoning_details "
                                 "thinking thinking_blocks")) {
        piece = piece_for(stitcher, PIECE_REASONING, REASONING, NO_BYTES);
        if (piece)
            read_reasoning(stitcher, piece, key, value);
    }
    return piece ? stitch_passage(stitcher, piece, true) : PASS_FILLER;
}

static enum passage read_delta(struct stitcher *stitcher, struct bytes delta)
{
    enum passage passage = PASS_FILLER;
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(delta); scan_next_member(&walk, &key, &value);)
        if (!scan_is_empty(value))
            passage = stricter(passage, read_member(stitcher, key, value));
    return passage;
}

/* A message after deltas should only repeat them. */
static bool goes_beyond_deltas(const struct stitcher *stitcher, struct bytes message)
{
    struct bytes field[2];
    SCAN_INTO(field, message, "content", "tool_calls");
    const struct piece *content = draft_find(stitcher, CONTENT);
    if (content ? text_beyond(content, scan_string_raw(field[0])).len > 0
                : !scan_is_empty(field[0]))
        return true;
    const struct pieces *pieces = &stitcher->draft.pieces;
    struct scan_cursor calls = scan_array(field[1]);
    struct bytes call;
    bool has_more = scan_next_item(&calls, &call);
    for (size_t i = 0; has_more && i < pieces->count; i++)
        if (pieces->items[i]->kind == PIECE_CALL)
            has_more = scan_next_item(&calls, &call);
    return has_more;
}

static enum passage read_choice(struct stitcher *stitcher, struct bytes choice)
{
    enum { DELTA, MESSAGE, FINISH, INDEX, TEXT, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, choice, "delta", "message", "finish_reason", "index", "text");
    /* Only the first choice is written anew, so another would be left unfinished. */
    int64_t index = 0;
    if (scan_int(field[INDEX], &index) && index > 0)
        stitch_stray(stitcher);
    if (!is_given(field[DELTA]) && !is_given(field[MESSAGE]) && !scan_is_empty(field[TEXT]))
        stitch_stray(stitcher);
    bool finishes = text_length(field[FINISH]) > 0;
    enum passage passage = read_delta(stitcher, field[DELTA]);
    stitcher->draft.had_deltas |= passage != PASS_FILLER;
    /* Beside a delta, a message could be ahead of those still to come. */
    struct bytes message = finishes || !is_given(field[DELTA]) ? field[MESSAGE] : NO_BYTES;
    if (!stitcher->draft.had_deltas)
        passage = read_delta(stitcher, message);
    else if (goes_beyond_deltas(stitcher, message))
        stitch_stray(stitcher);
    if (!finishes)
        return passage;
    stitch_store(stitcher, &stitcher->draft.ending, field[FINISH]);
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

enum passage chat_read_draft(struct stitcher *stitcher, const struct frame *frame)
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
    for (struct scan_cursor walk = scan_array(field[CHOICES]); scan_next_item(&walk, &choice);)
        passage = stricter(passage, read_choice(stitcher, choice));
    return passage;
}
