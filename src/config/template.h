/* template.h: the holes in verify.get and verify.arguments, such as {body.ref}. */
#pragma once
#include "base/buffer.h"

enum { HOLE_MAX = 256 }; /* of a known hole, braces included */

enum hole_kind { HOLE_UNKNOWN, HOLE_BODY, HOLE_KEY, HOLE_PATH, HOLE_QUERY, HOLE_HEADER };

struct hole {
    enum hole_kind kind;
    struct bytes text; /* with its braces */
    struct bytes name; /* what follows the first dot */
    int64_t segment;   /* HOLE_PATH: from 1 */
};

/* Takes the next hole off *rest, and the text before it. When there is none, *literal is all that
 * was left. Braces with a blank or a quote between them are text. */
bool template_next(struct bytes *rest, struct bytes *literal, struct hole *hole);

/* The same for the string values of compact JSON; text is set to the string's meaning. */
bool template_next_string(struct bytes *rest, struct bytes *between, struct buffer *text);

/* Visits each hole of a path, or of a JSON object's strings. template is optional. */
void template_visit(const char *template, void (*visit)(const struct hole *hole, void *context),
                    void *context);
