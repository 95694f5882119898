#include "policy/form.h"

#include "base/url.h"

void form_decode(struct buffer *out, struct bytes text)
{
    bool ends_in_plus = bytes_ends_with(text, "+");
    while (text.len > 0) {
        url_decode(out, bytes_split(&text, '+'));
        if (text.len > 0 || ends_in_plus)
            buffer_append_char(out, ' ');
    }
}

struct bytes header_parameter(struct bytes value, const char *name)
{
    bytes_split(&value, ';');
    while (value.len > 0) {
        bool wanted = bytes_is_caseless(bytes_trim(bytes_split(&value, '=')), name);
        value = bytes_trim(value);
        bool quoted = bytes_starts_with(value, "\"");
        value = bytes_skip(value, quoted);
        struct bytes text = quoted ? bytes_split(&value, '"') : NO_BYTES;
        struct bytes bare = bytes_trim(bytes_split(&value, ';'));
        if (wanted)
            return quoted ? text : bare;
    }
    return NO_BYTES;
}

/* Takes what precedes the mark off *rest, and the mark too. */
static bool take_until(struct bytes *rest, struct bytes mark, struct bytes *taken)
{
    const char *found = bytes_find(*rest, mark);
    if (!found)
        return false;
    *taken = bytes_take(*rest, (size_t)(found - rest->data));
    *rest = bytes_skip(*rest, taken->len + mark.len);
    return true;
}

struct form form_open(const struct payload *payload)
{
    struct form form = {.rest = payload->text};
    if (payload->kind != PAYLOAD_MULTIPART)
        return form;
    buffer_printf(&form.delimiter, "\r\n--%.*s", BYTES_ARG(payload->boundary));
    const char *at_start = buffer_text(&form.delimiter) + 2;
    struct bytes preamble;
    if (bytes_starts_with(form.rest, at_start))
        form.rest = bytes_skip(form.rest, strlen(at_start));
    else if (!take_until(&form.rest, buffer_bytes(&form.delimiter), &preamble))
        form.rest = NO_BYTES;
    return form;
}

static struct bytes part_name(struct bytes head)
{
    while (head.len > 0) {
        struct bytes line = bytes_split(&head, '\n');
        if (bytes_starts_with_caseless(line, "Content-Disposition:"))
            return header_parameter(line, "name");
    }
    return NO_BYTES;
}

static bool next_part(struct form *form)
{
    if (bytes_starts_with(form->rest, "--"))
        return false;
    form->malformed = !bytes_starts_with(form->rest, "\r\n") ||
                      !take_until(&form->rest, buffer_bytes(&form->delimiter), &form->value) ||
                      !take_until(&form->value, BYTES("\r\n\r\n"), &form->head);
    if (!form->malformed)
        form->name = part_name(form->head);
    return !form->malformed;
}

static bool next_pair(struct form *form)
{
    struct bytes pair = NO_BYTES;
    while (pair.len == 0 && form->rest.len > 0)
        pair = bytes_split(&form->rest, '&');
    if (pair.len == 0)
        return false;
    form->name_text.len = form->value_text.len = 0;
    form_decode(&form->name_text, bytes_split(&pair, '='));
    form_decode(&form->value_text, pair);
    form->name = buffer_bytes(&form->name_text);
    form->value = buffer_bytes(&form->value_text);
    return true;
}

bool form_next(struct form *form)
{
    return form->delimiter.len > 0 ? next_part(form) : next_pair(form);
}

void form_close(struct form *form)
{
    buffer_free(&form->delimiter);
    buffer_free(&form->name_text);
    buffer_free(&form->value_text);
}
