#include "base/utf8.h"

size_t utf8_first_len(struct bytes text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.len == 0)
        return 0;
    unsigned char lead = (unsigned char)text.data[0];
    if (lead < 0x80)
        return 1;
    size_t len = 2U + (lead >= 0xE0) + (lead >= 0xF0);
    if (lead < 0xC2 || lead > 0xF4 || text.len < len)
        return 0;
    uint32_t point = lead & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if (utf8_starts_character(text.data[i]))
            return 0;
        point = point << 6 | ((unsigned char)text.data[i] & 0x3FU);
    }
    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point < smallest[len] || point > 0x10FFFF || surrogate ? 0 : len;
}

bool utf8_is_valid(struct bytes text)
{
    for (size_t at = 0; at < text.len;) {
        size_t len = (unsigned char)text.data[at] < 0x80
                         ? 1
                         : utf8_first_len((struct bytes){text.data + at, text.len - at});
        if (len == 0)
            return false;
        at += len;
    }
    return true;
}

size_t utf8_count(struct bytes text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += utf8_starts_character(text.data[i]);
    return count;
}

struct bytes utf8_take(struct bytes text, size_t count)
{
    if (count >= text.len)
        return text;
    while (count > 0 && !utf8_starts_character(text.data[count]))
        count--;
    return (struct bytes){text.data, count};
}
