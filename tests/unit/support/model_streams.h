/* model_streams.h: what a model says, as the events of each API, written as a provider would. */
#pragma once
#include "api/dialect.h"
#include "base/buffer.h"

/* Each text is optional, and needs no escaping but for its line ends. */
struct utterance {
    const char *id;
    const char *thought;
    const char *text;         /* one event for each word */
    const char *arguments[2]; /* of calls to `look`, one event for every few bytes */
};

enum { UTTERANCE_INPUT = 100, UTTERANCE_OUTPUT = 50 };

void utterance_stream(enum dialect dialect, const struct utterance *said, struct buffer *out);
