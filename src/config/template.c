#include "config/template.h"

#include "base/headers.h"
#include "base/scan.h"

static enum hole_kind kind_of(struct bytes source, struct hole *hole)
{
    struct bytes name = hole->name;
    if (bytes_is(hole->text, "{key}"))
        return HOLE_KEY;
    if (name.len == 0 || hole->text.len > HOLE_MAX)
        return HOLE_UNKNOWN;
    if (bytes_is(source, "body") && name.data[0] != '.' && !bytes_ends_with(name, ".") &&
        !bytes_find(name, BYTES("..")))
        return HOLE_BODY;
    if (bytes_is(source, "path") && bytes_to_int(name, &hole->segment) && hole->segment > 0)
        return HOLE_PATH;
    if (bytes_is(source, "header") && header_name_is_valid(name))
        return HOLE_HEADER;
    return bytes_is(source, "query") ? HOLE_QUERY : HOLE_UNKNOWN;
}

bool template_next(struct bytes *rest, struct bytes *literal, struct hole *hole)
{
    const char *open = NULL;
    *literal = *rest;
    for (size_t i = 0; i < rest->len; i++) {
        const char *at = rest->data + i;
        if (*at == '}' && open && at > open + 1) {
            literal->len = (size_t)(open - rest->data);
            *hole = (struct hole){.text = {open, i + 1 - literal->len}};
            hole->name = (struct bytes){open + 1, hole->text.len - 2};
            hole->kind = kind_of(bytes_split(&hole->name, '.'), hole);
            *rest = bytes_skip(*rest, i + 1);
            return true;
        }
        if (strchr("{} \t\n\"", *at))
            open = *at == '{' ? at : NULL;
    }
    *rest = NO_BYTES;
    return false;
}

bool template_next_string(struct bytes *rest, struct bytes *between, struct buffer *text)
{
    *between = *rest;
    for (size_t i = 0; i < rest->len; i++) {
        if (rest->data[i] != '"')
            continue;
        size_t start = i++;
        while (rest->data[i] != '"')
            i += rest->data[i] == '\\' ? 2 : 1;
        if (bytes_starts_with(bytes_skip(*rest, i + 1), ":"))
            continue;
        between->len = start;
        text->len = 0;
        scan_string_decode((struct bytes){rest->data + start, i + 1 - start}, text);
        *rest = bytes_skip(*rest, i + 1);
        return true;
    }
    *rest = NO_BYTES;
    return false;
}

void template_visit(const char *template, void (*visit)(const struct hole *hole, void *context),
                    void *context)
{
    struct bytes rest = bytes_of(template);
    struct bytes skipped;
    struct hole hole;
    struct buffer text = {0};
    if (!bytes_starts_with(rest, "{"))
        while (template_next(&rest, &skipped, &hole))
            visit(&hole, context);
    while (template_next_string(&rest, &skipped, &text))
        for (struct bytes string = buffer_bytes(&text); template_next(&string, &skipped, &hole);)
            visit(&hole, context);
    buffer_free(&text);
}
