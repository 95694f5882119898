/* What a stitcher lets through, holds and writes anew, whatever the dialect. */
#include "api/sse.h"
#include "base/alloc.h"
#include "translate/stitching.h"

#include <stdlib.h>

static const struct stitch_rules *const all_rules[DIALECT_COUNT] = {
    [DIALECT_CHAT] = &chat_stitching,
    [DIALECT_RESPONSES] = &responses_stitching,
    [DIALECT_MESSAGES] = &messages_stitching,
};

bool stitcher_knows(enum dialect dialect)
{
    return all_rules[dialect] != NULL;
}

struct stitcher *stitcher_new(const struct stitch_order *order)
{
    struct stitcher *stitcher = alloc_zeroed(1, sizeof *stitcher);
    stitcher->order = *order;
    stitcher->rules = all_rules[order->dialect];
    return stitcher;
}

void stitcher_free(struct stitcher *stitcher)
{
    if (!stitcher)
        return;
    draft_free(stitcher);
    for (size_t i = 0; i < stitcher->shown.count; i++)
        piece_free(stitcher->shown.items[i]);
    free((void *)stitcher->shown.items);
    held_free(&stitcher->opening);
    held_free(&stitcher->said);
    held_free(&stitcher->cut_call);
    seam_free(&stitcher->seam);
    free(stitcher);
}

static void show(struct stitcher *stitcher, struct piece *piece)
{
    const struct piece *last = last_shown(stitcher);
    piece->shown = true;
    piece->place = last ? last->place + 1 : 0;
    pieces_add(&stitcher->shown, piece);
}

static void begin(struct stitcher *stitcher)
{
    stitcher->begun = true;
    stitch_store(stitcher, &stitcher->opening, held_bytes(&stitcher->draft.opening));
}

static void complete(struct stitcher *stitcher, struct piece *piece)
{
    if (piece->whole.len > 0)
        return;
    struct buffer json = {0};
    stitcher->rules->write_whole(piece, &json);
    stitch_store(stitcher, &piece->whole, buffer_bytes(&json));
    buffer_free(&json);
}

/* The opening round: the client now has all that the draft has. */
static void pass_verbatim(struct stitcher *stitcher, struct bytes event)
{
    struct draft *draft = &stitcher->draft;
    buffer_append(stitcher->out, held_bytes(&draft->waiting));
    buffer_append(stitcher->out, event);
    held_free(&draft->waiting);
    if (!stitcher->begun || stitcher->opening.len == 0)
        begin(stitcher);
    stitcher->next_sequence = draft->next_sequence;
    for (size_t i = draft->settled; i < draft->pieces.count; i++) {
        struct piece *piece = draft->pieces.items[i];
        if (!piece->shown) {
            show(stitcher, piece);
            piece->place = piece->index;
        }
        piece->passed = piece->now;
        piece->passed.text = piece->text.len;
        piece->passed.parts = piece->parts.len;
        piece->passed.notes = piece->notes.len;
        draft->settled += i == draft->settled && piece->now.closed;
    }
}

static void close_shown(struct stitcher *stitcher)
{
    for (size_t i = 0; i < stitcher->shown.count; i++) {
        struct piece *piece = stitcher->shown.items[i];
        if (!piece->passed.closed && stitcher->rules->close)
            stitcher->rules->close(stitcher, piece);
        piece->passed.closed = true;
    }
    stitcher->speaking = NULL;
}

static void replay(struct stitcher *stitcher, struct piece *piece, bool displaced)
{
    complete(stitcher, piece);
    show(stitcher, piece);
    stitcher->rules->replay(stitcher, piece, displaced);
    piece->passed.closed = true;
}

/* Before something new opens for the draft's piece at that position. Reasoning has waited until
 * now, since it is of use only ahead of what it led to, and must not break up a sentence. */
static void make_way(struct stitcher *stitcher, size_t position)
{
    struct piece **pieces = stitcher->draft.pieces.items;
    close_shown(stitcher);
    for (size_t i = 0; i < position; i++)
        if (pieces[i]->kind == PIECE_REASONING && !pieces[i]->shown)
            replay(stitcher, pieces[i], pieces[i + 1]->kind == PIECE_TEXT && i + 1 < position);
}

/* Gives the client prose from the draft's piece at that position. */
static void speak(struct stitcher *stitcher, size_t position, struct bytes span)
{
    struct piece *source = stitcher->draft.pieces.items[position];
    if (span.len == 0)
        return;
    if (!stitcher->speaking) {
        make_way(stitcher, position);
        stitcher->speaking = piece_new(stitcher, PIECE_TEXT, held_bytes(&source->opening));
        show(stitcher, stitcher->speaking);
        if (stitcher->rules->open_text)
            stitcher->rules->open_text(stitcher, stitcher->speaking);
    }
    stitcher->rules->add_text(stitcher, stitcher->speaking, span);
    stitch_append(stitcher, &stitcher->speaking->text, span);
}

/* A new answer that does not repeat the earlier one must not run on from its last word. */
static bool needs_paragraph(const struct stitcher *stitcher)
{
    const struct seam *seam = &stitcher->seam;
    return stitcher->anew && stitcher->speaking && seam->trimmed == 0 && seam->lead == 0 &&
           seam->blanks.len == 0 && seam->pending.len > 0;
}

/* The client has the first half of its first character, if that is written as a pair. */
static void write_after_half(struct bytes text, struct buffer *span)
{
    enum { PAIR_BYTES = 4 };
    const unsigned char *first = (const unsigned char *)text.data;
    bool is_pair = text.len >= PAIR_BYTES && first[0] >= 0xF0;
    if (is_pair)
        buffer_printf(span, "\\u%04x", 0xDC00U | (first[2] & 0x0FU) << 6 | (first[3] & 0x3FU));
    emit_escaped(span, bytes_skip(text, is_pair ? PAIR_BYTES : 0));
}

static void feed_seam(struct stitcher *stitcher, size_t position, struct bytes span, bool last)
{
    struct buffer text = {0};
    span_decode(span, &text);
    enum seam_step step = seam_add(&stitcher->seam, buffer_bytes(&text), last);
    stitcher->failed |= step == SEAM_NO_MEMORY;
    struct bytes rest = seam_rest(&stitcher->seam);
    if (step == SEAM_FOUND && (rest.len > 0 || last || !stitcher->said_half)) {
        text.len = 0;
        buffer_append_text(&text, needs_paragraph(stitcher) ? "\\n\\n" : "");
        if (stitcher->said_half)
            write_after_half(rest, &text);
        else
            emit_escaped(&text, rest);
        speak(stitcher, position, buffer_bytes(&text));
        stitcher->trimmed += stitcher->seam.trimmed;
        stitcher->at_seam = false;
        seam_free(&stitcher->seam);
    }
    buffer_free(&text);
}

static bool is_followed_by(const struct draft *draft, size_t position, enum piece_kind kind)
{
    return position + 1 < draft->pieces.count && draft->pieces.items[position + 1]->kind == kind;
}

/* Passes on what is new in the prose at that position. last: no more of it will come. */
static void pass_prose(struct stitcher *stitcher, size_t position, bool last)
{
    struct piece *piece = stitcher->draft.pieces.items[position];
    struct bytes fresh = bytes_skip(held_bytes(&piece->text), piece->passed.text);
    if (stitcher->at_seam && !last)
        fresh = span_without_half(fresh);
    piece->passed.text += fresh.len;
    if (stitcher->at_seam)
        feed_seam(stitcher, position, fresh, last);
    else
        speak(stitcher, position, fresh);
}

/* A later round, before its end: prose flows, and anything else once it is closed. */
static void pass_spliced(struct stitcher *stitcher)
{
    struct draft *draft = &stitcher->draft;
    for (size_t i = draft->settled; i < draft->pieces.count; i++) {
        struct piece *piece = draft->pieces.items[i];
        if (is_prose(stitcher, piece))
            pass_prose(stitcher, i, piece->now.closed && is_followed_by(draft, i, PIECE_OTHER));
        if (piece->kind == PIECE_OTHER && !piece->now.closed)
            return;
        if (piece->kind == PIECE_OTHER && !piece->shown) {
            make_way(stitcher, i);
            replay(stitcher, piece, false);
        }
        draft->settled += i == draft->settled && piece->now.closed && i + 1 < draft->pieces.count;
    }
}

static void add_event(struct stitcher *stitcher, struct bytes raw)
{
    struct draft *draft = &stitcher->draft;
    struct held joined = {.budget = stitcher->order.budget};
    struct frame frame;
    stitcher->failed |= !sse_parse(raw, &joined, &frame);
    enum passage passage = frame.kind == FRAME_DATA && !stitcher->failed
                               ? stitcher->rules->read(stitcher, &frame)
                               : PASS_FILLER;
    held_free(&joined);
    draft->holding |= passage == PASS_HELD;
    bool in_turn = passage == PASS_FILLER && stitcher->begun && draft->waiting.len == 0;
    if (stitcher->failed)
        return;
    if (stitcher->spliced) {
        if (passage == PASS_CONTENT && !draft->holding)
            pass_spliced(stitcher);
    } else if (!draft->holding && (passage == PASS_CONTENT || in_turn)) {
        pass_verbatim(stitcher, raw);
    } else {
        stitch_append(stitcher, &draft->waiting, raw);
    }
}

bool stitcher_add(struct stitcher *stitcher, struct bytes events, struct buffer *out)
{
    stitcher->out = out;
    while (events.len > 0 && !stitcher->failed) {
        struct sse_cutter cutter = {0};
        size_t used = 0;
        if (!sse_cut(&cutter, events, &used) || used == 0)
            used = events.len;
        add_event(stitcher, bytes_take(events, used));
        events = bytes_skip(events, used);
    }
    return !stitcher->failed;
}

void stitcher_hold_all(struct stitcher *stitcher)
{
    stitcher->draft.holding |= !stitcher->begun;
}

bool stitcher_has_begun(const struct stitcher *stitcher)
{
    return stitcher->begun;
}

size_t stitcher_size(const struct stitcher *stitcher)
{
    return stitcher->size;
}

int64_t stitcher_next_sequence(const struct stitcher *stitcher)
{
    return stitcher->next_sequence;
}

static void complete_draft(struct stitcher *stitcher)
{
    for (size_t i = 0; i < stitcher->draft.pieces.count; i++)
        complete(stitcher, stitcher->draft.pieces.items[i]);
}

bool stitcher_write_answer(struct stitcher *stitcher, struct buffer *out)
{
    complete_draft(stitcher);
    stitcher->rules->write_answer(stitcher, out);
    return !stitcher->failed;
}

void stitcher_release(struct stitcher *stitcher, struct held *out)
{
    *out = held_move(&stitcher->draft.waiting);
    stitcher->next_sequence = stitcher->draft.next_sequence;
}

bool stitcher_has_answer(const struct stitcher *stitcher)
{
    return !stitcher->draft.stray;
}

bool stitcher_can_conclude(const struct stitcher *stitcher)
{
    return !stitcher->draft.stray && !stitcher->draft.alien_held;
}

/* The opening round's own prose, of which the client may lack the end. */
static void finish_shown_prose(struct stitcher *stitcher, struct piece *piece)
{
    struct bytes rest = bytes_skip(held_bytes(&piece->text), piece->passed.text);
    if (rest.len > 0 && !piece->passed.closed)
        stitcher->rules->add_text(stitcher, piece, rest);
}

bool stitcher_conclude(struct stitcher *stitcher, const struct stitched_ending *ending,
                       struct buffer *out)
{
    struct draft *draft = &stitcher->draft;
    stitcher->out = out;
    complete_draft(stitcher);
    if (ending->mended.len > 0)
        stitcher->rules->adopt(stitcher, ending->mended);
    if (!stitcher->begun) {
        begin(stitcher);
        stitcher->rules->begin(stitcher);
    }
    for (size_t i = 0; i < draft->pieces.count && !stitcher->failed; i++) {
        struct piece *piece = draft->pieces.items[i];
        if (is_prose(stitcher, piece) && piece->shown) {
            finish_shown_prose(stitcher, piece);
        } else if (is_prose(stitcher, piece) && stitcher->spliced) {
            pass_prose(stitcher, i, !is_followed_by(draft, i, PIECE_TEXT));
        } else if (!piece->shown && piece->kind != PIECE_REASONING) {
            make_way(stitcher, i);
            replay(stitcher, piece, false);
        }
    }
    close_shown(stitcher);
    if (!stitcher->failed)
        stitcher->rules->end(stitcher, ending);
    return !stitcher->failed;
}

void stitcher_expect_prefilled(struct stitcher *stitcher)
{
    stitcher->seam.kind = SEAM_PREFILLED;
}

size_t stitcher_trimmed(const struct stitcher *stitcher)
{
    return stitcher->trimmed;
}
