#include "api_text.h"

#include "base/alloc.h"

#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

static char *keep_copy(struct bytes text)
{
    static char *kept[64];
    static size_t count;
    char *copy = alloc_zeroed(text.len ? text.len : 1, 1);
    if (text.len > 0)
        memcpy(copy, text.data, text.len);
    char **place = &kept[count++ % COUNT_OF(kept)];
    free(*place);
    *place = copy;
    return copy;
}

struct bytes exact_copy(struct bytes text)
{
    return (struct bytes){keep_copy(text), text.len};
}

struct bytes quoted(const char *text)
{
    char *copy = keep_copy(bytes_of(text));
    size_t len = strlen(text);
    for (size_t i = 0; i < len; i++)
        if (copy[i] == '\'')
            copy[i] = '"';
    return (struct bytes){copy, len};
}

void expect_text(struct bytes actual, const char *expected)
{
    struct bytes wanted = quoted(expected);
    if (!bytes_equal(actual, wanted))
        fail_msg("\n   got: %.*s\nwanted: %.*s", BYTES_ARG(actual), BYTES_ARG(wanted));
}

bool is_strict_json(struct bytes text)
{
    json_t *tree = json_loadb(text.data, text.len, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    json_decref(tree);
    return tree != NULL;
}

void append_repeated(struct buffer *out, const char *text, size_t count)
{
    struct bytes piece = quoted(text);
    for (size_t i = 0; i < count; i++)
        buffer_append(out, piece);
}

static size_t up_to(struct random *random, size_t most)
{
    return (size_t)random_between(random, 0, (int64_t)most);
}

static void mutate_once(struct bytes text, struct random *random, struct buffer *out)
{
    static const char *const words[] = {"\"",
                                        "\\",
                                        "{",
                                        "}",
                                        "[",
                                        "]",
                                        ",",
                                        ":",
                                        "\n",
                                        "\r",
                                        "\n\n",
                                        "-",
                                        "/",
                                        "%",
                                        "null",
                                        "1e999",
                                        "[DONE]",
                                        "data: ",
                                        "\\ud83d",
                                        "\xEF\xBB\xBF",
                                        "9223372036854775807"};
    size_t at = up_to(random, text.len);
    size_t removed = 0;
    buffer_append(out, bytes_take(text, at));
    switch (up_to(random, 3)) {
    case 0:
        buffer_append_char(out, (char)random_next(random));
        removed = 1;
        break;
    case 1:
        buffer_append_text(out, words[up_to(random, COUNT_OF(words) - 1)]);
        break;
    case 2:
        buffer_append(out, bytes_take(bytes_skip(text, up_to(random, text.len)), 40));
        break;
    default:
        removed = up_to(random, 20);
    }
    buffer_append(out, bytes_skip(text, at + removed));
}

struct bytes mutated(struct bytes text, struct random *random)
{
    struct buffer out = {0};
    for (size_t left = 1 + up_to(random, 2); left > 0; left--) {
        out.len = 0;
        mutate_once(text, random, &out);
        text = exact_copy(buffer_bytes(&out));
    }
    buffer_free(&out);
    return text;
}

void forbid_quadratic_time(void)
{
    alarm(120);
}
