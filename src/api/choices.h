/* choices.h: which of the parallel answers in a stream have begun, and which have finished. */
#pragma once
#include "base/bytes.h"

/* Choices past this are not followed, so only an end marker can complete such a stream. */
enum { CHOICES_FOLLOWED = 1024 };

/* Start it as {.expected = ...}. */
struct choices {
    int64_t expected;
    int64_t begun;
    int64_t finished;
    uint8_t begun_bits[CHOICES_FOLLOWED / 8];
    uint8_t finished_bits[CHOICES_FOLLOWED / 8];
};

/* index is the choice's JSON value; absent means the first. */
void choices_note(struct choices *choices, struct bytes index, bool finished);

static inline bool choices_all_finished(const struct choices *choices)
{
    return choices->finished >= choices->expected && choices->finished == choices->begun;
}
