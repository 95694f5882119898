/* translation.h: one answer on its way from a target's API to the client's, as blocks that belong
 * to neither. A reader adds to the blocks in whatever order the target sends them. A writer gets
 * them one after another: the first unfinished one as it grows, while those behind it wait.
 *
 * The first problem sticks, so readers and writers report what they find and go on. */
#pragma once
#include "translate/arguments.h"
#include "translate/codec.h"

enum {
    ANSWER_MAX_BLOCKS = 8192,
    ANSWER_MAX_HELD = 64 << 20, /* at one time; text that was passed on does not count */
};

enum block_kind { BLOCK_TEXT, BLOCK_REFUSAL, BLOCK_REASONING, BLOCK_CALL };

struct call_block {
    struct bytes target_id;   /* decoded, like the other names; may be empty */
    struct bytes target_name; /* empty until the target has said it */
    struct bytes id;          /* this and the next two are for the client */
    struct bytes name;
    struct bytes space;
    struct bytes extra; /* optional JSON, for a client of the target's own API */
    int64_t number;     /* among the calls */
    bool free_text;
    bool broken; /* it is finished, and its arguments are no JSON object */
    struct held json;
    struct arguments arguments;
};

struct block {
    struct block *next;
    enum block_kind kind;
    struct held text; /* span; of a call, its arguments or its free text */
    size_t written;   /* how much of text the writer has had */
    int64_t index;    /* among the blocks that were opened */
    bool ended;       /* the target has said that no more of it will come */
    bool opened;      /* never set for a block that holds nothing */
    bool closed;
    bool cut;         /* the answer stopped short in it */
    struct held seal; /* of reasoning; it has one by the time it is closed */
    bool has_state;   /* the seal holds something that its maker wants back */
    struct call_block call;
};

enum stop {
    STOP_UNSTATED,
    STOP_DONE,
    STOP_LIMIT, /* also every other way of being cut short */
    STOP_FILTER,
};

/* A place in an answer's text, which need not be kept to be known again. */
struct text_mark {
    size_t len;
    uint64_t digest;
};

struct translation {
    const struct codec *target;
    const struct answer_writer *writer;
    bool stream;
    bool reviewed; /* reflection checks the calls before the client sees them */
    struct wishes wishes;
    struct maker maker;
    enum id_shape id_shape; /* the client's */
    struct reasoning_store *store;
    struct table tools; /* those that the client knows in another form, by the target's name */
    uint64_t seed;
    int64_t created_s;

    struct bytes model; /* span; the one asked for until the target names its own */
    bool model_named;
    struct block *first;
    struct block *current; /* the first that is not closed */
    struct block *last;
    size_t block_count;
    int64_t opened_count;
    int64_t call_count;
    struct table client_ids;
    enum stop stop;
    struct usage usage;
    int64_t reasoning_tokens;

    /* For the reader. */
    struct table by_index;
    struct table by_id;
    struct block *last_call;
    struct held signature;
    size_t calls_begun;
    struct text_mark said; /* all text and refusals so far */
    bool in_hosted_block;
    bool had_deltas; /* with content */
    bool had_choice;
    int64_t choice;         /* its index */
    struct bytes raw_event; /* while it is being read */

    /* For the writer. */
    struct buffer *out;
    struct made_up_id id;
    size_t event_start;
    bool started;
    int64_t sequence;
    int64_t shown_count;
    bool showing;
    struct held deferred;

    struct arena arena;
    struct buffer scratch; /* lasts one step */
    size_t held;
    size_t step_charge;
    enum translation_status status;
    const char *problem;
};

/* NULL, with the job out of memory, when the budget refuses. */
struct translation *translation_new(const struct conversation *conversation);

/* problem is static. */
void translation_break(struct translation *translation, const char *problem);
bool translation_goes_on(struct translation *translation);

/* Append to, and free, text that counts towards ANSWER_MAX_HELD. */
void translation_hold(struct translation *translation, struct held *held, struct bytes text);
void translation_release(struct translation *translation, struct held *held);

/* Charges for about this much output until the step ends, when the caller answers for it. */
bool translation_may_write(struct translation *translation, size_t size);

static inline bool translation_stopped_short(const struct translation *translation)
{
    return translation->stop > STOP_DONE;
}
