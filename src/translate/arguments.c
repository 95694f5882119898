#include "translate/arguments.h"

#include "translate/conversation.h"

#include <ctype.h>

enum {
    UNIT_LEN = 6,         /* \uXXXX */
    LONGEST_OPENING = 64, /* with more blanks than that, free text waits for its end */
};

static void follow_inside(struct arguments *arguments, char letter)
{
    if (!quoting_is_outside(&arguments->quoting, letter))
        return;
    if (letter == '{')
        arguments->depth++;
    else if (letter == '}' && --arguments->depth == 0)
        arguments->state = ARGUMENTS_BALANCED;
}

void arguments_follow(struct arguments *arguments, struct bytes json)
{
    for (; arguments->seen < json.len; arguments->seen++) {
        char letter = json.data[arguments->seen];
        if (arguments->state == ARGUMENTS_OPEN) {
            follow_inside(arguments, letter);
        } else if (arguments->state == ARGUMENTS_BLANK && letter == '{') {
            arguments->state = ARGUMENTS_OPEN;
            arguments->depth = 1;
        } else if (!byte_is_blank(letter)) {
            arguments->state = ARGUMENTS_SPOILED;
        }
    }
}

struct bytes arguments_object(const struct arguments *arguments, struct bytes json)
{
    struct bytes object = NO_BYTES;
    if (arguments->state == ARGUMENTS_BALANCED)
        scan_document(json, &object);
    return object;
}

/* Where the string starts, if it is the first member and has begun; otherwise 0. */
static size_t find_free_text(struct bytes json)
{
    static const char *const opening[] = {"{", "\"" FREE_TEXT_ARGUMENT "\"", ":", "\"", NULL};
    struct bytes rest = bytes_take(json, LONGEST_OPENING);
    for (const char *const *token = opening; *token; token++) {
        rest = bytes_trim(rest);
        if (!bytes_starts_with(rest, *token))
            return 0;
        rest = bytes_skip(rest, strlen(*token));
    }
    return (size_t)(rest.data - json.data);
}

/* The length of the character or escape that text starts with; 0 unless it is whole and valid. */
static size_t whole_character(struct bytes text)
{
    if (text.len == 0 || text.data[0] == '"' || (unsigned char)text.data[0] < ' ')
        return 0;
    if (text.data[0] != '\\')
        return 1;
    if (text.len >= 2 && text.data[1] && strchr("\"\\/bfnrt", text.data[1]))
        return 2;
    if (text.len < UNIT_LEN || text.data[1] != 'u')
        return 0;
    for (size_t i = 2; i < UNIT_LEN; i++)
        if (!isxdigit((unsigned char)text.data[i]))
            return 0;
    /* Strict parsers refuse an event that ends between the halves of a surrogate pair. */
    bool first_half = tolower(text.data[2]) == 'd' && strchr("89ab", tolower(text.data[3]));
    return first_half && text.len < 2 * UNIT_LEN ? 0 : UNIT_LEN;
}

struct bytes arguments_more_free_text(struct arguments *arguments, struct bytes json)
{
    if (arguments->free_text_start == 0)
        arguments->free_text_start = find_free_text(json);
    if (arguments->free_text_start == 0)
        return NO_BYTES;
    struct bytes rest = bytes_skip(json, arguments->free_text_start + arguments->free_text_given);
    size_t len = 0;
    for (size_t step; (step = whole_character(bytes_skip(rest, len))) > 0;)
        len += step;
    arguments->free_text_given += len;
    return bytes_take(rest, len);
}

bool arguments_last_free_text(const struct arguments *arguments, struct bytes object,
                              struct bytes *span)
{
    struct bytes value = scan_member(object, FREE_TEXT_ARGUMENT);
    *span = bytes_skip(scan_string_raw(value), arguments->free_text_given);
    return scan_kind(value) == SCAN_STRING;
}
