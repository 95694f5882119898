/* json_array.h: the framing of a stream that is one JSON array of objects. Each frame is an item
 * with the bracket or comma before it; the closing bracket is a frame of its own. */
#pragma once
#include "api/frame.h"
#include "api/quoting.h"

enum array_place { ARRAY_BEFORE, ARRAY_OPENED, ARRAY_AFTER_ITEM, ARRAY_AFTER_COMMA, ARRAY_CLOSED };

/* Finds where frames end, looking at each byte once. Zero it to start. */
struct array_cutter {
    enum array_place place;
    enum frame_kind found; /* the frame that ended last */
    size_t depth;          /* within the current item; 0 between items */
    struct quoting quoting;
};

/* Whether a frame ends within input; *used is how much of input belongs to the current one. */
bool array_cut(struct array_cutter *cutter, struct bytes input, size_t *used);

/* raw is the frame that array_cut has just ended. */
struct frame array_parse(const struct array_cutter *cutter, struct bytes raw);
