/* stitch_responses.h: what the reading and the writing of a stitched Responses stream share. A
 * piece is an output item, and its text that of all its parts. */
#pragma once
#include "translate/stitching.h"

enum passage responses_read_draft(struct stitcher *stitcher, const struct frame *frame);

static inline void open_part(struct progress *progress, const struct piece *piece, int64_t index)
{
    progress->in_part = true;
    progress->part_index = index;
    progress->part_text = piece->text.len;
    progress->part_notes = piece->notes.len;
}
