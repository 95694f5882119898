#include "base/url.h"

#include <ctype.h>
#include <stdlib.h>

void url_encode(struct buffer *out, struct bytes text, const char *keep)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char letter = (unsigned char)text.data[i];
        if (isalnum(letter) || (letter && (strchr("-._~", letter) || strchr(keep, letter))))
            buffer_append_char(out, (char)letter);
        else
            buffer_printf(out, "%%%02X", letter);
    }
}

void url_decode(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        char letter = text.data[i];
        if (letter == '%' && i + 2 < text.len && isxdigit((unsigned char)text.data[i + 1]) &&
            isxdigit((unsigned char)text.data[i + 2])) {
            letter = (char)strtol((char[]){text.data[i + 1], text.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buffer_append_char(out, letter);
    }
}

bool url_query_find(struct bytes query, struct bytes name, struct bytes *value)
{
    struct buffer decoded = {0};
    bool found = false;
    while (query.len > 0 && !found) {
        struct bytes pair = bytes_split(&query, '&');
        decoded.len = 0;
        url_decode(&decoded, bytes_split(&pair, '='));
        found = bytes_equal(buffer_bytes(&decoded), name);
        if (found && value)
            *value = pair;
    }
    buffer_free(&decoded);
    return found;
}
