#include "base/scan.h"

#include "base/utf8.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>

/* Each skip_ function returns the byte after what it passed, or NULL when that is malformed. */

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && byte_is_blank(*at))
        at++;
    return at;
}

/* Prompts are nearly all string, so strings are searched sixteen bytes at a time. */
typedef unsigned char block __attribute__((vector_size(16)));

static const char *skip_plain_text(const char *at, const char *end)
{
    for (; end - at >= (ptrdiff_t)sizeof(block); at += sizeof(block)) {
        block letters;
        memcpy(&letters, at, sizeof letters);
        block special = (block)((letters == '"') | (letters == '\\') | (letters < ' '));
        uint64_t halves[2];
        memcpy(halves, &special, sizeof halves);
        if (halves[0])
            return at + __builtin_ctzll(le64toh(halves[0])) / 8;
        if (halves[1])
            return at + 8 + __builtin_ctzll(le64toh(halves[1])) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ')
        at++;
    return at;
}

/* What the letter after a backslash stands for; 0 when it is u or no escape. */
static const char escapes[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                  ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};

static bool read_unicode_escape(const char *at, const char *end, uint32_t *unit)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return false;
    *unit = 0;
    for (int i = 2; i < 6; i++) {
        unsigned char digit = (unsigned char)at[i];
        if (!isxdigit(digit))
            return false;
        *unit = *unit * 16 + (digit <= '9' ? digit - (unsigned)'0' : (digit | 0x20U) - 'a' + 10);
    }
    return true;
}

static const char *skip_string(const char *at, const char *end)
{
    if (at == end || *at++ != '"')
        return NULL;
    for (;;) {
        at = skip_plain_text(at, end);
        if (at < end && *at == '"')
            return at + 1;
        uint32_t unit = 0;
        if (end - at >= 2 && *at == '\\' && escapes[(unsigned char)at[1]])
            at += 2;
        else if (read_unicode_escape(at, end, &unit))
            at += 6;
        else
            return NULL;
    }
}

static const char *skip_digits(const char *at, const char *end)
{
    const char *start = at;
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at > start ? at : NULL;
}

static const char *skip_number(const char *at, const char *end)
{
    if (*at == '-')
        at++;
    at = at < end && *at == '0' ? at + 1 : skip_digits(at, end);
    if (at && at < end && *at == '.')
        at = skip_digits(at + 1, end);
    if (at && at < end && (*at == 'e' || *at == 'E')) {
        at++;
        at = skip_digits(at < end && (*at == '+' || *at == '-') ? at + 1 : at, end);
    }
    return at;
}

static const char *skip_word(const char *at, const char *end, struct bytes word)
{
    return (size_t)(end - at) >= word.len && memcmp(at, word.data, word.len) == 0 ? at + word.len
                                                                                  : NULL;
}

static const char *skip_scalar(const char *at, const char *end)
{
    switch (*at) {
    case '"':
        return skip_string(at, end);
    case 't':
        return skip_word(at, end, BYTES("true"));
    case 'f':
        return skip_word(at, end, BYTES("false"));
    case 'n':
        return skip_word(at, end, BYTES("null"));
    default:
        return skip_number(at, end);
    }
}

static const char *skip_key(const char *at, const char *end, struct bytes *key)
{
    const char *start = skip_blanks(at, end);
    at = skip_string(start, end);
    if (!at)
        return NULL;
    *key = (struct bytes){start, (size_t)(at - start)};
    at = skip_blanks(at, end);
    return at < end && *at == ':' ? at + 1 : NULL;
}

/* The containers that a value is inside of. */
struct nesting {
    size_t depth;
    char closers[SCAN_MAX_DEPTH];
};

/* After a value: passes closing brackets, up to where the next value is due or none is open. */
static const char *skip_to_next_value(const char *at, const char *end, struct nesting *open)
{
    for (; open->depth > 0; open->depth--) {
        char closer = open->closers[open->depth - 1];
        at = skip_blanks(at, end);
        struct bytes key;
        if (at < end && *at == ',')
            return closer == '}' ? skip_key(at + 1, end, &key) : at + 1;
        if (at == end || *at++ != closer)
            return NULL;
    }
    return at;
}

static const char *skip_value(const char *at, const char *end, size_t max_depth,
                              enum scan_status *failure)
{
    struct nesting open;
    open.depth = 0;
    *failure = SCAN_MALFORMED;
    do {
        at = skip_blanks(at, end);
        if (at == end)
            return NULL;
        if (*at != '{' && *at != '[') {
            at = skip_scalar(at, end);
            at = at ? skip_to_next_value(at, end, &open) : NULL;
            continue;
        }
        if (open.depth == max_depth) {
            *failure = SCAN_TOO_DEEP;
            return NULL;
        }
        char closer = *at == '{' ? '}' : ']';
        open.closers[open.depth++] = closer;
        at = skip_blanks(at + 1, end);
        struct bytes key;
        if (at < end && *at == closer)
            at = skip_to_next_value(at, end, &open);
        else if (closer == '}')
            at = skip_key(at, end, &key);
    } while (at && open.depth > 0);
    return at;
}

static struct bytes without_padding(struct bytes text)
{
    if (text.len > 0 && text.data[0] == '\xEF' && bytes_starts_with(text, "\xEF\xBB\xBF"))
        text = bytes_skip(text, 3);
    return bytes_trim(text);
}

enum scan_status scan_document(struct bytes text, struct bytes *value)
{
    text = without_padding(text);
    *value = NO_BYTES;
    if (text.len == 0)
        return SCAN_MALFORMED;
    enum scan_status failure = SCAN_MALFORMED;
    const char *end = text.data + text.len;
    if (skip_value(text.data, end, SCAN_MAX_DEPTH, &failure) != end)
        return failure;
    *value = text;
    return SCAN_OK;
}

enum scan_kind scan_kind(struct bytes value)
{
    if (value.len == 0)
        return SCAN_ABSENT;
    switch (value.data[0]) {
    case '{':
        return SCAN_OBJECT;
    case '[':
        return SCAN_ARRAY;
    case '"':
        return SCAN_STRING;
    case 'n':
        return SCAN_NULL;
    case 't':
    case 'f':
        return SCAN_BOOL;
    default:
        return SCAN_NUMBER;
    }
}

static struct scan_cursor open_container(struct bytes text, char opener, char closer)
{
    text = without_padding(text);
    if (text.len == 0 || text.data[0] != opener)
        return (struct scan_cursor){.status = SCAN_MALFORMED};
    return (struct scan_cursor){.at = text.data + 1, .end = text.data + text.len, .closer = closer};
}

struct scan_cursor scan_object(struct bytes text)
{
    return open_container(text, '{', '}');
}

struct scan_cursor scan_array(struct bytes text)
{
    return open_container(text, '[', ']');
}

static bool end_walk(struct scan_cursor *cursor, enum scan_status status)
{
    cursor->closer = 0;
    cursor->status = status;
    return false;
}

bool scan_next_member(struct scan_cursor *cursor, struct bytes *key, struct bytes *value)
{
    if (!cursor->closer)
        return false;
    const char *end = cursor->end;
    const char *at = skip_blanks(cursor->at, end);
    if (at < end && *at == cursor->closer)
        return end_walk(cursor, at + 1 == end ? SCAN_OK : SCAN_MALFORMED);
    if (cursor->started && (at == end || *at++ != ','))
        return end_walk(cursor, SCAN_MALFORMED);
    cursor->started = true;
    if (cursor->closer == '}')
        at = skip_key(at, end, key);
    if (!at)
        return end_walk(cursor, SCAN_MALFORMED);
    at = skip_blanks(at, end);
    enum scan_status failure = SCAN_MALFORMED;
    cursor->at = skip_value(at, end, SCAN_MAX_DEPTH - 1, &failure);
    if (!cursor->at)
        return end_walk(cursor, failure);
    *value = (struct bytes){at, (size_t)(cursor->at - at)};
    return true;
}

bool scan_next_item(struct scan_cursor *cursor, struct bytes *value)
{
    struct bytes no_key;
    return scan_next_member(cursor, &no_key, value);
}

/* Every event's keys meet a dozen names, and the first letter rules out nearly all. */
static bool may_be_named(struct bytes key, const char *name)
{
    return key.data[1] == name[0] || key.data[1] == '\\' || key.data[1] == '"';
}

enum scan_status scan_members(struct bytes object, const char *const *names, size_t count,
                              struct bytes *values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = NO_BYTES;
    struct bytes key = NO_BYTES;
    struct bytes value = NO_BYTES;
    struct scan_cursor walk = scan_object(object);
    while (scan_next_member(&walk, &key, &value))
        for (size_t i = 0; i < count; i++)
            if (may_be_named(key, names[i]) && scan_string_is(key, names[i])) {
                values[i] = value;
                break;
            }
    return walk.status;
}

struct bytes scan_member(struct bytes object, const char *name)
{
    struct bytes value;
    scan_members(object, &name, 1, &value);
    return value;
}

struct bytes scan_first_item(struct bytes array)
{
    struct scan_cursor walk = scan_array(array);
    struct bytes value = NO_BYTES;
    return scan_next_item(&walk, &value) ? value : NO_BYTES;
}

struct bytes scan_string_raw(struct bytes value)
{
    if (value.len < 2 || value.data[0] != '"')
        return NO_BYTES;
    return (struct bytes){value.data + 1, value.len - 2};
}

static size_t encode_utf8(uint32_t point, char out[4])
{
    static const unsigned char leads[] = {0, 0x00, 0xC0, 0xE0, 0xF0};
    size_t len = 1U + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    for (size_t i = len - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3F));
    out[0] = (char)(leads[len] | point);
    return len;
}

/* Decodes the escape at *at and moves past it. */
static size_t decode_escape(const char **at, const char *end, char out[4])
{
    uint32_t point = 0;
    uint32_t low = 0;
    if (!read_unicode_escape(*at, end, &point)) {
        bool whole = end - *at >= 2;
        out[0] = escapes[whole ? (unsigned char)(*at)[1] : '\\'];
        *at += whole ? 2 : 1;
        return 1;
    }
    *at += 6;
    if (point >> 10 == 0xD800 >> 10 && read_unicode_escape(*at, end, &low) &&
        low >> 10 == 0xDC00 >> 10) {
        *at += 6;
        return encode_utf8(0x10000 + ((point & 0x3FF) << 10) + (low & 0x3FF), out);
    }
    return encode_utf8(point >= 0xD800 && point <= 0xDFFF ? 0xFFFD : point, out);
}

bool scan_string_is(struct bytes value, const char *text)
{
    if (value.len < 2 || value.data[0] != '"')
        return false;
    for (const char *at = value.data + 1, *end = value.data + value.len - 1; at < end;) {
        if (*at != '\\') {
            if (*text == '\0' || *text++ != *at++)
                return false;
            continue;
        }
        char letters[4];
        size_t len = decode_escape(&at, end, letters);
        for (size_t i = 0; i < len; i++)
            if (*text == '\0' || *text++ != letters[i])
                return false;
    }
    return *text == '\0';
}

/* Takes a character off the inside of a string, and returns it in lower case if it is ASCII. */
static int take_folded(const char **at, const char *end)
{
    char decoded[4];
    struct bytes character = {*at, 1};
    if (**at == '\\') {
        character = (struct bytes){decoded, decode_escape(at, end, decoded)};
    } else {
        size_t len = utf8_first_len((struct bytes){*at, (size_t)(end - *at)});
        character.len = len ? len : 1;
        *at += character.len;
    }
    /* Unicode folds just these two, the long s and the Kelvin sign, into ASCII. */
    if (bytes_is(character, "\xC5\xBF"))
        return 's';
    return bytes_is(character, "\xE2\x84\xAA") ? 'k' : tolower((unsigned char)character.data[0]);
}

bool scan_string_is_caseless(struct bytes value, const char *text)
{
    if (value.len < 2 || value.data[0] != '"')
        return false;
    for (const char *at = value.data + 1, *end = value.data + value.len - 1; at < end; text++)
        if (*text == '\0' || take_folded(&at, end) != tolower((unsigned char)*text))
            return false;
    return *text == '\0';
}

void scan_string_decode(struct bytes value, struct buffer *out)
{
    struct bytes raw = scan_string_raw(value);
    if (raw.len == 0)
        return;
    char *to = buffer_reserve(out, raw.len); /* no escape is shorter than its meaning */
    for (const char *at = raw.data, *end = at + raw.len; at < end;) {
        const char *escape = memchr(at, '\\', (size_t)(end - at));
        to = mempcpy(to, at, (size_t)((escape ? escape : end) - at));
        if (!escape)
            break;
        at = escape;
        to += decode_escape(&at, end, to);
    }
    out->len = (size_t)(to - out->data);
}

bool scan_is_empty(struct bytes value)
{
    switch (scan_kind(value)) {
    case SCAN_BOOL:
        return !scan_is_true(value);
    case SCAN_NUMBER:
        return false;
    case SCAN_STRING:
        return value.len == 2;
    case SCAN_ARRAY:
    case SCAN_OBJECT:
        return bytes_trim(bytes_skip(value, 1)).len <= 1;
    default:
        return true;
    }
}

bool scan_is_true(struct bytes value)
{
    return bytes_is(value, "true");
}

bool scan_double(struct bytes value, double *number)
{
    char room[64];
    if (scan_kind(value) != SCAN_NUMBER)
        return false;
    /* The scanner's one allocation: strtod needs a NUL, and a number may have any length. */
    bytes_store(room, sizeof room, value);
    char *text = value.len < sizeof room ? room : bytes_copy(value);
    char *end = NULL;
    *number = strtod(text, &end);
    bool read = *end == '\0';
    if (text != room)
        free(text);
    return read;
}

bool scan_int(struct bytes value, int64_t *number)
{
    int64_t whole = 0;
    double real = 0;
    if (bytes_to_int(value, &whole)) {
        *number = whole;
        return true;
    }
    /* A double would round it. */
    if (bytes_starts_with(value, "-") && bytes_to_int(bytes_skip(value, 1), &whole)) {
        *number = -whole;
        return true;
    }
    if (bytes_is(value, "-9223372036854775808")) {
        *number = INT64_MIN;
        return true;
    }
    if (!scan_double(value, &real) || !(real > -0x1p53 && real < 0x1p53) ||
        (double)(int64_t)real != real)
        return false;
    *number = (int64_t)real;
    return true;
}
