/* stitching.h: the insides of a stitcher, and what a dialect's file provides. All text is kept as
 * spans (text.h). */
#pragma once
#include "api/frame.h"
#include "translate/stitch.h"
#include "translate/text.h"

enum piece_kind {
    PIECE_TEXT,
    PIECE_REASONING,
    PIECE_CALL,  /* for the client to run */
    PIECE_OTHER, /* a hosted tool, a refusal, audio: it flows, but nothing can take it up */
};

/* How far a piece has come. */
struct progress {
    size_t text;
    size_t parts;
    size_t notes;
    bool closed;
    /* Responses: the part under way, and where its text and notes begin. */
    bool in_part;
    bool in_summary;
    int64_t part_index;
    size_t part_text;
    size_t part_notes;
};

/* A content block, an output item, or one member of a chat message. */
struct piece {
    enum piece_kind kind;
    int64_t index;       /* in its round's stream */
    struct held opening; /* the JSON that announced it */
    struct held id;
    struct held name;  /* of a tool; or a signature */
    struct held text;  /* or arguments */
    struct held parts; /* a list, without brackets, of what is finished inside it */
    struct held notes; /* the same, of citations */
    struct held whole; /* its JSON, once it is complete */
    struct progress now;

    struct progress passed; /* what of it has gone on to the client, or to the seam */
    bool shown;             /* it is part of the client's answer, which then owns it */
    int64_t place;          /* its index there */
};

struct pieces {
    struct piece **items;
    size_t count;
};

/* What becomes of an event, unless the stitcher is holding everything. The strictest is last. */
enum passage {
    PASS_FILLER,  /* it goes at once if nothing is waiting ahead of it */
    PASS_WAITS,   /* for content: a block's end or empty start, which another round may undo */
    PASS_CONTENT, /* it goes at once, after all that waited */
    PASS_HELD,    /* it and all after it wait for the round's end */
};

/* What one round has brought. */
struct draft {
    struct pieces pieces;
    size_t settled;      /* how many of them have been passed on in full */
    struct held opening; /* the message, response or chunk that it began with */
    struct held ending;  /* the JSON that says how it stopped */
    struct held usage;
    bool usage_apart; /* chat: it came in a chunk with no choice */
    bool had_deltas;  /* chat: so a message only repeats them */
    int64_t next_sequence;
    bool holding;
    bool alien;          /* it has something that we could not write anew */
    bool alien_held;     /* and the client has not had that */
    bool stray;          /* or it belongs to no piece */
    bool doubled;        /* some of its text came twice */
    struct held waiting; /* events, in the round that opens the client's stream */
};

struct stitcher {
    struct stitch_order order;
    const struct stitch_rules *rules;
    struct draft draft;
    struct buffer *out;
    bool failed;
    size_t size; /* of all that it has kept */

    /* The client's stream. */
    bool begun;
    bool spliced; /* an earlier round began it */
    struct held opening;
    struct pieces shown;
    struct piece *speaking; /* optional: its open text, while we write it */
    int64_t next_sequence;

    struct held said; /* UTF-8 */
    size_t said_since;
    bool said_half;       /* the client also has half of a surrogate pair */
    bool owes_call;       /* one had begun when a round was cut */
    struct held cut_call; /* its name, as JSON */
    struct seam seam;
    bool at_seam;
    bool anew;
    size_t trimmed;
};

struct stitch_rules {
    /* Adds an event to the draft. */
    enum passage (*read)(struct stitcher *stitcher, const struct frame *frame);
    /* Appends the JSON of a piece of the draft that has ended. */
    void (*write_whole)(const struct piece *piece, struct buffer *out);
    /* Appends the whole answer, from the draft's whole pieces. */
    void (*write_answer)(const struct stitcher *stitcher, struct buffer *out);
    /* Gives those pieces their parts of a mended answer. */
    void (*adopt)(struct stitcher *stitcher, struct bytes answer);

    /* The rest write events to the client. */
    void (*begin)(struct stitcher *stitcher);
    /* These three are given a piece that is shown. Only add_text is required. */
    void (*open_text)(struct stitcher *stitcher, struct piece *piece);
    void (*add_text)(struct stitcher *stitcher, struct piece *piece, struct bytes span);
    /* Reasoning that has no whole was cut short, or lost what it led to. */
    void (*close)(struct stitcher *stitcher, struct piece *piece);
    /* All of a whole piece. displaced: what followed it has become part of an earlier one. */
    void (*replay)(struct stitcher *stitcher, struct piece *piece, bool displaced);
    void (*end)(struct stitcher *stitcher, const struct stitched_ending *ending);
};

extern const struct stitch_rules chat_stitching;
extern const struct stitch_rules messages_stitching;
extern const struct stitch_rules responses_stitching;

/* These note a refusal of memory in the stitcher. stitch_list appends an item to a list. */
void stitch_append(struct stitcher *stitcher, struct held *held, struct bytes text);
void stitch_store(struct stitcher *stitcher, struct held *held, struct bytes text);
void stitch_list(struct stitcher *stitcher, struct held *list, struct bytes item);

/* The draft's latest piece with that index, or NULL. */
struct piece *draft_find(const struct stitcher *stitcher, int64_t index);

/* NULL, with the stitcher failed, when there is no room. */
struct piece *draft_add(struct stitcher *stitcher, enum piece_kind kind, int64_t index,
                        struct bytes opening);

/* Gives the draft's pieces the items of array as their wholes, in order. */
void draft_adopt(struct stitcher *stitcher, struct bytes array);

/* What span has after the piece's text, if it begins with all of that. */
struct bytes text_beyond(const struct piece *piece, struct bytes span);

/* Writes the whole of each piece, as an array. */
void pieces_write(const struct pieces *pieces, const char *key, struct buffer *out);

/* For an event that adds to a piece, or only announces it. */
enum passage stitch_passage(const struct stitcher *stitcher, const struct piece *piece,
                            bool has_content);

/* For an event of a piece that was never announced, or content in a form that no piece takes. */
enum passage stitch_stray(struct stitcher *stitcher);

/* Writes the seal that has reasoning taken out of the client's next request: no provider would
 * accept it back. */
void stitch_write_void_seal(struct buffer *out, const char *key);

/* For stitch.c and stitch_rounds.c. */
static inline bool is_prose(const struct stitcher *stitcher, const struct piece *piece)
{
    return piece->kind == PIECE_TEXT && !stitcher->order.structured;
}

static inline struct piece *last_shown(const struct stitcher *stitcher)
{
    return stitcher->shown.count > 0 ? stitcher->shown.items[stitcher->shown.count - 1] : NULL;
}

void pieces_add(struct pieces *pieces, struct piece *piece);
struct piece *piece_new(struct stitcher *stitcher, enum piece_kind kind, struct bytes opening);
void piece_free(struct piece *piece);
void draft_free(struct stitcher *stitcher);
