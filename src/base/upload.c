#include "base/upload.h"

#include <stdio.h>

bool body_is_compressed(const struct headers *headers)
{
    struct bytes coding = headers_get(headers, "content-encoding");
    return coding.len > 0 && !bytes_is_caseless(coding, "identity");
}

/* A parameter of a header's value, without its quotes. */
static struct bytes parameter_of(struct bytes rest, const char *wanted)
{
    bytes_split(&rest, ';');
    while (rest.len > 0) {
        struct bytes name = bytes_trim(bytes_split(&rest, '='));
        rest = bytes_trim(rest);
        bool quoted = bytes_starts_with(rest, "\"");
        rest = bytes_skip(rest, quoted);
        struct bytes value = bytes_split(&rest, quoted ? '"' : ';');
        if (bytes_is_caseless(name, wanted))
            return quoted ? value : bytes_trim(value);
        if (quoted)
            bytes_split(&rest, ';');
    }
    return NO_BYTES;
}

/* Other text may start with the boundary too, so what follows it counts. */
static bool starts_with_delimiter(const struct upload *form, struct bytes text)
{
    if (text.len == 0 || text.data[0] != '-' || !bytes_starts_with(text, form->delimiter))
        return false;
    struct bytes after = bytes_skip(text, strlen(form->delimiter));
    if (bytes_starts_with(after, "--"))
        return true;
    while (after.len > 0 && (after.data[0] == ' ' || after.data[0] == '\t'))
        after = bytes_skip(after, 1);
    return bytes_starts_with(after, "\r\n") || bytes_starts_with(after, "\n");
}

/* text from the dashes of its first delimiter that follows a line end; empty when it has none. */
static struct bytes from_delimiter(const struct upload *form, struct bytes text)
{
    do
        bytes_split(&text, '\n');
    while (text.len > 0 && !starts_with_delimiter(form, text));
    return text;
}

bool upload_open(const struct headers *headers, struct bytes body, struct upload *form)
{
    struct bytes type = headers_get(headers, "content-type");
    if (!bytes_starts_with_caseless(type, "multipart/form-data") || body_is_compressed(headers))
        return false;
    struct bytes boundary = parameter_of(type, "boundary");
    if (boundary.len == 0 || boundary.len > BOUNDARY_MAX)
        return false;
    snprintf(form->delimiter, sizeof form->delimiter, "--%.*s", BYTES_ARG(boundary));
    form->rest = starts_with_delimiter(form, body) ? body : from_delimiter(form, body);
    form->closed = false;
    return true;
}

bool upload_next(struct upload *form, struct upload_part *part)
{
    struct bytes start = form->rest;
    form->closed = bytes_starts_with(bytes_skip(start, strlen(form->delimiter)), "--");
    if (form->closed)
        return false;
    form->rest = from_delimiter(form, start);
    if (form->rest.len == 0)
        return false;

    *part = (struct upload_part){.whole = bytes_take(start, start.len - form->rest.len)};
    struct bytes rest = part->whole;
    bool crlf = bytes_ends_with(bytes_split(&rest, '\n'), "\r");
    part->head = rest;
    for (struct bytes line; (line = bytes_trim(bytes_split(&rest, '\n'))).len > 0;)
        if (bytes_starts_with_caseless(line, "content-disposition:"))
            part->name = parameter_of(line, "name");
    part->head.len -= rest.len;
    /* The line end before a delimiter belongs to it. */
    size_t line_end = crlf && bytes_ends_with(rest, "\r\n") ? 2 : 1;
    if (rest.len >= line_end)
        part->value = bytes_take(rest, rest.len - line_end);
    return true;
}
