/* stitch.h: makes one stream for a client out of the streams of several rounds, all in its API.
 *
 * Prose and reasoning pass as they come. A tool call, structured output and the ending are held,
 * with all that follows them, until the round has ended: they are then released, replaced or
 * dropped. The round that opens the client's stream passes byte for byte. Later ones are written
 * anew, as more of the same answer. */
#pragma once
#include "api/dialect.h"
#include "policy/ledger.h"
#include "policy/seam.h"

struct stitch_order {
    enum dialect dialect;
    bool structured; /* the text is JSON, which cannot be spliced */
    uint64_t seed;   /* for ids */
    struct memory_budget *budget;
    /* For what a client may refer to later: see items.h. */
    struct reasoning_store *store;
    uint64_t client;
};

bool stitcher_knows(enum dialect dialect);
struct stitcher *stitcher_new(const struct stitch_order *order);
void stitcher_free(struct stitcher *stitcher);

/* events are whole ones. Appends what the client may have now. False when memory is refused, here
 * and below; the stitcher is then of no more use. */
bool stitcher_add(struct stitcher *stitcher, struct bytes events, struct buffer *out);

/* Before a round's first event: its prose is held too, unless the client's stream has begun. */
void stitcher_hold_all(struct stitcher *stitcher);

/* Whether anything has been given out. */
bool stitcher_has_begun(const struct stitcher *stitcher);

/* A measure of the work in the functions below, in bytes. */
size_t stitcher_size(const struct stitcher *stitcher);

/* The sequence_number that the next event to a Responses client would have. */
int64_t stitcher_next_sequence(const struct stitcher *stitcher);

/* Whether every event of the round had a place in its answer. */
bool stitcher_has_answer(const struct stitcher *stitcher);

/* The round is complete: appends its own answer, as a request for no stream would have got it. */
bool stitcher_write_answer(struct stitcher *stitcher, struct buffer *out);

/* The round is complete, and the only one. Moves what was held to an empty *out, as it came. */
void stitcher_release(struct stitcher *stitcher, struct held *out);

struct stitched_ending {
    struct bytes mended;  /* optional: in place of the round's own answer */
    struct usage earlier; /* of the rounds before it */
    struct bytes note;    /* optional: the JSON of `_breakwater` */
};

/* Whether the round had nothing that we could not write anew. */
bool stitcher_can_conclude(const struct stitcher *stitcher);

/* The round is complete. Appends the rest of its answer, and an ending that tells of all rounds. */
bool stitcher_conclude(struct stitcher *stitcher, const struct stitched_ending *ending,
                       struct buffer *out);

/* The round began again from the top, which showed only once some words had come twice. */
void stitcher_note_doubling(struct stitcher *stitcher);

/* The round was cut. NULL, or static words on why no other can take up what the client has. */
const char *stitcher_obstacle(const struct stitcher *stitcher);

/* The round is complete. NULL, or static words on why it has not made a cut answer whole. */
const char *stitcher_shortfall(struct stitcher *stitcher);

/* Drops what was held, and awaits another round. anew: that one will answer from the start. */
bool stitcher_next_round(struct stitcher *stitcher, bool anew);

/* The prose that the client had when this round began, as UTF-8, since the last start anew. */
struct bytes stitcher_said(const struct stitcher *stitcher);

/* The name, as JSON, of the tool whose call was cut; may be empty. */
struct bytes stitcher_cut_call(const struct stitcher *stitcher);

/* Before the round's first event, if its request had that prose as a prefill. */
void stitcher_expect_prefilled(struct stitcher *stitcher);

/* How many bytes the later rounds repeated, and the client was spared. */
size_t stitcher_trimmed(const struct stitcher *stitcher);
