/* bytes.h: borrowed text with a length. Never NUL-terminated unless its maker says so. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const char *data; /* may be NULL when len is 0 */
    size_t len;
};

#define BYTES(literal) ((struct bytes){"" literal, sizeof(literal) - 1})
#define NO_BYTES ((struct bytes){NULL, 0})
/* The arguments for "%.*s". */
#define BYTES_ARG(text) (int)(text).len, (text).data ? (text).data : ""

/* NULL gives empty bytes. */
static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, text ? strlen(text) : 0};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool bytes_is(struct bytes text, const char *other)
{
    return bytes_equal(text, bytes_of(other));
}

/* "Caseless" means ASCII letters only, whatever the locale. */
bool bytes_equal_caseless(struct bytes a, struct bytes b);

static inline bool bytes_is_caseless(struct bytes text, const char *other)
{
    struct bytes wanted = bytes_of(other);
    return text.len == wanted.len && bytes_equal_caseless(text, wanted);
}

bool bytes_starts_with(struct bytes text, const char *prefix);
bool bytes_starts_with_caseless(struct bytes text, const char *prefix);
bool bytes_ends_with(struct bytes text, const char *suffix);

/* The first occurrence, or NULL. An empty needle is never found. */
const char *bytes_find(struct bytes text, struct bytes needle);
const char *bytes_find_caseless(struct bytes text, const char *needle);

/* Both clamp count to the length. */
struct bytes bytes_take(struct bytes text, size_t count);
struct bytes bytes_skip(struct bytes text, size_t count);

static inline bool byte_is_blank(char letter)
{
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

/* Without the spaces, tabs and line ends around it. */
struct bytes bytes_trim(struct bytes text);

/* Returns what precedes the first separator (or all), and leaves what follows it in *rest. */
struct bytes bytes_split(struct bytes *rest, char separator);

/* Decimal digits only; false when there are none, or on overflow. */
bool bytes_to_int(struct bytes text, int64_t *value);

/* 1 to 16 hexadecimal digits in lower case. */
bool bytes_to_hex(struct bytes text, uint64_t *value);

/* `*` matches any run of bytes and `?` any one. */
bool bytes_match_glob(struct bytes text, const char *pattern);

/* A NUL-terminated copy, which the caller frees. */
char *bytes_copy(struct bytes text);

/* A NUL-terminated copy of as much as fits in size bytes, cut between UTF-8 characters. */
void bytes_store(char *destination, size_t size, struct bytes text);
