#include "api/json_array.h"

/* Only brackets and quotes are followed here: the dialect checks the item's grammar. */
static bool ends_item(struct array_cutter *cutter, char letter)
{
    if (!quoting_is_outside(&cutter->quoting, letter))
        return false;
    cutter->depth += letter == '{';
    return letter == '}' && --cutter->depth == 0;
}

static bool ends_frame_between_items(struct array_cutter *cutter, char letter)
{
    enum array_place place = cutter->place;
    if (byte_is_blank(letter))
        return false;
    if (letter == '[' && place == ARRAY_BEFORE) {
        cutter->place = ARRAY_OPENED;
    } else if (letter == ',' && place == ARRAY_AFTER_ITEM) {
        cutter->place = ARRAY_AFTER_COMMA;
    } else if (letter == '{' && place != ARRAY_CLOSED) {
        /* Without its comma it may still be an error, which is worth reading to its end. */
        cutter->found = place == ARRAY_AFTER_ITEM ? FRAME_ALIEN : FRAME_DATA;
        cutter->place = ARRAY_AFTER_ITEM;
        cutter->depth = 1;
    } else {
        bool closes = letter == ']' && (place == ARRAY_OPENED || place == ARRAY_AFTER_ITEM);
        cutter->found = closes ? FRAME_CLOSING : FRAME_ALIEN;
        cutter->place = ARRAY_CLOSED;
        return true;
    }
    return false;
}

bool array_cut(struct array_cutter *cutter, struct bytes input, size_t *used)
{
    for (*used = 0; *used < input.len;) {
        char letter = input.data[(*used)++];
        if (cutter->depth > 0 ? ends_item(cutter, letter)
                              : ends_frame_between_items(cutter, letter))
            return true;
    }
    if (cutter->place != ARRAY_CLOSED || input.len == 0)
        return false;
    cutter->found = FRAME_FILLER;
    return true;
}

struct frame array_parse(const struct array_cutter *cutter, struct bytes raw)
{
    struct frame frame = {.kind = cutter->found, .raw = raw};
    const char *item = memchr(raw.data, '{', raw.len);
    if (item)
        frame.data = bytes_skip(raw, (size_t)(item - raw.data));
    return frame;
}
