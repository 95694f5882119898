/* Nearly every change of a byte breaks JSON, and stops at the scanner. So half of all mutations
 * work on whole values, wherever in the input those stand. */
#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static const char AWKWARD_VALUES[] =
    "null true false 0 1 2 -1 0.5 1e999 -1e999 1024 2147483648 9223372036854775807 "
    "-9223372036854775808 \"\" \"\\u0000\" \"\\ud83d\" \"\\n\\n\" \"\\\\\" \"{\" \"{}\" \"\xff\" "
    "[] {} [null] [{}] [\"\"] [[]] {\"\":0}";

/* Up to the comma or bracket that follows a value, or a member. */
static struct bytes up_to_delimiter(struct bytes text)
{
    size_t at = 0;
    bool in_string = false;
    for (size_t depth = 0; at < text.len; at++) {
        char letter = text.data[at];
        if (letter == '"')
            in_string = !in_string;
        else if (in_string)
            at += letter == '\\';
        else if (letter == '{' || letter == '[')
            depth++;
        else if (letter == ',' ? depth == 0 : (letter == '}' || letter == ']') && depth-- == 0)
            return bytes_take(text, at);
    }
    return NO_BYTES;
}

/* What follows the first of these marks from a random place on; empty when there is none. */
static struct bytes find_after(struct bytes text, const char *marks, struct random *random)
{
    for (size_t at = random_next(random) % text.len; at < text.len; at++)
        if (text.data[at] && strchr(marks, text.data[at]))
            return up_to_delimiter(bytes_skip(text, at + 1));
    return NO_BYTES;
}

static struct bytes awkward_value(struct random *random)
{
    struct bytes rest = bytes_of(AWKWARD_VALUES);
    rest = bytes_skip(rest, random_next(random) % rest.len);
    bytes_split(&rest, ' ');
    return rest.len > 0 ? bytes_split(&rest, ' ') : BYTES("null");
}

/* Returns the stretch of text that is to give way to what it writes. */
static struct bytes propose(struct bytes text, struct random *random, struct buffer *out)
{
    enum { AWKWARD, BORROW, RESPELL, INSERT, REMOVE, WAYS };
    uint64_t way = random_next(random) % WAYS;
    struct bytes old = find_after(text, way < INSERT ? ":" : "{[,", random);
    if (old.len == 0)
        return old;
    if (way == AWKWARD) {
        buffer_append(out, awkward_value(random));
    } else if (way == BORROW) {
        buffer_append(out, find_after(text, ":", random));
    } else if (way == RESPELL) {
        enum { ROOM = 64 };
        buffer_append_char(out, '"');
        struct bytes inside = old.data[0] == '"' && old.len > 2 && random_next(random) % 2
                                  ? (struct bytes){old.data + 1, old.len - 2}
                                  : NO_BYTES;
        buffer_append(out, inside);
        buffer_reserve(out, ROOM);
        out->len = 1 + LLVMFuzzerMutate((uint8_t *)out->data + 1, inside.len, inside.len + ROOM);
        buffer_append_char(out, '"');
    } else if (way == INSERT) {
        buffer_append(out, random_next(random) % 2 ? old : find_after(text, "{[,", random));
        buffer_append_char(out, ',');
        buffer_append(out, old);
    } else if (old.data[old.len] == ',' || old.data[-1] == ',') {
        old = (struct bytes){old.data - (old.data[old.len] != ','), old.len + 1};
    }
    return old;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    struct random random = {seed};
    struct bytes text = {(const char *)data, size};
    struct buffer change = {0};
    struct bytes old = size > 0 && seed % 2 ? propose(text, &random, &change) : NO_BYTES;
    if (old.len == 0 || size - old.len + change.len > max_size) {
        size = LLVMFuzzerMutate(data, size, max_size);
    } else {
        size_t start = (size_t)(old.data - text.data);
        buffer_append(&change, bytes_skip(text, start + old.len));
        memcpy(data + start, buffer_text(&change), change.len);
        size = start + change.len;
    }
    buffer_free(&change);
    return size;
}
