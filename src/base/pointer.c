#include "base/pointer.h"

bool pointer_is_valid(struct bytes pointer)
{
    for (size_t i = 0; i < pointer.len; i++)
        if (pointer.data[i] == '~' &&
            (i + 1 == pointer.len || (pointer.data[i + 1] != '0' && pointer.data[i + 1] != '1')))
            return false;
    return pointer.len == 0 || pointer.data[0] == '/';
}

void pointer_take_step(struct bytes *pointer, struct buffer *name)
{
    size_t at = 1;
    for (; at < pointer->len && pointer->data[at] != '/'; at++) {
        char letter = pointer->data[at];
        if (letter == '~' && at + 1 < pointer->len)
            letter = pointer->data[++at] == '1' ? '/' : '~';
        buffer_append_char(name, letter);
    }
    *pointer = bytes_skip(*pointer, at);
}

static struct bytes item_at(struct bytes array, struct bytes name)
{
    int64_t index = 0;
    struct bytes item;
    struct scan_cursor cursor = scan_array(array);
    if (!bytes_to_int(name, &index) || (name.len > 1 && name.data[0] == '0'))
        return NO_BYTES;
    while (scan_next_item(&cursor, &item))
        if (index-- == 0)
            return item;
    return NO_BYTES;
}

struct bytes pointer_find(struct bytes value, struct bytes pointer)
{
    struct buffer name = {0};
    while (pointer.len > 0 && value.len > 0) {
        name.len = 0;
        pointer_take_step(&pointer, &name);
        if (scan_kind(value) == SCAN_ARRAY)
            value = item_at(value, buffer_bytes(&name));
        else
            value = scan_member(value, buffer_text(&name));
    }
    buffer_free(&name);
    return value;
}
