/* error_body.h: the parts of an error, wherever its provider puts them. */
#pragma once
#include "base/buffer.h"

enum { ERROR_CODES_MAX = 8 }; /* the places in which a code is looked for */

/* Borrows from the body. */
struct error_body {
    bool is_json;
    bool from_cloudflare;
    /* Identifiers, the most particular first: a reason, a code, a type. */
    struct bytes codes[ERROR_CODES_MAX];
    size_t code_count;
    int status; /* the HTTP status that the body states, or 0 */

    /* These are JSON, and may be absent. */
    struct bytes message;
    struct bytes details;  /* Google's list, or Anthropic's object */
    struct bytes metadata; /* OpenRouter's */
    struct bytes retry_after;

    struct bytes text; /* a body that is plain text: no JSON, page or binary */
};

/* body is any bytes: a whole answer, or the data of an event. */
struct error_body error_body_read(struct bytes body);

/* Appends at most max bytes of the explanation. */
void error_body_words(const struct error_body *error, size_t max, struct buffer *out);

/* The member called name in the first of Google's details that has one. */
struct bytes error_body_detail(const struct error_body *error, const char *name);
