/* dialect_rules.h: what a dialect's file provides. Private to api/. */
#pragma once
#include "api/choices.h"
#include "api/envelope.h"
#include "api/frame.h"
#include "api/restart.h"
#include "api/stream.h"

/* What a dialect remembers between the events of one stream. */
struct reading {
    struct stream_state state;
    struct choices choices;
    struct restart restart;
    bool opened;       /* past the point where another opening event would be harmless */
    bool stop_stated;  /* it has said why the answer stopped */
    bool tool_running; /* a hosted tool was called, and its result has not begun */
    bool left_off;     /* since the last chunk, an object has come that is none */
    size_t open_work;  /* items under way that may be quiet */
};

struct meaning {
    enum event_kind kind;
    enum error_reach reach;
    bool ends_early;           /* it says that the stream is over, though the answer is not */
    struct bytes missing_name; /* for an `event:` line that it lacks and SDKs need */
};

struct dialect_rules {
    enum api_family family;
    bool ignores_empty_data; /* its SDKs pass over an empty `data:`; the others raise */
    bool refuses_comments;   /* one of its SDKs parses a comment as JSON, and raises */

    /* frame->data has not been checked, and may be empty. */
    struct meaning (*read_event)(struct reading *reading, const struct frame *frame);
    /* Optional: whether [DONE] would now make an answer whole that is not complete without it. */
    bool (*done_completes)(const struct reading *reading);

    /* body has not been checked. */
    enum answer_kind (*read_answer)(struct bytes body, struct answer_facts *facts);
    /* A good whole answer as server-sent events. */
    void (*write_answer)(struct bytes answer, struct buffer *out);

    /* error is the object inside an envelope. */
    void (*write_error)(const struct stream_position *position, int status, struct bytes error,
                        struct buffer *out);
    /* Optional. False, with nothing written, where an SDK would not accept it. */
    bool (*write_keepalive)(const struct stream_position *position, struct buffer *out);
};

extern const struct dialect_rules chat_rules;
extern const struct dialect_rules completions_rules;
extern const struct dialect_rules responses_rules;
extern const struct dialect_rules messages_rules;
extern const struct dialect_rules gemini_rules;

/* For DIALECT_NONE, only family and write_error are set. */
const struct dialect_rules *dialect_rules(enum dialect dialect);

static inline struct meaning means(enum event_kind kind)
{
    return (struct meaning){.kind = kind};
}

static inline struct meaning means_error(enum error_reach reach)
{
    return (struct meaning){.kind = EVENT_ERROR, .reach = reach};
}

static inline struct meaning means_early_end(void)
{
    return (struct meaning){.kind = EVENT_GARBLED, .ends_early = true};
}
