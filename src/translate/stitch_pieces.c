/* What a stitcher keeps of an answer, within limits.memory. */
#include "base/alloc.h"
#include "translate/marks.h"
#include "translate/stitching.h"

#include <stdlib.h>

/* Far more blocks than any answer has; it bounds the search for one. */
enum { PIECES_MAX = 8192 };

void stitch_append(struct stitcher *stitcher, struct held *held, struct bytes text)
{
    stitcher->size += text.len;
    held->budget = stitcher->order.budget;
    stitcher->failed |= !held_append(held, text);
}

void stitch_store(struct stitcher *stitcher, struct held *held, struct bytes text)
{
    held->len = 0;
    stitch_append(stitcher, held, text);
}

void stitch_list(struct stitcher *stitcher, struct held *list, struct bytes item)
{
    if (list->len > 0 && item.len > 0)
        stitch_append(stitcher, list, BYTES(","));
    stitch_append(stitcher, list, item);
}

void pieces_add(struct pieces *pieces, struct piece *piece)
{
    if ((pieces->count & (pieces->count - 1)) == 0)
        pieces->items = (struct piece **)alloc_resize((void *)pieces->items, 2 * pieces->count + 1,
                                                      sizeof(struct piece *));
    pieces->items[pieces->count++] = piece;
}

void pieces_write(const struct pieces *pieces, const char *key, struct buffer *out)
{
    emit_open(out, key, '[');
    for (size_t i = 0; i < pieces->count; i++)
        emit_raw(out, NULL, held_bytes(&pieces->items[i]->whole));
    emit_close(out, ']');
}

struct piece *piece_new(struct stitcher *stitcher, enum piece_kind kind, struct bytes opening)
{
    struct piece *piece = alloc_zeroed(1, sizeof *piece);
    piece->kind = kind;
    stitch_store(stitcher, &piece->opening, opening);
    return piece;
}

void piece_free(struct piece *piece)
{
    struct held *all[] = {&piece->opening, &piece->id,    &piece->name, &piece->text,
                          &piece->parts,   &piece->notes, &piece->whole};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        held_free(all[i]);
    free(piece);
}

struct piece *draft_find(const struct stitcher *stitcher, int64_t index)
{
    const struct pieces *pieces = &stitcher->draft.pieces;
    for (size_t i = pieces->count; i-- > 0;)
        if (pieces->items[i]->index == index)
            return pieces->items[i];
    return NULL;
}

struct piece *draft_add(struct stitcher *stitcher, enum piece_kind kind, int64_t index,
                        struct bytes opening)
{
    stitcher->failed |= stitcher->draft.pieces.count == PIECES_MAX;
    if (stitcher->failed)
        return NULL;
    struct piece *piece = piece_new(stitcher, kind, opening);
    piece->index = index;
    pieces_add(&stitcher->draft.pieces, piece);
    return piece;
}

void draft_adopt(struct stitcher *stitcher, struct bytes array)
{
    const struct pieces *pieces = &stitcher->draft.pieces;
    struct scan_cursor walk = scan_array(array);
    struct bytes item;
    for (size_t i = 0; i < pieces->count && scan_next_item(&walk, &item); i++)
        stitch_store(stitcher, &pieces->items[i]->whole, item);
}

struct bytes text_beyond(const struct piece *piece, struct bytes span)
{
    struct bytes known = held_bytes(&piece->text);
    return bytes_equal(bytes_take(span, known.len), known) ? bytes_skip(span, known.len) : NO_BYTES;
}

void draft_free(struct stitcher *stitcher)
{
    struct draft *draft = &stitcher->draft;
    for (size_t i = 0; i < draft->pieces.count; i++)
        if (!draft->pieces.items[i]->shown)
            piece_free(draft->pieces.items[i]);
    free((void *)draft->pieces.items);
    held_free(&draft->opening);
    held_free(&draft->ending);
    held_free(&draft->usage);
    held_free(&draft->waiting);
    *draft = (struct draft){0};
}

enum passage stitch_passage(const struct stitcher *stitcher, const struct piece *piece,
                            bool has_content)
{
    if (piece->kind == PIECE_CALL || (piece->kind == PIECE_TEXT && stitcher->order.structured))
        return PASS_HELD;
    return has_content || piece->kind == PIECE_OTHER ? PASS_CONTENT : PASS_WAITS;
}

enum passage stitch_stray(struct stitcher *stitcher)
{
    stitcher->draft.alien = stitcher->draft.stray = true;
    return PASS_CONTENT;
}

void stitch_write_void_seal(struct buffer *out, const char *key)
{
    emit_open(out, key, '"');
    seal_write(&(struct maker){"nobody"}, NO_BYTES, out);
    emit_close(out, '"');
}
