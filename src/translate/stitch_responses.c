/* Writes the pieces of a stitched Responses stream. */
#include "translate/stitch_responses.h"

#include "api/fields.h"
#include "api/replay.h"
#include "api/sse.h"
#include "api/total_usage.h"
#include "translate/items.h"
#include "translate/marks.h"

static void write_part(const struct piece *piece, const struct progress *progress,
                       struct bytes span, const char *key, struct buffer *out)
{
    emit_open(out, key, '{');
    emit_text(out, "type",
              piece->kind != PIECE_REASONING ? "output_text"
              : progress->in_summary         ? "summary_text"
                                             : "reasoning_text");
    emit_span(out, "text", span);
    if (piece->kind != PIECE_REASONING) {
        struct bytes notes = bytes_skip(held_bytes(&piece->notes), progress->part_notes);
        emit_open(out, "annotations", '[');
        buffer_append(out, bytes_skip(notes, bytes_starts_with(notes, ",")));
        buffer_append_text(out, "],\"logprobs\":[]");
    }
    emit_close(out, '}');
}

static struct bytes text_of_part(const struct piece *piece, const struct progress *progress)
{
    return bytes_skip(held_bytes(&piece->text), progress->part_text);
}

/* For an item that its upstream did not finish. */
static void write_unfinished(const struct piece *piece, const struct progress *progress,
                             struct buffer *out)
{
    bool reasoning = piece->kind == PIECE_REASONING;
    emit_open(out, NULL, '{');
    copy_members(out, held_bytes(&piece->opening),
                 NAMES("content", "summary", "status", "encrypted_content"));
    if (reasoning)
        stitch_write_void_seal(out, "encrypted_content");
    else
        emit_text(out, "status", "completed");
    bool in_summary = reasoning && (progress->in_summary || piece->text.len == 0);
    if (reasoning && !in_summary)
        emit_raw(out, "summary", BYTES("[]"));
    emit_open(out, in_summary ? "summary" : "content", '[');
    buffer_append(out, held_bytes(&piece->parts));
    if (progress->in_part)
        write_part(piece, progress, text_of_part(piece, progress), NULL, out);
    emit_close(out, ']');
    emit_close(out, '}');
}

static void write_whole(const struct piece *piece, struct buffer *out)
{
    if (piece->kind == PIECE_TEXT || piece->kind == PIECE_REASONING) {
        write_unfinished(piece, &piece->now, out);
        return;
    }
    struct bytes item = held_bytes(&piece->opening);
    const char *key = scan_member(item, "input").len > 0 ? "input" : "arguments";
    emit_open(out, NULL, '{');
    copy_members(out, item, NAMES(piece->text.len > 0 ? key : ""));
    if (piece->text.len > 0)
        emit_span(out, key, held_bytes(&piece->text));
    emit_close(out, '}');
}

static struct bytes last_response(const struct stitcher *stitcher)
{
    return scan_member(held_bytes(&stitcher->draft.ending), "response");
}

static void write_answer(const struct stitcher *stitcher, struct buffer *out)
{
    struct bytes field[2];
    SCAN_INTO(field, last_response(stitcher), "status", "incomplete_details");
    emit_open(out, NULL, '{');
    emit_raw(out, "status", field[0]);
    emit_raw(out, "incomplete_details", field[1]);
    pieces_write(&stitcher->draft.pieces, "output", out);
    emit_close(out, '}');
}

static void adopt(struct stitcher *stitcher, struct bytes answer)
{
    draft_adopt(stitcher, scan_member(answer, "output"));
}

static size_t begin_event(struct stitcher *stitcher, const char *type)
{
    size_t begun = sse_begin_object(stitcher->out, type);
    emit_int(stitcher->out, "sequence_number", stitcher->next_sequence++);
    return begun;
}

static void begin(struct stitcher *stitcher)
{
    for (const char *const *type = NAMES("response.created", "response.in_progress"); *type;
         type++) {
        size_t begun = begin_event(stitcher, *type);
        emit_raw(stitcher->out, "response", held_bytes(&stitcher->opening));
        sse_end_object(stitcher->out, begun);
    }
}

static void write_item_event(struct stitcher *stitcher, const char *type, const struct piece *piece,
                             const struct held *item)
{
    size_t begun = begin_event(stitcher, type);
    emit_int(stitcher->out, "output_index", piece->place);
    emit_raw(stitcher->out, "item", held_bytes(item));
    sse_end_object(stitcher->out, begun);
}

static size_t begin_in_part(struct stitcher *stitcher, const char *type, const struct piece *piece)
{
    size_t begun = begin_event(stitcher, type);
    emit_raw(stitcher->out, "item_id", held_bytes(&piece->id));
    emit_int(stitcher->out, "output_index", piece->place);
    emit_int(stitcher->out, piece->passed.in_summary ? "summary_index" : "content_index",
             piece->passed.part_index);
    return begun;
}

static void replace_member(struct stitcher *stitcher, struct held *object, const char *key,
                           struct bytes value)
{
    struct buffer json = {0};
    emit_open(&json, NULL, '{');
    copy_members(&json, held_bytes(object), NAMES(key));
    emit_raw(&json, key, value);
    emit_close(&json, '}');
    stitch_store(stitcher, object, buffer_bytes(&json));
    buffer_free(&json);
}

/* Two rounds that were translated, or a server that counts from 0, give the same ids. */
static void identify(struct stitcher *stitcher, struct piece *piece, struct held *item)
{
    stitch_store(stitcher, &piece->id, scan_member(held_bytes(item), "id"));
    bool taken = false;
    for (size_t i = 0; piece->id.len > 0 && stitcher->shown.items[i] != piece; i++)
        taken |= bytes_equal(held_bytes(&stitcher->shown.items[i]->id), held_bytes(&piece->id));
    if (!taken)
        return;
    static const char *const prefixes[] = {[PIECE_TEXT] = "msg",
                                           [PIECE_REASONING] = "rs",
                                           [PIECE_CALL] = "fc",
                                           [PIECE_OTHER] = "item"};
    struct buffer id = {0};
    emit_text(&id, NULL,
              make_up_id(prefixes[piece->kind], stitcher->order.seed, (uint64_t)piece->place).text);
    stitch_store(stitcher, &piece->id, buffer_bytes(&id));
    replace_member(stitcher, item, "id", buffer_bytes(&id));
    buffer_free(&id);
}

static void open_text(struct stitcher *stitcher, struct piece *piece)
{
    identify(stitcher, piece, &piece->opening);
    replace_member(stitcher, &piece->opening, "content", BYTES("[]"));
    write_item_event(stitcher, "response.output_item.added", piece, &piece->opening);
    piece->passed.part_index = -1;
}

static void add_text(struct stitcher *stitcher, struct piece *piece, struct bytes span)
{
    struct buffer *out = stitcher->out;
    if (!piece->passed.in_part) {
        open_part(&piece->passed, piece, piece->passed.part_index + 1);
        size_t begun = begin_in_part(stitcher, "response.content_part.added", piece);
        write_part(piece, &piece->passed, NO_BYTES, "part", out);
        sse_end_object(out, begun);
    }
    size_t begun = begin_in_part(stitcher, "response.output_text.delta", piece);
    emit_span(out, "delta", span);
    emit_raw(out, "logprobs", BYTES("[]"));
    sse_end_object(out, begun);
}

static void close_part(struct stitcher *stitcher, const struct piece *piece)
{
    struct buffer *out = stitcher->out;
    bool in_summary = piece->passed.in_summary;
    struct bytes span = text_of_part(piece, &piece->passed);
    size_t begun = begin_in_part(stitcher,
                                 piece->kind == PIECE_TEXT ? "response.output_text.done"
                                 : in_summary              ? "response.reasoning_summary_text.done"
                                                           : "response.reasoning_text.done",
                                 piece);
    emit_span(out, "text", span);
    if (piece->kind == PIECE_TEXT)
        emit_raw(out, "logprobs", BYTES("[]"));
    sse_end_object(out, begun);

    begun = begin_in_part(
        stitcher,
        in_summary ? "response.reasoning_summary_part.done" : "response.content_part.done", piece);
    write_part(piece, &piece->passed, span, "part", out);
    sse_end_object(out, begun);
}

static void close_item(struct stitcher *stitcher, struct piece *piece)
{
    if (piece->passed.in_part && piece->kind != PIECE_OTHER)
        close_part(stitcher, piece);
    if (piece->whole.len == 0) {
        struct buffer item = {0};
        write_unfinished(piece, &piece->passed, &item);
        stitch_store(stitcher, &piece->whole, buffer_bytes(&item));
        buffer_free(&item);
    }
    write_item_event(stitcher, "response.output_item.done", piece, &piece->whole);
}

static void replay(struct stitcher *stitcher, struct piece *piece, bool displaced)
{
    identify(stitcher, piece, &piece->whole);
    /* OpenAI takes reasoning back only in front of the very item that it led to. */
    if (displaced &&
        !is_seal(scan_string_raw(scan_member(held_bytes(&piece->whole), "encrypted_content")))) {
        struct buffer seal = {0};
        stitch_write_void_seal(&seal, NULL);
        replace_member(stitcher, &piece->whole, "encrypted_content", buffer_bytes(&seal));
        buffer_free(&seal);
    }
    responses_replay_item(held_bytes(&piece->whole), piece->place, &stitcher->next_sequence,
                          stitcher->out);
}

/* The client may refer to any of it in its next request. */
static void remember(const struct stitcher *stitcher)
{
    const struct stitch_order *order = &stitcher->order;
    for (size_t i = 0; i < stitcher->shown.count; i++)
        items_disown(order->store, order->client, held_bytes(&stitcher->shown.items[i]->whole));
    items_note_successor(order->store, order->client,
                         scan_member(held_bytes(&stitcher->opening), "id"),
                         scan_member(last_response(stitcher), "id"));
}

static void end(struct stitcher *stitcher, const struct stitched_ending *ending)
{
    struct buffer *out = stitcher->out;
    struct bytes response = last_response(stitcher);
    struct bytes first = held_bytes(&stitcher->opening);
    struct bytes usage = scan_member(response, "usage");
    bool incomplete = scan_string_is(scan_member(response, "status"), "incomplete");
    size_t begun = begin_event(stitcher, incomplete ? "response.incomplete" : "response.completed");
    emit_open(out, "response", '{');
    emit_raw(out, "id", scan_member(first.len > 0 ? first : response, "id"));
    emit_raw(out, "created_at", scan_member(first.len > 0 ? first : response, "created_at"));
    copy_members(out, response, NAMES("id", "created_at", "output", "output_text", "usage"));
    pieces_write(&stitcher->shown, "output", out);
    if (scan_kind(usage) == SCAN_OBJECT) {
        emit_key(out, "usage");
        usage_write_total(DIALECT_RESPONSES, usage, &ending->earlier, out);
    }
    emit_close(out, '}');
    emit_raw(out, "_breakwater", ending->note);
    sse_end_object(out, begun);
    remember(stitcher);
}

const struct stitch_rules responses_stitching = {.read = responses_read_draft,
                                                 .write_whole = write_whole,
                                                 .write_answer = write_answer,
                                                 .adopt = adopt,
                                                 .begin = begin,
                                                 .open_text = open_text,
                                                 .add_text = add_text,
                                                 .close = close_item,
                                                 .replay = replay,
                                                 .end = end};
