/* frame.h: one event as its framing delimits it, before a dialect says what it means. */
#pragma once
#include "base/scan.h"

enum frame_kind {
    FRAME_FILLER, /* comments, blanks and fields that carry nothing */
    FRAME_DATA,
    FRAME_CLOSING, /* the bracket that ends a JSON array */
    FRAME_ALIEN,   /* it breaks the framing; data is its text */
};

struct frame {
    enum frame_kind kind;
    struct bytes raw;
    struct bytes name; /* from an `event:` line */
    struct bytes data;
    struct bytes id; /* from an `id:` line; its data is NULL without one */
};

/* What an event of Anthropic's or of Responses is, given its member `type`. Lax servers leave that
 * to its name. */
static inline struct bytes frame_type(const struct frame *frame, struct bytes member)
{
    return member.len > 0 ? scan_string_raw(member) : frame->name;
}

static inline struct bytes without_byte_order_mark(struct bytes text)
{
    bool marked = text.len >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0;
    return marked ? bytes_skip(text, 3) : text;
}
