/* problems.h: what is wrong with a file, gathered so that one run reports all of it. */
#pragma once
#include "base/buffer.h"

/* Zero it to start. */
struct problems {
    struct problem *items;
    size_t count;
    size_t capacity;
};

/* line is 0 for the file as a whole. Text from the file goes through shown(). */
void problem_add(struct problems *problems, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The line, from 1, that holds the byte at offset. */
int line_at(struct bytes source, size_t offset);

/* A suggestion looks at every name, so a file full of faults gets them only for its first. */
static inline bool problems_are_few(const struct problems *problems)
{
    return problems->count < 100;
}

/* Appends "FILE:LINE: message" for each, in line order and without repeats. file is optional. */
void problems_write(struct problems *problems, const char *file, struct buffer *out);

/* Leaves it empty and usable. */
void problems_free(struct problems *problems);

/* Text from the file, made fit for a message: in quotes, short, with no control characters, and
 * cut where it starts to look like a secret in the wrong place. Use as shown(text).text. */
struct shown {
    char text[80];
};
struct shown shown(const char *text);

/* Finds which of the names offered is most like a typed one. Start it as {.typed = ...}. */
struct nearest {
    const char *typed;
    struct bytes best; /* empty until something is offered */
    size_t distance;
};

void nearest_offer(struct nearest *nearest, struct bytes name);

/* Whether best is probably what was meant. */
bool nearest_is_close(const struct nearest *nearest);
