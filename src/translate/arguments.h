/* arguments.h: follows a tool call's arguments as they arrive, looking at each byte once. Every
 * function takes all of the JSON text so far. */
#pragma once
#include "api/quoting.h"
#include "base/bytes.h"

/* Zero it to start. */
struct arguments {
    enum { ARGUMENTS_BLANK, ARGUMENTS_OPEN, ARGUMENTS_BALANCED, ARGUMENTS_SPOILED } state;
    size_t seen;
    size_t depth;
    struct quoting quoting;
    size_t free_text_given;
    size_t free_text_start; /* 0 until it is known */
};

void arguments_follow(struct arguments *arguments, struct bytes json);

/* The object that json is, or nothing when it is anything else. */
struct bytes arguments_object(const struct arguments *arguments, struct bytes json);

/* The next piece, often empty, of a free-text tool's one string, as a span. */
struct bytes arguments_more_free_text(struct arguments *arguments, struct bytes json);

/* What the pieces left out. False when the whole object has no such string. */
bool arguments_last_free_text(const struct arguments *arguments, struct bytes object,
                              struct bytes *span);
