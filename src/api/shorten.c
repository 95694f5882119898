#include "api/shorten.h"

#include "api/fields.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/utf8.h"

#include <stdio.h>

enum { RESULT_KEPT = 800, NOTE_MAX = 48, ESCAPE_LEN = 6 };

#define LEFT_OUT "\"text\":\"[An attachment was left out here.]\"}"

/* One pass over an item, which either measures or writes. */
struct pass {
    struct held *out;   /* NULL to measure */
    const char *copied; /* the item is written up to here */
    bool in_bytes;
    int64_t saving;
    bool failed;
};

int64_t shorten_weigh(struct bytes json, bool in_bytes)
{
    return in_bytes ? estimate_tokens(json.len) : request_estimate_tokens(json);
}

bool shorten_is_attachment(struct bytes type)
{
    return string_is_any(type, NAMES("image", "document", "image_url", "file", "input_audio",
                                     "input_image", "input_file"));
}

/* The last place, from start up to wanted, that is inside no character, escape or surrogate pair.
 * start must be such a place. */
static size_t boundary(struct bytes escaped, size_t start, size_t wanted)
{
    size_t safe = start;
    for (size_t at = start; at <= wanted && at < escaped.len;) {
        struct bytes rest = bytes_skip(escaped, at);
        bool is_unit = rest.len >= ESCAPE_LEN && bytes_starts_with(rest, "\\u");
        bool continues = is_unit ? (rest.data[2] | ' ') == 'd' && (rest.data[3] | ' ') >= 'c'
                                 : !utf8_starts_character(rest.data[0]);
        safe = continues ? safe : at;
        at += is_unit ? ESCAPE_LEN : rest.data[0] == '\\' ? 2 : 1;
    }
    return safe;
}

bool shorten_text(struct bytes escaped, size_t max, struct held *out)
{
    enum { LONGEST_CHARACTER = 2 * ESCAPE_LEN };
    if (escaped.len <= max)
        return held_append(out, escaped);
    size_t kept = max > SHORTEN_TEXT_MIN ? max - NOTE_MAX - LONGEST_CHARACTER : 0;
    size_t head = boundary(escaped, 0, kept - kept / 4);
    size_t tail = boundary(escaped, head, escaped.len - kept / 4);
    if (escaped.len - tail > kept / 4 + LONGEST_CHARACTER) /* it is not UTF-8 */
        tail = escaped.len;
    char note[NOTE_MAX];
    snprintf(note, sizeof note, "\\n[%zu bytes left out]\\n", tail - head);
    return held_append(out, bytes_take(escaped, head)) && held_append(out, bytes_of(note)) &&
           held_append(out, bytes_skip(escaped, tail));
}

/* Writes all before old, and passes over old. */
static bool skip(struct pass *pass, struct bytes old)
{
    struct bytes before = {pass->copied, (size_t)(old.data - pass->copied)};
    pass->copied = old.data + old.len;
    return held_append(pass->out, before);
}

static void shorten_string(struct pass *pass, struct bytes string)
{
    struct bytes text = scan_string_raw(string);
    if (text.len <= RESULT_KEPT + RESULT_KEPT / 2)
        return;
    if (pass->out)
        pass->failed |= !skip(pass, text) || !shorten_text(text, RESULT_KEPT, pass->out);
    else
        pass->saving += shorten_weigh(string, pass->in_bytes) - estimate_tokens(RESULT_KEPT) - 2;
}

static void replace_attachment(struct pass *pass, struct bytes part, struct bytes type)
{
    struct bytes note = bytes_starts_with(type, "\"input_")
                            ? BYTES("{\"type\":\"input_text\"," LEFT_OUT)
                            : BYTES("{\"type\":\"text\"," LEFT_OUT);
    int64_t saving = shorten_weigh(part, pass->in_bytes) - estimate_tokens(note.len) - 1;
    if (part.len <= 2 * note.len)
        return;
    if (pass->out)
        pass->failed |= !skip(pass, part) || !held_append(pass->out, note);
    pass->saving += saving;
}

/* content is a string, or a list of parts. */
static void shorten_result(struct pass *pass, struct bytes content)
{
    shorten_string(pass, content);
    struct bytes part;
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &part);) {
        enum { TYPE, TEXT, COUNT };
        struct bytes field[COUNT];
        scan_members(part, NAMES("type", "text"), COUNT, field);
        if (shorten_is_attachment(field[TYPE]))
            replace_attachment(pass, part, field[TYPE]);
        else
            shorten_string(pass, field[TEXT]);
    }
}

static void shorten_item(struct pass *pass, struct bytes item)
{
    enum { TYPE, CONTENT, ROLE, OUTPUT, COUNT };
    struct bytes field[COUNT];
    scan_members(item, NAMES("type", "content", "role", "output"), COUNT, field);
    if (string_is_any(field[ROLE], NAMES("tool", "function"))) {
        shorten_result(pass, field[CONTENT]);
    } else if (field[OUTPUT].len > 0) {
        shorten_result(pass, field[OUTPUT]);
    } else {
        struct bytes block;
        for (struct scan_cursor walk = scan_array(field[CONTENT]); scan_next_item(&walk, &block);) {
            struct bytes inner[CONTENT + 1];
            scan_members(block, NAMES("type", "content"), COUNT_OF(inner), inner);
            if (scan_string_is(inner[TYPE], "tool_result"))
                shorten_result(pass, inner[CONTENT]);
        }
    }
}

int64_t shorten_saving(struct bytes item, bool in_bytes)
{
    struct pass pass = {.in_bytes = in_bytes};
    shorten_item(&pass, item);
    return later(pass.saving, 0);
}

bool shorten_write(struct bytes item, struct held *out)
{
    struct pass pass = {.out = out, .copied = item.data, .in_bytes = true};
    shorten_item(&pass, item);
    return !pass.failed && held_append(out, bytes_skip(item, (size_t)(pass.copied - item.data)));
}
