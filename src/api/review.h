/* review.h: holds a whole answer to what its request asked for. A stream is reviewed as the whole
 * answer that its events add up to. */
#pragma once
#include "api/expectation.h"
#include "base/held.h"
#include "schema/schema.h"

/* From best to worst. */
enum quality { QUALITY_GOOD, QUALITY_MENDED, QUALITY_FAULTY };

/* Start it as {.mended.budget = ...}. */
struct review {
    enum quality quality;
    const char *words; /* static, so safe to log: what was mended or is wrong; NULL when good */
    /* QUALITY_MENDED: the answer, with only the strings and values at fault replaced. Text is
     * replaced only when JSON was expected. */
    struct held mended;

    /* The rest is for QUALITY_FAULTY. It quotes the model, so it is never logged. */
    size_t choice; /* the first that is faulty */
    /* JSON: an array of faults for each of that choice's calls, or for its text if it has none.
     * Empty when the only fault is that the budget had no room for a mend. */
    struct buffer feedback;
    struct schema_report faults; /* of the first faulty call, or of the text */
    char tool[SCHEMA_TEXT_SIZE]; /* that call's; may be empty */
};

/* An answer that was stopped by the token limit or a filter, a refusal, and a turn that is only
 * paused are all good: asking again would not help, and each says itself what it is. Clients write
 * the schemas, so one that does not compile, or cannot be decided, checks nothing.
 *
 * An Anthropic tool call whose input is no JSON object is written with the text as a string:
 * "input": "{\"a\": ". */
void review_answer(const struct expectation *expected, struct bytes answer, struct review *review);

/* Leaves it as at its start. */
void review_free(struct review *review);
