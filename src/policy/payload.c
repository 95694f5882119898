#include "policy/payload.h"

#include "base/pointer.h"
#include "policy/canonical.h"
#include "policy/form.h"

static bool is_closed(struct upload upload)
{
    struct upload_part part;
    while (upload_next(&upload, &part))
        ;
    return upload.closed;
}

struct payload payload_of(const struct headers *headers, struct bytes body)
{
    struct payload opaque = {.kind = PAYLOAD_OPAQUE, .text = body};
    struct bytes value;
    if (scan_document(body, &value) == SCAN_OK)
        return (struct payload){.kind = PAYLOAD_JSON, .text = value};
    if (!headers || body.len == 0 || body_is_compressed(headers))
        return opaque;
    struct bytes type = headers_get(headers, "Content-Type");
    if (bytes_starts_with_caseless(type, "application/x-www-form-urlencoded"))
        return (struct payload){.kind = PAYLOAD_FORM, .text = body};
    struct payload multipart = {.kind = PAYLOAD_MULTIPART, .text = body};
    return upload_open(headers, body, &multipart.upload) && is_closed(multipart.upload) ? multipart
                                                                                        : opaque;
}

/* The name that a pointer has in a form: a[b][0] for /a/b/0. */
static struct buffer field_name(struct bytes pointer)
{
    struct buffer name = {0};
    for (bool nested = false; pointer.len > 0; nested = true) {
        buffer_append_text(&name, nested ? "[" : "");
        pointer_take_step(&pointer, &name);
        buffer_append_text(&name, nested ? "]" : "");
    }
    return name;
}

static bool form_field(const struct payload *payload, struct bytes pointer, struct buffer *out)
{
    struct buffer name = field_name(pointer);
    struct form form = form_open(payload);
    size_t start = out->len;
    bool found = false;
    while (form_next(&form)) {
        if (!bytes_equal(form.name, buffer_bytes(&name)))
            continue;
        found = true;
        out->len = start; /* the last counts, as in JSON */
        buffer_append(out, form.value);
    }
    form_close(&form);
    buffer_free(&name);
    return found;
}

bool payload_field(const struct payload *payload, struct bytes pointer, struct buffer *out,
                   bool *is_string)
{
    bool is_json = payload->kind == PAYLOAD_JSON;
    struct bytes value = is_json ? pointer_find(payload->text, pointer) : NO_BYTES;
    if (is_string)
        *is_string = !is_json || scan_kind(value) == SCAN_STRING;
    if (!is_json)
        return payload->kind != PAYLOAD_OPAQUE && form_field(payload, pointer, out);
    if (scan_kind(value) == SCAN_STRING)
        scan_string_decode(value, out);
    else
        buffer_append(out, value);
    return value.len > 0;
}

/* Adds the fields at the pointer and below it; false when there are none. */
static bool add_fields(const struct payload *payload, struct bytes pointer,
                       struct canonical *canonical)
{
    struct buffer name = field_name(pointer);
    struct form form = form_open(payload);
    bool found = false;
    while (form_next(&form)) {
        struct bytes below = bytes_skip(form.name, name.len);
        if (pointer.len > 0 &&
            (!bytes_equal(bytes_take(form.name, name.len), buffer_bytes(&name)) ||
             (below.len > 0 && below.data[0] != '[')))
            continue;
        found = true;
        canonical_add_field(canonical, form.name, form.head, form.value);
    }
    form_close(&form);
    buffer_free(&name);
    return found;
}

bool payload_digest_field(const struct payload *payload, struct bytes pointer,
                          struct digester *digester)
{
    struct canonical canonical = {.workspace = payload->workspace};
    bool is_json = payload->kind == PAYLOAD_JSON;
    struct bytes value = is_json ? pointer_find(payload->text, pointer) : NO_BYTES;
    if (value.len > 0)
        canonical_add_json(&canonical, value);
    else if (is_json || payload->kind == PAYLOAD_OPAQUE ||
             !add_fields(payload, pointer, &canonical))
        return false;
    digester_add(digester, is_json ? BYTES("json") : BYTES("form"));
    canonical_finish(&canonical, digester);
    return true;
}

void payload_digest(const struct payload *payload, struct digester *digester)
{
    if (payload_digest_field(payload, NO_BYTES, digester))
        return;
    /* A multipart body without parts is nothing but its boundary. */
    digester_add(digester, BYTES("bytes"));
    digester_add(digester, payload->kind == PAYLOAD_OPAQUE ? payload->text : NO_BYTES);
}
