/* What a stitcher does between rounds: whether another can follow, and where that one picks up. */
#include "api/output.h"
#include "translate/stitching.h"

void stitcher_note_doubling(struct stitcher *stitcher)
{
    stitcher->draft.doubled = true;
}

const char *stitcher_obstacle(const struct stitcher *stitcher)
{
    const struct piece *last = last_shown(stitcher);
    if (stitcher->draft.doubled && stitcher->begun)
        return "the client may have had its first words twice, so it cannot be resumed";
    if (stitcher->draft.alien && stitcher->begun && !stitcher->spliced)
        return "it had events that no other stream can be joined to";
    for (size_t i = 0; i < stitcher->shown.count; i++) {
        const struct piece *piece = stitcher->shown.items[i];
        if (piece->kind == PIECE_OTHER && (piece == last || !piece->passed.closed))
            return "it was cut in a hosted tool, a refusal or audio, which cannot be resumed";
    }
    return NULL;
}

/* Appends it as UTF-8, and returns whether half a character was left out at its end. */
static bool gather_prose(const struct stitcher *stitcher, const struct pieces *pieces,
                         struct buffer *text)
{
    struct buffer span = {0};
    for (size_t i = 0; i < pieces->count; i++)
        if (is_prose(stitcher, pieces->items[i]))
            buffer_append(&span, held_bytes(&pieces->items[i]->text));
    struct bytes whole = span_without_half(buffer_bytes(&span));
    bool has_half = whole.len < span.len;
    span_decode(whole, text);
    buffer_free(&span);
    return has_half;
}

static struct seam start_seam(const struct stitcher *stitcher, enum seam_kind kind)
{
    struct seam seam = seam_start(kind, held_bytes(&stitcher->said), stitcher->order.budget);
    seam.anchor = seam_anchor(stitcher_said(stitcher), stitcher->order.budget).len;
    return seam;
}

static bool is_all_repeated(const struct stitcher *stitcher, struct bytes text)
{
    struct seam seam = start_seam(stitcher, SEAM_ASKED);
    bool repeated =
        seam_add(&seam, text, true) == SEAM_FOUND && bytes_trim(seam_rest(&seam)).len == 0;
    seam_free(&seam);
    return repeated;
}

/* Any other ending tells the client that the answer is not all there. */
static bool claims_to_be_whole(struct stitcher *stitcher)
{
    struct buffer answer = {0};
    struct output output;
    stitcher_write_answer(stitcher, &answer);
    struct outputs outputs = outputs_of(stitcher->order.dialect, buffer_bytes(&answer));
    bool whole = outputs_next(&outputs, &output) && output.finished;
    buffer_free(&answer);
    return whole;
}

const char *stitcher_shortfall(struct stitcher *stitcher)
{
    const struct pieces *pieces = &stitcher->draft.pieces;
    struct bytes said = stitcher_said(stitcher);
    bool in_sentence = stitcher->speaking && !seam_looks_finished(said);
    if (bytes_trim(said).len == 0 || !(stitcher->owes_call || in_sentence))
        return NULL;
    for (size_t i = 0; i < pieces->count; i++)
        if (pieces->items[i]->kind == PIECE_CALL || pieces->items[i]->kind == PIECE_OTHER)
            return NULL;
    struct buffer text = {0};
    gather_prose(stitcher, pieces, &text);
    const char *shortfall = NULL;
    /* A model that repeats the last words and stops has said that they were the last. */
    if (stitcher->owes_call && is_all_repeated(stitcher, buffer_bytes(&text)))
        shortfall = "it stopped without the tool call that was cut";
    else if (bytes_trim(buffer_bytes(&text)).len == 0)
        shortfall = "it added nothing to a sentence that was cut";
    buffer_free(&text);
    return shortfall && claims_to_be_whole(stitcher) ? shortfall : NULL;
}

/* Forgets what a shown piece gained in events that the client has not had. */
static void rewind_piece(struct piece *piece)
{
    piece->text.len = piece->passed.text;
    piece->parts.len = piece->passed.parts;
    piece->notes.len = piece->passed.notes;
    if (!piece->passed.closed)
        held_free(&piece->whole);
}

static void note_cut_call(struct stitcher *stitcher)
{
    const struct pieces *pieces = &stitcher->draft.pieces;
    for (size_t i = 0; i < pieces->count && !stitcher->owes_call; i++) {
        const struct piece *piece = pieces->items[i];
        stitcher->owes_call = piece->kind == PIECE_CALL;
        if (stitcher->owes_call)
            stitch_store(stitcher, &stitcher->cut_call,
                         piece->name.len > 0 ? held_bytes(&piece->name)
                                             : scan_member(held_bytes(&piece->opening), "name"));
    }
}

bool stitcher_next_round(struct stitcher *stitcher, bool anew)
{
    for (size_t i = 0; !stitcher->spliced && i < stitcher->shown.count; i++)
        rewind_piece(stitcher->shown.items[i]);
    note_cut_call(stitcher);
    draft_free(stitcher);
    stitcher->spliced = stitcher->begun;
    stitcher->speaking = NULL;
    for (size_t i = 0; i < stitcher->shown.count; i++) {
        struct piece *piece = stitcher->shown.items[i];
        if (is_prose(stitcher, piece) && !piece->passed.closed)
            stitcher->speaking = piece;
    }
    struct buffer text = {0};
    stitcher->said_half = gather_prose(stitcher, &stitcher->shown, &text);
    stitch_store(stitcher, &stitcher->said, buffer_bytes(&text));
    buffer_free(&text);
    if (anew)
        stitcher->said_since = stitcher->said.len;
    stitcher->anew = stitcher->said_since == stitcher->said.len;
    /* A round that answers from the start owes nothing. */
    stitcher->owes_call &= !stitcher->anew;
    seam_free(&stitcher->seam);
    stitcher->seam = start_seam(stitcher, SEAM_ASKED);
    stitcher->at_seam = stitcher->said.len > 0 || stitcher->said_half;
    return !stitcher->failed;
}

struct bytes stitcher_said(const struct stitcher *stitcher)
{
    return bytes_skip(held_bytes(&stitcher->said), stitcher->said_since);
}

struct bytes stitcher_cut_call(const struct stitcher *stitcher)
{
    return stitcher->owes_call ? held_bytes(&stitcher->cut_call) : NO_BYTES;
}
