/* limit.h: tries each limit of a table at its size, just over, and at ten times. Sizes are written
 * as the docs state them, and never taken from the code's own constants. */
#pragma once
#include "../../unit/support/unit.h"

#define SECONDS(count) ((int64_t)(count)*1000)
#define MINUTES(count) (SECONDS(count) * 60)

struct limit {
    const char *name;
    int64_t size;
    /* Offers that many calls, entries or milliseconds to something new. Returns how many it took,
     * having checked what became of the rest. */
    int64_t (*offer)(const struct limit *limit, int64_t offered);
    const void *detail;  /* optional: for offer */
    int64_t slack;       /* optional: how far off a limit that goes by an estimate may be */
    bool all_or_nothing; /* past the limit, nothing is taken */
};

/* For main. An argument is a pattern of the names to try. */
int limits_try(const struct limit *limits, size_t count, char **arguments);

#define assert_says(buffer, words)                                            \
    do {                                                                      \
        if (!strstr(buffer_text(buffer), words))                              \
            fail_msg("\"%s\" is not in: %.600s", words, buffer_text(buffer)); \
    } while (0)
