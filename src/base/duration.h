/* duration.h: lengths of time as people and providers write them. */
#pragma once
#include "base/bytes.h"

/* Ten years: far above any real wait, and small enough that sums cannot overflow. */
#define DURATION_MAX_MS (INT64_C(3650) * 24 * 3600 * 1000)

/* Reads "250ms", "1.5 s", "2m59.56s", "45 seconds", "1H"; a bare number is seconds. Rounds up to
 * a millisecond and stops at DURATION_MAX_MS. Returns the bytes used, 0 when there is none. */
size_t duration_read(struct bytes text, int64_t *ms);

/* The same, for text that must hold nothing else but blanks. */
bool duration_parse(struct bytes text, int64_t *ms);

/* "250ms", "1.5s", "2m", "1h30m"; duration_parse reads it back. Use as duration_text(ms).text. */
struct duration_text {
    char text[32];
};
struct duration_text duration_text(int64_t ms);
