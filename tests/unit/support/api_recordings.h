/* api_recordings.h: answers recorded from real providers. They live beside the repository, from
 * whose top the tests are run, and may be absent. */
#pragma once
#include "api/dialect.h"
#include "base/bytes.h"

struct recorded_answer {
    char file[128];
    enum dialect dialect;
    int64_t status;
    bool streamed;
    bool complete; /* otherwise it reports an error, or holds nothing */
    struct bytes body;
};

/* Skips the running test when there are none. */
void for_each_recorded_answer(void (*check)(const struct recorded_answer *answer));
