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

struct form form_open(const struct payload *payload)
{
    return (struct form){.rest = payload->text,
                         .is_upload = payload->kind == PAYLOAD_MULTIPART,
                         .upload = payload->upload};
}

static bool next_part(struct form *form)
{
    struct upload_part part;
    if (!upload_next(&form->upload, &part))
        return false;
    form->name = part.name;
    form->head = part.head;
    form->value = part.value;
    return true;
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
    return form->is_upload ? next_part(form) : next_pair(form);
}

void form_close(struct form *form)
{
    buffer_free(&form->name_text);
    buffer_free(&form->value_text);
}
