#include "translate/text.h"

#include <ctype.h>
#include <limits.h>
#include <openssl/evp.h>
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

void emit_span(struct buffer *out, const char *key, struct bytes span)
{
    emit_open(out, key, '"');
    buffer_append(out, span);
    emit_close(out, '"');
}

void emit_member(struct buffer *out, struct bytes key, struct bytes value)
{
    emit_raw(out, NULL, key);
    buffer_append_char(out, ':');
    buffer_append(out, value);
}

void base64_encode(struct bytes data, struct buffer *out)
{
    const size_t step = (size_t)3 << 20; /* OpenSSL counts in int */
    for (; data.len > 0; data = bytes_skip(data, step)) {
        struct bytes piece = bytes_take(data, step);
        unsigned char *to = (unsigned char *)buffer_reserve(out, piece.len / 3 * 4 + 5);
        out->len += (size_t)EVP_EncodeBlock(to, (const unsigned char *)piece.data, (int)piece.len);
    }
}

bool base64_decode(struct bytes text, struct buffer *out)
{
    if (text.len == 0 || text.len > INT_MAX)
        return text.len == 0;
    unsigned char *to = (unsigned char *)buffer_reserve(out, text.len);
    int len = EVP_DecodeBlock(to, (const unsigned char *)text.data, (int)text.len);
    int padding = bytes_ends_with(text, "=") + bytes_ends_with(text, "==");
    if (len < padding)
        return false;
    out->len += (size_t)(len - padding);
    return true;
}
