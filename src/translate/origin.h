/* origin.h: who made the parts of a history that came to the client untranslated, and so bear no
 * seal. Signed reasoning is taken for that of the route's home, its first target of the client's
 * API, unless translate_watch saw it come from another. */
#pragma once
#include "translate/marks.h"
#include "translate/translate.h"

struct home {
    const struct upstream *upstream;
    struct maker maker;
};

struct home home_of(const struct translation_order *order);

/* signature is a span. */
struct maker maker_of_signature(const struct translation_order *order, const struct home *home,
                                struct bytes signature);

/* Whether another target of the route may speak the same API as this one. */
bool has_rival_of_same_api(const struct translation_order *order);

/* The rest searches text without parsing it, to decide cheaply whether a closer look is due. */

/* Finds the next member of this name, which is given in quotes, at any depth. *span is its value
 * if that is a string, else nothing. */
bool next_member_named(struct bytes *rest, const char *quoted_name, struct bytes *span);
bool has_member_named(struct bytes text, const char *quoted_name);

/* Whether the body has a seal, an id that we made up, or reasoning that was seen coming from a
 * fallback. */
bool shows_marks(const struct translation_order *order);
