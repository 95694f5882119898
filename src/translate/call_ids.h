/* call_ids.h: gives each tool call of a history an id that the target takes, and each result the
 * id of its call. A new id depends only on what precedes it, so prompt caches keep working. */
#pragma once
#include "translate/arena.h"
#include "translate/quirks.h"

struct call_ids {
    struct table uses;
    enum id_shape shape;
    bool unique; /* whatever the shape asks */
    size_t unanswered;
};

struct open_call {
    struct bytes id; /* for the target */
    void *owner;
    struct open_call *next;
};

/* The shape that a target's ids must have: its provider's, or else its API's. */
enum id_shape id_shape_of(const struct quirks *quirks, enum dialect dialect);
bool id_fits(enum id_shape shape, struct bytes id);

/* id must outlive the table. */
struct bytes call_ids_open(struct call_ids *ids, struct bytes id, void *owner);

/* The earliest unanswered call that had this id, or NULL. */
const struct open_call *call_ids_answer(struct call_ids *ids, struct bytes id);
