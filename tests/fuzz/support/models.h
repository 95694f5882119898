/* models.h: targets to translate for, and streams read as an attempt reads them. */
#pragma once

#include "api/stream.h"
#include "fuzz.h"
#include "translate/translate.h"

/* Chat, Responses or Anthropic: one choice. */
enum dialect choose_dialect(struct input *input);
/* Three choices: the client's API, the target, and flags. `to` may be DIALECT_NONE. The caller
 * frees the store. */
struct translation_order choose_order(struct input *input, struct bytes body);

struct listener {
    enum dialect dialect;
    struct memory_budget *budget;
    size_t max_event;      /* 0: no limit */
    struct random *random; /* optional: splits the text */
    /* Optional. Gets no error and nothing garbled; false stops the reading. */
    bool (*on_event)(void *context, const struct stream_event *event);
    void *context;
};

struct heard {
    enum { HEARD_BROKEN, HEARD_UNFINISHED, HEARD_WHOLE, HEARD_PLAIN_BODY } verdict;
    struct stream_state state;
};

struct heard hear_stream(const struct listener *listener, struct bytes text);
