/* text.h: strings on their way from one JSON document to another. A span is what stands between a
 * string's quotes, escapes and all. Spans are copied and joined without being decoded, so nothing
 * is lost, not even half a surrogate pair. */
#pragma once
#include "api/fields.h"
#include "base/emit.h"
#include "base/scan.h"

/* Reads the members with these names into an array, in one walk. */
#define SCAN_INTO(values, object, ...)                                                         \
    scan_members(object, (const char *const[sizeof(values) / sizeof(*(values))]){__VA_ARGS__}, \
                 sizeof(values) / sizeof(*(values)), values)

/* Neither absent nor null. */
static inline bool is_given(struct bytes value)
{
    return scan_kind(value) > SCAN_NULL;
}

/* The span of a string. Cloudflare sends a token that looks like a number as one, so that counts.
 */
static inline struct bytes token_span(struct bytes value)
{
    return scan_kind(value) == SCAN_NUMBER ? value : scan_string_raw(value);
}

/* words is optional, and has single spaces between them. */
bool text_among(struct bytes text, const char *words);
bool string_among(struct bytes value, const char *words);

/* Whether text has only letters, digits and the characters in others. */
bool text_is_word(struct bytes text, const char *others);

bool span_is_blank(struct bytes span);

/* Appends what a span means. Half a surrogate pair stays an escape, which is right when the
 * meaning is itself JSON. */
void span_unescape(struct bytes span, struct buffer *out);

/* The same as UTF-8 throughout, in which such a half is U+FFFD. */
void span_decode(struct bytes span, struct buffer *out);

/* Without the first half of a surrogate pair, if it ends in one. */
struct bytes span_without_half(struct bytes span);

void emit_span(struct buffer *out, const char *key, struct bytes span);
