/* deliver.h: the insides of the deliver stage, shared with the part that tells of failures. */
#pragma once
#include "call/reply.h"

struct deliver {
    struct stage stage;
    struct timer timer;
    /* Its framing is FRAMING_WHOLE until a stream's head is sent. */
    struct stream_position position;
    int64_t wrote_ms;
    bool answering; /* an upstream's head has come */
    bool joined;    /* it came after our own head */
    bool wrapping;  /* it is an MCP reply as JSON, for a stream that another attempt began */
    bool paused;
    bool gone;       /* the client has left a side effect that runs on */
    bool left_early; /* before it had any answer */
};

static inline bool is_streaming(const struct deliver *deliver)
{
    return deliver->position.framing != FRAMING_WHOLE;
}

/* Sends text and frees it. */
void deliver_text(struct deliver *deliver, struct buffer *text);

/* Each of these ends the call. */
void deliver_finish(struct deliver *deliver, enum outcome outcome, bool break_connection);
void deliver_error(struct deliver *deliver, const struct own_error *error);
void deliver_failure(struct deliver *deliver, const struct answer_end *end);
