/* compression.h: makes a request that was refused for its size fit. It keeps, in a store that calls
 * share, the summaries of what it drops and the room that it has found. On any thread. */
#pragma once
#include "api/outline.h"
#include "base/digest.h"
#include "translate/translate.h"

struct refusal {
    size_t target;
    struct overflow overflow;
};

struct compression_order {
    enum dialect dialect;
    struct bytes body;    /* the client's */
    struct bytes refused; /* that, or an earlier compression of it */
    struct refusal refusals[MAX_TARGETS];
    size_t refusal_count;
    bool keeps_two; /* see cut_order */

    const struct target *summarizer; /* optional */
    struct bytes summary_model;
    struct digest scope; /* whose conversation it is */
    struct reasoning_store *store;
    struct memory_budget *budget;
};

struct compression {
    const char *obstacle;   /* static words on why it cannot be done, or NULL */
    struct refusal answers; /* the one that it was aimed at */
    struct aim aim;
    struct cut cut;
    struct outline outline;
    struct digest room_name;

    struct digest summary_name; /* of all that is dropped */
    struct buffer summary;      /* escaped; the best that is known */
    size_t summarized;          /* the turns that it covers */
};

/* Chooses the cut, for the target with the most room. Free the compression either way. */
bool compression_plan(struct compression *compression, const struct compression_order *order);

/* Whether turns are dropped that no known summary covers, and there is room for one. */
bool compression_lacks_summary(const struct compression *compression);

/* A request for that summary, in Anthropic's API. False when memory is refused. */
bool compression_ask_summary(const struct compression *compression,
                             const struct compression_order *order, struct held *request);

/* Takes and keeps the summary in the answer to that request. False when it holds none. */
bool compression_take_summary(struct compression *compression,
                              const struct compression_order *order, struct bytes answer);

bool compression_write(struct compression *compression, struct held *out);

/* The request was accepted, so the conversation's next turn can aim at the same room. */
void compression_confirm(const struct compression *compression, struct reasoning_store *store);

/* Frees all but what compression_confirm needs. */
void compression_free(struct compression *compression);
