/* stitch_chat.h: what the reading and the writing of a stitched chat stream share. It has no
 * blocks, so each member of the message is one piece, and each tool call another. A piece's whole
 * is the delta that would say all of it; OTHERS and THOUGHTS keep their deltas as parts instead. */
#pragma once
#include "translate/stitching.h"

/* Tool calls have the indexes from 0. */
enum { CONTENT = -1, REASONING = -2, REFUSAL = -3, LEGACY_CALL = -4, OTHERS = -5, THOUGHTS = -6 };

enum passage chat_read_draft(struct stitcher *stitcher, const struct frame *frame);
