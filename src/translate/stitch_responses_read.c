/* Reads a round of a Responses stream into a stitcher's draft. */
#include "api/fields.h"
#include "translate/stitch_responses.h"

/* An unknown item may be for the client to run, so it is held like a call. */
static enum piece_kind kind_of(struct bytes item)
{
    struct bytes type = scan_member(item, "type");
    if (type.len == 0 || scan_string_is(type, "message"))
        return PIECE_TEXT;
    if (scan_string_is(type, "reasoning"))
        return PIECE_REASONING;
    return string_among(type, "web_search_call file_search_call code_interpreter_call "
                              "image_generation_call mcp_call mcp_list_tools compaction")
               ? PIECE_OTHER
               : PIECE_CALL;
}

static struct piece *add_item(struct stitcher *stitcher, int64_t index, struct bytes item)
{
    struct piece *piece = draft_add(stitcher, kind_of(item), index, item);
    if (piece)
        stitch_store(stitcher, &piece->id, scan_member(item, "id"));
    return piece;
}

static struct bytes arguments_of(struct bytes object)
{
    struct bytes field[2];
    SCAN_INTO(field, object, "arguments", "input");
    return field[!is_given(field[0])];
}

static void finish_call(struct stitcher *stitcher, struct piece *piece, struct bytes item)
{
    if (piece->text.len == 0 || !scan_is_empty(arguments_of(item)))
        return;
    /* The arguments that came before it stand. */
    stitch_store(stitcher, &piece->opening, item);
    held_free(&piece->whole);
}

static void finish_text(struct stitcher *stitcher, struct piece *piece, struct bytes content)
{
    if (!scan_is_empty(content) && scan_kind(content) != SCAN_ARRAY)
        stitch_stray(stitcher);
    bool had_text = piece->text.len > 0;
    struct buffer span = {0};
    struct bytes part;
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &part);) {
        buffer_append(&span, scan_string_raw(scan_member(part, "text")));
        if (scan_kind(part) != SCAN_OBJECT)
            stitch_stray(stitcher);
        if (!had_text && scan_member(part, "refusal").len > 0)
            piece->kind = PIECE_OTHER;
    }
    stitch_append(stitcher, &piece->text, text_beyond(piece, buffer_bytes(&span)));
    buffer_free(&span);
}

/* Some servers give text, or its end, only when the item is done. */
static void finish_item(struct stitcher *stitcher, struct piece *piece, struct bytes item)
{
    stitch_store(stitcher, &piece->whole, item);
    piece->now.closed = true;
    if (piece->kind == PIECE_CALL)
        finish_call(stitcher, piece, item);
    else if (piece->kind == PIECE_TEXT)
        finish_text(stitcher, piece, scan_member(item, "content"));
}

/* Whether the client would miss it: a call to answer, or a message that says something. */
static bool is_needed(struct bytes item)
{
    if (kind_of(item) != PIECE_TEXT)
        return is_given(scan_member(item, "call_id"));
    struct bytes content = scan_member(item, "content");
    struct bytes part;
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &part);)
        if (!scan_is_empty(scan_member(part, "text")) ||
            !scan_is_empty(scan_member(part, "refusal")))
            return true;
    return scan_kind(content) != SCAN_ARRAY && !scan_is_empty(content);
}

/* Whether it is the piece's item, and the piece has not had all of it. */
static bool completes(struct bytes item, const struct piece *piece)
{
    struct bytes call_id = scan_member(item, "call_id");
    bool is_same = bytes_equal(scan_member(item, "id"), held_bytes(&piece->id)) ||
                   (text_length(call_id) > 0 &&
                    bytes_equal(call_id, scan_member(held_bytes(&piece->opening), "call_id")));
    bool is_blank = piece->text.len == 0 && scan_is_empty(arguments_of(held_bytes(&piece->whole)));
    return is_same && (!piece->now.closed || (is_blank && is_needed(item)));
}

/* Its output may be all that there is, may alone have the items of one kind, or may lack items that
 * have come. So an item is paired with the next piece of its kind. */
static void read_ending(struct stitcher *stitcher, struct bytes event, struct bytes response)
{
    const struct pieces *pieces = &stitcher->draft.pieces;
    stitch_store(stitcher, &stitcher->draft.ending, event);
    size_t streamed = pieces->count;
    size_t next[PIECE_OTHER + 1] = {0};
    bool paired[PIECE_OTHER + 1] = {0};
    struct scan_cursor walk = scan_array(scan_member(response, "output"));
    struct bytes item;
    for (int64_t index = 0; scan_next_item(&walk, &item); index++) {
        enum piece_kind kind = kind_of(item);
        while (next[kind] < streamed &&
               kind_of(held_bytes(&pieces->items[next[kind]]->opening)) != kind)
            next[kind]++;
        struct piece *piece = NULL;
        if (next[kind] < streamed) {
            piece = pieces->items[next[kind]++];
            paired[kind] = true;
        } else if (streamed == 0 || (!paired[kind] && is_needed(item))) {
            piece = add_item(stitcher, index, item);
        } else if (is_needed(item)) {
            stitch_stray(stitcher); /* it may be one that has come, which must not run twice */
        }
        if (piece && completes(item, piece))
            finish_item(stitcher, piece, item);
    }
}

enum { TYPE, SEQUENCE, INDEX, DELTA, ITEM, PART, RESPONSE, NOTE, IN_CONTENT, IN_SUMMARY, FIELDS };

/* Returns whether it has content. */
static bool read_inside_item(struct stitcher *stitcher, struct piece *piece, struct bytes type,
                             const struct bytes *field)
{
    bool is_delta = bytes_ends_with(type, ".delta");
    if (bytes_starts_with(type, "response.refusal.") ||
        scan_string_is(scan_member(field[PART], "type"), "refusal"))
        piece->kind = PIECE_OTHER;
    if (bytes_ends_with(type, "_part.added") || (is_delta && !piece->now.in_part)) {
        int64_t index = 0;
        piece->now.in_summary = field[IN_SUMMARY].len > 0;
        scan_int(field[piece->now.in_summary ? IN_SUMMARY : IN_CONTENT], &index);
        open_part(&piece->now, piece, index < 0 || index > INT32_MAX ? 0 : index);
    }
    if (is_delta) {
        /* The output of a hosted shell comes as objects, and again when its item is done. */
        bool is_text =
            piece->kind == PIECE_TEXT || bytes_starts_with(type, "response.function_call");
        if (is_text && scan_kind(field[DELTA]) != SCAN_STRING && !scan_is_empty(field[DELTA]))
            stitch_stray(stitcher);
        stitch_append(stitcher, &piece->text, scan_string_raw(field[DELTA]));
    } else if (bytes_ends_with(type, "_part.done")) {
        stitch_list(stitcher, &piece->parts, field[PART]);
        piece->now.in_part = false;
    } else if (field[NOTE].len > 0) {
        stitch_list(stitcher, &piece->notes, field[NOTE]);
    }
    return (is_delta && !scan_is_empty(field[DELTA])) || field[NOTE].len > 0;
}

/* LiteLLM goes on from reasoning to a message that it never announces, under the same index. */
static struct piece *message_after(struct stitcher *stitcher, const struct piece *reasoning,
                                   int64_t index, struct bytes id)
{
    if (!reasoning->now.closed)
        return NULL;
    struct buffer item = {0};
    buffer_append_text(&item, "{\"type\":\"message\",\"role\":\"assistant\"");
    emit_raw(&item, "id", id);
    emit_close(&item, '}');
    struct piece *piece = add_item(stitcher, index, buffer_bytes(&item));
    buffer_free(&item);
    return piece;
}

enum passage responses_read_draft(struct stitcher *stitcher, const struct frame *frame)
{
    struct draft *draft = &stitcher->draft;
    struct bytes field[FIELDS];
    SCAN_INTO(field, frame->data, "type", "sequence_number", "output_index", "delta", "item",
              "part", "response", "annotation", "content_index", "summary_index");
    struct bytes type = frame_type(frame, field[TYPE]);
    int64_t number = 0;
    bool numbered = bytes_to_int(field[SEQUENCE], &number) && number <= INT32_MAX;
    draft->next_sequence = numbered ? number + 1 : draft->next_sequence + 1;
    if (bytes_is(type, "response.completed") || bytes_is(type, "response.incomplete")) {
        read_ending(stitcher, frame->data, field[RESPONSE]);
        return PASS_HELD;
    }
    if (field[RESPONSE].len > 0 && draft->opening.len == 0)
        stitch_store(stitcher, &draft->opening, field[RESPONSE]);
    bool is_item = bytes_starts_with(type, "response.output_item.");
    bool has_arguments = bytes_is(type, "response.function_call_arguments.done");
    if (!is_item && !has_arguments && field[INDEX].len == 0 && field[DELTA].len == 0)
        return PASS_FILLER;

    const struct pieces *pieces = &draft->pieces;
    bool added = bytes_is(type, "response.output_item.added");
    int64_t index = 0;
    bool has_index = bytes_to_int(field[INDEX], &index) && index <= INT32_MAX;
    if (!has_index)
        index = (int64_t)pieces->count - !added;
    struct piece *piece = added ? NULL : draft_find(stitcher, index);
    if (!piece && is_item)
        piece = add_item(stitcher, index, field[ITEM]);
    if (piece && piece->kind == PIECE_REASONING &&
        (bytes_is(type, "response.output_text.delta") ||
         scan_string_is(scan_member(field[ITEM], "type"), "message")))
        piece = message_after(stitcher, piece, has_index ? index : index + 1,
                              is_item ? scan_member(field[ITEM], "id")
                                      : scan_member(frame->data, "item_id"));
    if (!piece)
        return stitch_stray(stitcher);
    if (is_item && !added)
        finish_item(stitcher, piece, field[ITEM]);
    if (piece->kind == PIECE_CALL && !is_item && bytes_ends_with(type, ".done"))
        stitch_append(stitcher, &piece->text,
                      text_beyond(piece, scan_string_raw(arguments_of(frame->data))));
    bool has_content = !is_item && read_inside_item(stitcher, piece, type, field);
    return stitch_passage(stitcher, piece, has_content);
}
