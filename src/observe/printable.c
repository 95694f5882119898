#include "observe/printable.h"

#include <openssl/asn1.h>

static bool is_printable(unsigned long point)
{
    bool control = point < 0x20 || (point >= 0x7F && point <= 0x9F);
    bool layout = (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
    bool unicode = point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF);
    return unicode && !control && !layout;
}

void printable_append(struct buffer *out, struct bytes text)
{
    while (text.len > 0) {
        unsigned long point = 0;
        int read =
            UTF8_getc((const unsigned char *)text.data, (int)bytes_take(text, 4).len, &point);
        size_t len = read > 0 ? (size_t)read : 1;
        bool keep = read > 0 && is_printable(point);
        buffer_append(out, keep ? bytes_take(text, len) : BYTES("\xEF\xBF\xBD"));
        text = bytes_skip(text, len);
    }
}
