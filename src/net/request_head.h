/* request_head.h: what a request's head means, and the reasons to refuse one. No I/O. */
#pragma once
#include "net/exchange.h"

#include <llhttp.h>

enum { MAX_HEADER_FIELDS = 256 };

struct refusal {
    int status; /* 0: none */
    const char *why;
};

#define NO_REFUSAL ((struct refusal){0, NULL})

struct request_terms {
    int64_t length; /* as stated, else 0 */
    bool chunked;
    bool http_1_0;
    bool keep_alive;
    bool expects_continue;
};

/* Fills in the method, path and query from the first line, which is all that a refused head needs
 * in order to get its error in the right envelope. */
struct refusal request_line_read(struct bytes head, struct http_request *request);

/* head is whole, with CR LF line ends and no folded line; request borrows from it. Leaves http
 * just behind the head, for a chunked body to go on from. */
struct refusal request_head_read(struct bytes head, llhttp_t *http, struct http_request *request,
                                 struct request_terms *terms);
