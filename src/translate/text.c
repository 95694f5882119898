#include "translate/text.h"

#include <ctype.h>
#include <stdlib.h>

enum { UNIT_LEN = 6 }; /* \uXXXX */

bool text_among(struct bytes text, const char *words)
{
    for (struct bytes rest = bytes_of(words); rest.len > 0;)
        if (bytes_equal(bytes_split(&rest, ' '), text))
            return true;
    return false;
}

bool string_among(struct bytes value, const char *words)
{
    for (struct bytes rest = bytes_of(words); rest.len > 0;) {
        char word[64];
        bytes_store(word, sizeof word, bytes_split(&rest, ' '));
        if (scan_string_is(value, word))
            return true;
    }
    return false;
}

bool text_is_word(struct bytes text, const char *others)
{
    for (size_t i = 0; i < text.len; i++) {
        char letter = text.data[i];
        if (!isalnum((unsigned char)letter) && (letter == '\0' || !strchr(others, letter)))
            return false;
    }
    return true;
}

/* The UTF-16 unit of the \u escape that span starts with, or -1. */
static long leading_unit(struct bytes span)
{
    if (span.len < UNIT_LEN || span.data[0] != '\\' || span.data[1] != 'u')
        return -1;
    char digits[5] = {0};
    memcpy(digits, span.data + 2, 4);
    return strtol(digits, NULL, 16);
}

bool span_is_blank(struct bytes span)
{
    while (span.len > 0) {
        long unit = leading_unit(span);
        if (span.data[0] == ' ')
            span = bytes_skip(span, 1);
        else if (unit == ' ' || (unit >= '\t' && unit <= '\r'))
            span = bytes_skip(span, UNIT_LEN);
        else if (span.len >= 2 && span.data[0] == '\\' && strchr("nrtf", span.data[1]))
            span = bytes_skip(span, 2);
        else
            return false;
    }
    return true;
}

/* Returns the length of the escape, or pair of them, that span starts with. */
static size_t unescape_one(struct bytes span, struct buffer *out)
{
    long unit = leading_unit(span);
    size_t len = unit < 0 ? 2 : UNIT_LEN;
    if (unit >= 0xD800 && unit <= 0xDFFF) {
        long low = leading_unit(bytes_skip(span, UNIT_LEN));
        if (unit >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) {
            buffer_append(out, bytes_take(span, len));
            return len;
        }
        len += UNIT_LEN;
    }
    struct bytes escape = bytes_take(span, len);
    char quoted[2 * UNIT_LEN + 2] = {'"'};
    memcpy(quoted + 1, escape.data, escape.len);
    quoted[escape.len + 1] = '"';
    scan_string_decode((struct bytes){quoted, escape.len + 2}, out);
    return len;
}

void span_unescape(struct bytes span, struct buffer *out)
{
    while (span.len > 0) {
        const char *escape = memchr(span.data, '\\', span.len);
        size_t plain = escape ? (size_t)(escape - span.data) : span.len;
        buffer_append(out, bytes_take(span, plain));
        span = bytes_skip(span, plain);
        if (escape)
            span = bytes_skip(span, unescape_one(span, out));
    }
}

void span_decode(struct bytes span, struct buffer *out)
{
    struct buffer json = {0};
    emit_span(&json, NULL, span);
    scan_string_decode(buffer_bytes(&json), out);
    buffer_free(&json);
}

struct bytes span_without_half(struct bytes span)
{
    if (span.len < UNIT_LEN)
        return span;
    size_t start = span.len - UNIT_LEN;
    const char *escape = span.data + start;
    if (escape[1] != 'u' || (escape[2] | ' ') != 'd' || !strchr("89abAB", escape[3]))
        return span;
    size_t slashes = 0;
    while (slashes <= start && span.data[start - slashes] == '\\')
        slashes++;
    return slashes % 2 == 1 ? bytes_take(span, start) : span;
}

void emit_span(struct buffer *out, const char *key, struct bytes span)
{
    emit_open(out, key, '"');
    buffer_append(out, span);
    emit_close(out, '"');
}
