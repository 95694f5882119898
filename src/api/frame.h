/* frame.h: one event as its framing delimits it, before a dialect says what it means. */
#pragma once
#include "base/bytes.h"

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

static inline struct bytes without_byte_order_mark(struct bytes text)
{
    bool marked = text.len >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0;
    return marked ? bytes_skip(text, 3) : text;
}
