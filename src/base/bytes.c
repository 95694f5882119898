#include "base/bytes.h"

#include "base/alloc.h"
#include "base/utf8.h"

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool bytes_equal_caseless(struct bytes a, struct bytes b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (lower(a.data[i]) != lower(b.data[i]))
            return false;
    return true;
}

bool bytes_starts_with(struct bytes text, const char *prefix)
{
    return bytes_is(bytes_take(text, strlen(prefix)), prefix);
}

bool bytes_starts_with_caseless(struct bytes text, const char *prefix)
{
    return bytes_is_caseless(bytes_take(text, strlen(prefix)), prefix);
}

bool bytes_ends_with(struct bytes text, const char *suffix)
{
    size_t len = strlen(suffix);
    return text.len >= len && bytes_is(bytes_skip(text, text.len - len), suffix);
}

const char *bytes_find(struct bytes text, struct bytes needle)
{
    if (needle.len == 0 || text.len < needle.len)
        return NULL;
    return memmem(text.data, text.len, needle.data, needle.len);
}

const char *bytes_find_caseless(struct bytes text, const char *needle)
{
    struct bytes wanted = bytes_of(needle);
    for (size_t at = 0; wanted.len > 0 && at + wanted.len <= text.len; at++)
        if (bytes_equal_caseless((struct bytes){text.data + at, wanted.len}, wanted))
            return text.data + at;
    return NULL;
}

struct bytes bytes_take(struct bytes text, size_t count)
{
    return (struct bytes){text.data, count < text.len ? count : text.len};
}

struct bytes bytes_skip(struct bytes text, size_t count)
{
    if (count > text.len)
        count = text.len;
    return count ? (struct bytes){text.data + count, text.len - count} : text;
}

struct bytes bytes_trim(struct bytes text)
{
    while (text.len > 0 && byte_is_blank(text.data[text.len - 1]))
        text.len--;
    while (text.len > 0 && byte_is_blank(text.data[0])) {
        text.data++;
        text.len--;
    }
    return text;
}

struct bytes bytes_split(struct bytes *rest, char separator)
{
    const char *found = rest->len ? memchr(rest->data, separator, rest->len) : NULL;
    struct bytes first = {rest->data, found ? (size_t)(found - rest->data) : rest->len};
    *rest = bytes_skip(*rest, first.len + 1);
    return first;
}

bool bytes_to_int(struct bytes text, int64_t *value)
{
    int64_t total = 0;
    for (size_t i = 0; i < text.len; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || total > (INT64_MAX - digit) / 10)
            return false;
        total = total * 10 + digit;
    }
    *value = total;
    return text.len > 0;
}

bool bytes_to_hex(struct bytes text, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text.len; i++) {
        char digit = text.data[i];
        bool decimal = digit >= '0' && digit <= '9';
        if (!decimal && (digit < 'a' || digit > 'f'))
            return false;
        *value = *value << 4 | (uint64_t)(decimal ? digit - '0' : digit - 'a' + 10);
    }
    return text.len > 0 && text.len <= 16;
}

bool bytes_match_glob(struct bytes text, const char *pattern)
{
    /* Going back to the latest star alone is enough, and keeps the time bounded. */
    const char *after_star = NULL;
    size_t star_end = 0;
    for (size_t at = 0; at < text.len;) {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = at;
        } else if (*pattern && (*pattern == '?' || *pattern == text.data[at])) {
            pattern++;
            at++;
        } else if (after_star) {
            pattern = after_star;
            at = ++star_end;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

char *bytes_copy(struct bytes text)
{
    char *copy = alloc_resize(NULL, text.len + 1, 1);
    bytes_store(copy, text.len + 1, text);
    return copy;
}

void bytes_store(char *destination, size_t size, struct bytes text)
{
    size_t len = utf8_take(text, size - 1).len;
    if (len > 0)
        memcpy(destination, text.data, len);
    destination[len] = '\0';
}
