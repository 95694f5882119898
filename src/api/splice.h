/* splice.h: changes top-level fields of a request and leaves every other byte as it is. */
#pragma once
#include "base/headers.h"
#include "base/held.h"
#include "config/config.h"

struct splice {
    struct bytes model;             /* empty: leave it */
    const struct pair_list *set;    /* optional; replaces or adds, and wins over model and drop */
    const struct string_list *drop; /* optional */
};

enum splice_result { SPLICE_DONE, SPLICE_UNCHANGED, SPLICE_IMPOSSIBLE, SPLICE_NO_MEMORY };

/* object is a well-formed JSON object. out gets the new body only with SPLICE_DONE. */
enum splice_result splice_json(struct bytes object, const struct splice *changes, struct held *out);

/* The same for a multipart/form-data upload, whose fields are its parts. SPLICE_IMPOSSIBLE when
 * the request is no such upload. */
enum splice_result splice_form(const struct headers *headers, struct bytes body,
                               const struct splice *changes, struct held *out);

/* Appends body with the pieces in place of span, which is a part of it. False when memory is
 * refused. */
bool splice_span(struct bytes body, struct bytes span, const struct bytes *pieces, size_t count,
                 struct held *out);
