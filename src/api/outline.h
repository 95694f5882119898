/* outline.h: a request's conversation as turns that can each be dropped whole, and the request
 * with some of them shortened or dropped. All else stays the client's own bytes. */
#pragma once
#include "api/dialect.h"
#include "base/held.h"
#include "policy/cut.h"

enum speaker {
    SPEAKER_SYSTEM, /* and whatever else must never go */
    SPEAKER_USER,
    SPEAKER_MODEL,
    SPEAKER_TOOL,
};

/* A message, or an item of a Responses input. */
struct outline_item {
    struct bytes json;
    enum speaker speaker;
};

/* Borrows from the body. The items before the first turn are the opening, which always stays: the
 * system prompt and the first user message. */
struct outline {
    struct bytes body;
    int64_t max_output; /* 0 when the request sets none */
    bool in_bytes;      /* sizes count an attachment by its length */
    bool marked;        /* it was compressed before, and the opening ends with that marker */
    const struct outline_item *items;
    size_t item_count;
    struct turns turns;
    struct held item_storage;
    struct held turn_storage;
};

enum outline_result { OUTLINE_DONE, OUTLINE_NO_HISTORY, OUTLINE_HELD_ELSEWHERE, OUTLINE_NO_MEMORY };

bool outline_knows(enum dialect dialect);

/* body is a well-formed JSON object. Free the outline whatever the result. */
enum outline_result outline_read(struct outline *outline, enum dialect dialect, struct bytes body,
                                 bool in_bytes, struct memory_budget *budget);
void outline_free(struct outline *outline);

/* The size of the marker, without a summary, at most. */
enum { OUTLINE_MARKER_TOKENS = 56 };

struct summary_text {
    struct bytes escaped; /* the inside of a JSON string; empty for none */
    bool partial;         /* it covers only the earlier of the dropped turns */
};

/* False when memory is refused. */
bool outline_write(const struct outline *outline, const struct cut *cut,
                   struct summary_text summary, struct held *out);
