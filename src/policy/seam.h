/* seam.h: finds where a continuation stops repeating the text that the client already has. The
 * result does not depend on how the continuation is split, and the work is linear in both texts. */
#pragma once
#include "base/held.h"

enum seam_kind {
    SEAM_PREFILLED, /* the model was given the text, less its last blanks, as its own beginning */
    SEAM_ASKED,     /* it was shown the text, and asked to go on */
};

enum seam_step { SEAM_WAITS, SEAM_FOUND, SEAM_NO_MEMORY };

struct seam {
    enum seam_kind kind;
    enum { SEAM_MATCHING, SEAM_SEEKING, SEAM_PAST_MARK, SEAM_IN_BLANKS, SEAM_DECIDED } state;
    struct bytes words;  /* what was said, without the blanks around it */
    struct bytes blanks; /* those after it, that the continuation has not yet repeated */
    size_t anchor;       /* optional: the length of the seam_anchor that was asked for */
    struct held pending; /* the continuation so far */
    size_t lead;         /* the blanks that it begins with */
    struct held borders; /* for Knuth-Morris-Pratt: a uint32_t for each byte that has matched */
    size_t passed;       /* of words */
    size_t matched;      /* of the continuation, ending there */
    size_t common;       /* how far both agree from the top */
    size_t sought;       /* of pending */
    size_t trimmed;      /* of pending; final with SEAM_FOUND */
};

/* said is UTF-8, and is borrowed. */
struct seam seam_start(enum seam_kind kind, struct bytes said, struct memory_budget *budget);

/* last: no more will follow, so it does not wait. Not after SEAM_FOUND. */
enum seam_step seam_add(struct seam *seam, struct bytes text, bool last);

/* With SEAM_FOUND: the new text among all that was added. What follows it is new too. */
static inline struct bytes seam_rest(const struct seam *seam)
{
    return bytes_skip(held_bytes(&seam->pending), seam->trimmed);
}

void seam_free(struct seam *seam);

/* The last words of said, for the model to begin with: they are trimmed for certain, and the blank
 * after them is the model's own. Empty where the text repeats itself, and they would be kept. */
struct bytes seam_anchor(struct bytes said, struct memory_budget *budget);

/* Whether said ends as a finished text may: in a stop, a closing mark or a line break. */
bool seam_looks_finished(struct bytes said);
