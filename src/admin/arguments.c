#include "admin/arguments.h"

#include "base/scan.h"

#include <stdlib.h>

enum { QUOTED_MAX = 64 };

static void refuse_name(struct bytes key, const char *const *names, size_t count, struct page *page)
{
    struct buffer list = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", names[i]);
    page_fail(page, 400, "Unknown member \"%.*s\". Use: %s.",
              BYTES_ARG(bytes_take(scan_string_raw(key), QUOTED_MAX)), buffer_text(&list));
    buffer_free(&list);
}

/* NULL for what is not one line of text. */
static char *text_of(struct bytes value)
{
    struct buffer meaning = {0};
    enum scan_kind kind = scan_kind(value);
    scan_string_decode(value, &meaning);
    struct bytes text = bytes_trim(kind == SCAN_STRING ? buffer_bytes(&meaning) : value);
    bool plain = kind != SCAN_ARRAY && kind != SCAN_OBJECT && header_value_is_valid(text);
    char *copy = plain ? bytes_copy(text) : NULL;
    buffer_free(&meaning);
    return copy;
}

bool arguments_read(const struct page_request *request, const char *const *names, size_t count,
                    const char *example, char **texts, struct page *page)
{
    memset(texts, 0, count * sizeof *texts);
    struct bytes object;
    scan_document(held_bytes(&request->exchange->request.body), &object);
    if (request->query.len > 0 || scan_kind(object) != SCAN_OBJECT) {
        page_fail(page, 400, "Send a JSON object such as %s, and no query.", example);
        return false;
    }
    struct scan_cursor cursor = scan_object(object);
    unsigned seen = 0;
    for (struct bytes key, value; page->status == 200 && scan_next_member(&cursor, &key, &value);) {
        size_t i = 0;
        while (i < count && !scan_string_is(key, names[i]))
            i++;
        if (i == count) {
            refuse_name(key, names, count, page);
        } else if (seen >> i & 1) {
            page_fail(page, 400, "%s is given twice.", names[i]);
        } else if (scan_kind(value) != SCAN_NULL) {
            texts[i] = text_of(value);
            if (!texts[i])
                page_fail(page, 400, "%s takes one plain value.", names[i]);
        }
        seen |= 1U << i;
    }
    return page->status == 200;
}

void arguments_free(char **texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(texts[i]);
}

bool arguments_are_given(const struct page_request *request)
{
    struct bytes body = bytes_trim(held_bytes(&request->exchange->request.body));
    struct bytes value;
    scan_document(body, &value);
    bool empty = body.len == 0 || (scan_kind(value) == SCAN_OBJECT && scan_is_empty(value));
    return !empty || request->query.len > 0;
}
