/* payload.h: what a request's body says, however it is spelt. */
#pragma once
#include "base/buffer.h"
#include "base/digest.h"
#include "base/upload.h"

enum payload_kind { PAYLOAD_OPAQUE, PAYLOAD_JSON, PAYLOAD_FORM, PAYLOAD_MULTIPART };

/* Borrows from the body and the headers. */
struct payload {
    enum payload_kind kind;
    struct bytes text;           /* for JSON, the bare value */
    struct upload upload;        /* for multipart: at its first part */
    struct workspace *workspace; /* optional: for its digests */
};

/* A body that is well-formed JSON counts as JSON whatever its Content-Type. */
struct payload payload_of(const struct headers *headers, struct bytes body);

/* Appends the field at a JSON pointer, if it is there: a string decoded, any other value as its
 * JSON. A form's field `a[b]` is at /a/b, and at /a[b]. *is_string is optional. */
bool payload_field(const struct payload *payload, struct bytes pointer, struct buffer *out,
                   bool *is_string);

/* Adds its meaning: the same for any order of keys or form fields, blanks, escapes, spelling of a
 * number, or multipart boundary. Records depend on it, so it must never change. */
void payload_digest(const struct payload *payload, struct digester *digester);

/* The same for one field. False, with nothing added, when it is not there. */
bool payload_digest_field(const struct payload *payload, struct bytes pointer,
                          struct digester *digester);
