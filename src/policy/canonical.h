/* canonical.h: one spelling for each meaning, made only to be digested. Stored records depend on
 * every byte of it. */
#pragma once
#include "base/buffer.h"
#include "base/digest.h"
#include "base/held.h"

/* What the working memory is charged to. */
struct workspace {
    struct memory_budget *budget;
    bool exhausted; /* the budget refused, so the digests mean nothing */
};

/* Zero it to start. */
struct canonical {
    struct buffer text;
    struct buffer members; /* where each member of the open sets lies in text */
    struct buffer scratch;
    struct workspace *workspace; /* optional */
    size_t charged;
};

/* value is bare JSON that scan_document has passed. */
void canonical_add_json(struct canonical *canonical, struct bytes value);

/* A field of a form. Their order counts only among those of one name, or of one list. */
void canonical_add_field(struct canonical *canonical, struct bytes name, struct bytes head,
                         struct bytes value);

/* Adds it all as one part, and frees it. */
void canonical_finish(struct canonical *canonical, struct digester *digester);
