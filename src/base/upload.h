/* upload.h: walks the parts of a multipart/form-data body in place. */
#pragma once
#include "base/headers.h"

enum { BOUNDARY_MAX = 200 }; /* the standard says 70 */

struct upload {
    char delimiter[BOUNDARY_MAX + 3]; /* two dashes and the boundary */
    struct bytes rest;                /* from the dashes that begin the next part, or the end */
    bool closed;                      /* the walk has reached the closing delimiter */
};

struct upload_part {
    struct bytes whole; /* from its delimiter up to the next one */
    struct bytes head;  /* its header lines */
    struct bytes name;
    struct bytes value;
};

/* False when the request is not such an upload, or is compressed. */
bool upload_open(const struct headers *headers, struct bytes body, struct upload *form);

/* False at the end, and for a part that has no end: form->closed tells which. */
bool upload_next(struct upload *form, struct upload_part *part);

bool body_is_compressed(const struct headers *headers);
