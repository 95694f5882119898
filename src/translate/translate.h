/* translate.h: a conversation in one API, made fit for a target that may speak another, and that
 * target's answer made fit for the client. */
#pragma once
#include "api/stream.h"
#include "base/headers.h"

/* Reasoning that a client's API has no field for, kept until its next turn. Bounded, and any
 * thread may use it. Losing an entry never makes a request invalid. */
struct reasoning_store *reasoning_store_new(uint64_t seed);
void reasoning_store_free(struct reasoning_store *store);

struct translation_order {
    enum dialect from;
    enum dialect to;
    const struct route *route;
    const struct target *target;
    struct bytes body;  /* the client's: a well-formed JSON object */
    struct bytes model; /* the one to ask the target for */
    bool stream;
    bool moved;             /* the target is not the first of its route */
    bool strip_reasoning;   /* the target has refused the reasoning in this history */
    bool prefilled;         /* its last assistant turn is ours, for the model to go on from */
    bool reviewed;          /* reflection checks the answer before the client sees it */
    const char *request_id; /* ids that we make up derive from it */
    uint64_t client;        /* stands for its credentials: what is kept for one, no other gets */
    int64_t wall_ms;
    struct reasoning_store *store;
    struct memory_budget *budget;
};

/* The dialect in which to address the target for this request; DIALECT_NONE when it has none that
 * will do. Reads all of order but `to`. */
enum dialect translate_choose_dialect(const struct translation_order *order);

/* What follows the upstream's url for a request that was translated, before /v1 is mended. */
const char *translate_path(const struct translation_order *order);

/* Whether the request is to go through translate_request. Cheap, and false for a first target of
 * the client's own API, unless a search of the text shows what another target left in it. */
bool translate_is_needed(const struct translation_order *order);

/* Whether a header of the client's means nothing, or harm, to a target of another API. */
bool translate_drops_header(const struct translation_order *order, struct bytes name);

/* Adds what the target's API requires and headers lacks. The text is static. */
void translate_add_headers(const struct translation_order *order, struct headers *headers);

enum translate_result {
    TRANSLATE_DONE,
    TRANSLATE_UNCHANGED,
    TRANSLATE_UNABLE,    /* the target cannot honour it, or we do not know what a part means */
    TRANSLATE_MALFORMED, /* no API would take it */
    TRANSLATE_NO_MEMORY,
};

struct translated_request {
    struct held body; /* before the target's set and drop */
    /* With UNABLE and MALFORMED: the field and what is wrong. It is logged, so no prompt. */
    char problem[DETAIL_SIZE];
    /* Set with DONE when the dialects differ. Also set, with DONE or UNCHANGED, for a chat request
     * with tools to Gemini. It borrows nothing from the order's bytes. */
    struct translation *answer;
};

/* Across dialects, translates. Within one, only removes reasoning that the target did not make,
 * adds its note, drops its drop_tools and, when moved, mends what it is known to refuse. Linear in
 * the body, and safe on any thread. */
enum translate_result translate_request(const struct translation_order *order,
                                        struct translated_request *out);

/* An answer in the client's own API passes untouched, so its signed reasoning does not say who made
 * it. When that is not the provider of the route's first such target, a watch remembers it. On
 * a route with a fallback, it also keeps the items that a Responses provider stores. */
struct watch {
    struct reasoning_store *store; /* NULL: there is nothing to watch for */
    enum dialect dialect;
    char maker[32];                /* empty: its signatures are not watched */
    const struct upstream *holder; /* NULL: its items are not kept */
    uint64_t client;
};

struct watch translate_watch_for(const struct translation_order *order);

/* answer is a whole body, or one event. */
void translate_watch(const struct watch *watch, struct bytes answer);

void translation_free(struct translation *translation);

enum translation_status {
    TRANSLATION_OK,
    TRANSLATION_BROKEN, /* see translation_problem */
    TRANSLATION_NO_MEMORY,
};

/* Static words, such as "tool arguments are not JSON". */
const char *translation_problem(const struct translation *translation);

/* Appends a good whole answer in the client's dialect: as JSON, or as a complete stream if the
 * client asked for one. */
enum translation_status translation_whole(struct translation *translation, struct bytes body,
                                          struct buffer *out);

/* Appends the whole SSE events, often none, that one event of the target's stream becomes. Not for
 * errors or garbled events. Nothing that tells a client "complete" is written here. */
enum translation_status translation_event(struct translation *translation,
                                          const struct stream_event *event, struct buffer *out);

/* The target's stream was complete: appends what was held back, and the ending. usage is final,
 * and may be an estimate. */
enum translation_status translation_end(struct translation *translation, const struct usage *usage,
                                        struct buffer *out);

/* The sequence_number that the next event to a Responses client would have. */
int64_t translation_next_sequence(const struct translation *translation);
