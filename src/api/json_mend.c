#include "api/json_mend.h"

#include "api/frame.h"
#include "api/quoting.h"
#include "base/emit.h"
#include "base/scan.h"

bool json_is_whole(struct bytes text)
{
    struct bytes value;
    return without_byte_order_mark(text).len == text.len && scan_document(text, &value) == SCAN_OK;
}

/* Prose beside the fence could be saying that its content is only an example, so there is none. */
static struct bytes without_fence(struct bytes text)
{
    enum { FENCE = 3 };
    if (text.len < 2 * FENCE || !bytes_starts_with(text, "```") || !bytes_ends_with(text, "```"))
        return text;
    struct bytes inside = bytes_skip(bytes_take(text, text.len - FENCE), FENCE);
    if (bytes_starts_with_caseless(inside, "json"))
        inside = bytes_skip(inside, strlen("json"));
    return bytes_trim(inside);
}

struct position {
    struct quoting quoting;
    char last; /* the last byte that is no blank, outside strings or closing one */
    int64_t depth;
};

static void advance(struct position *at, char letter)
{
    if (quoting_is_outside(&at->quoting, letter))
        at->depth += (letter == '{' || letter == '[') - (letter == '}' || letter == ']');
    if (!at->quoting.in_string && !byte_is_blank(letter))
        at->last = letter;
}

static bool is_trailing_comma(const struct position *at, struct bytes rest)
{
    if (at->quoting.in_string || rest.data[0] != ',' || at->last == '{' || at->last == '[')
        return false;
    size_t next = 1;
    while (next < rest.len && byte_is_blank(rest.data[next]))
        next++;
    return next < rest.len && (rest.data[next] == '}' || rest.data[next] == ']');
}

const char *json_mend(struct bytes text, struct buffer *out)
{
    struct bytes bare = bytes_trim(without_byte_order_mark(text));
    struct bytes json = without_fence(bare);
    const char *words = json.len < bare.len ? "removed a code fence" : "removed a byte order mark";
    struct position at = {0};
    for (size_t i = 0; i < json.len; i++) {
        char letter = json.data[i];
        if (is_trailing_comma(&at, bytes_skip(json, i))) {
            words = "removed a trailing comma";
        } else if (at.quoting.in_string && !at.quoting.escaping && letter != ' ' &&
                   byte_is_blank(letter)) {
            words = "escaped a line break or a tab";
            emit_escaped(out, (struct bytes){&letter, 1});
        } else {
            buffer_append_char(out, letter);
        }
        advance(&at, letter);
    }
    return json_is_whole(buffer_bytes(out)) ? words : NULL;
}

bool json_is_cut_short(struct bytes text)
{
    struct position at = {0};
    text = bytes_trim(text);
    if (!bytes_starts_with(text, "{") && !bytes_starts_with(text, "["))
        return false;
    for (size_t i = 0; i < text.len; i++)
        advance(&at, text.data[i]);
    return at.quoting.in_string || at.depth > 0;
}
