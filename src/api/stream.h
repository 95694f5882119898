/* stream.h: cuts a streamed answer into whole events, and says what each one means. Memory does
 * not grow with the stream: only an unfinished event is kept. */
#pragma once
#include "api/answer.h"
#include "base/held.h"

enum event_kind {
    EVENT_KEEPALIVE, /* comments, pings, blank lines */
    EVENT_STRUCTURE, /* openings, empty blocks, block ends, usage, types unknown to us */
    EVENT_PROGRESS,  /* the model is at work with nothing to show yet: thinking that has no text */
    EVENT_CONTENT,   /* text, reasoning, a refusal, audio, a tool call, a hosted tool at work */
    EVENT_FINISH,    /* says why the answer stopped, or that the stream is over; has no content */
    EVENT_ERROR,     /* pass data to classify_error */
    EVENT_GARBLED,
};

/* What the official SDKs do with a provider's error event. */
enum error_reach {
    ERROR_RAISES, /* they all raise on it */
    ERROR_SILENT, /* it may be relayed, but ours must follow */
    ERROR_UNFIT,  /* it would confuse them: send ours in its place */
};

struct stream_event {
    enum event_kind kind;
    enum error_reach reach;
    /* As it came, framing included; all raws in order are the whole stream. Only what SDKs would
     * lose or choke on is mended: the last event's missing line ends, an Anthropic event's missing
     * name, and a ping that is not JSON, which becomes a comment. */
    struct bytes raw;
    struct bytes data; /* its JSON or [DONE]; empty for a comment and an array's closing bracket */
};

struct stream_state {
    enum framing framing; /* what the bytes turned out to be, once there was an event */
    bool has_content;
    bool working;          /* inside something that can rightly be quiet for long, pings aside */
    bool complete;         /* were it to end here, between events, it would be a whole answer */
    bool ended;            /* its API's last event came, and it is complete */
    bool doubled;          /* it began again, and its first words may have been given twice */
    int64_t next_sequence; /* the sequence_number that a Responses event would have now */
    struct answer_facts facts;
};

enum stream_step {
    STREAM_EVENT,
    STREAM_NEEDS_MORE, /* or, after stream_reader_close, has no more */
    STREAM_IS_WHOLE,   /* no stream but a plain body, all of which is in event.raw so far */
    /* It stopped inside an event (after stream_reader_close); or, at any time, an end marker came
     * before the answer was whole. That marker is withheld: SDKs ignore an error behind it. */
    STREAM_TRUNCATED,
    STREAM_EVENT_TOO_LARGE,
    STREAM_NO_MEMORY,
};

/* The framing is judged from the first bytes, since content types mislead. */
struct stream_reader *stream_reader_new(enum dialect dialect, int64_t choices, size_t max_event,
                                        struct memory_budget *budget);
void stream_reader_free(struct stream_reader *reader);

/* input stays borrowed until stream_reader_next returns something other than STREAM_EVENT. */
void stream_reader_feed(struct stream_reader *reader, struct bytes input);

/* No more will come. A last event that is whole but for its blank line is still given. */
void stream_reader_close(struct stream_reader *reader);

/* *event is valid until the next call. Stop after an error, a garbled event, or any result other
 * than the first two. */
enum stream_step stream_reader_next(struct stream_reader *reader, struct stream_event *event);

const struct stream_state *stream_reader_state(const struct stream_reader *reader);

/* Whether part of an event, more than blanks or a comment, is waiting for its rest. */
bool stream_reader_inside_event(const struct stream_reader *reader);
