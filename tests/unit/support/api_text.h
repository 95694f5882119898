/* api_text.h: readable JSON in tests, and seeded damage to it. */
#pragma once
#include "base/random.h"
#include "unit.h"

/* A copy with nothing behind it, so that a sanitizer sees any read past its end. It lasts until
 * 64 more have been made. */
struct bytes exact_copy(struct bytes text);

/* An exact copy with " for each '. */
struct bytes quoted(const char *text);

/* expected is written with ' for ". */
void expect_text(struct bytes actual, const char *expected);

/* Judged by jansson, which shares nothing with the scanner. */
bool is_strict_json(struct bytes text);

void append_repeated(struct buffer *out, const char *text, size_t count);

/* An exact copy with a few bytes or spans changed, removed, doubled or added. */
struct bytes mutated(struct bytes text, struct random *random);

/* Ends the program if it still runs after a time that only quadratic work could need. */
void forbid_quadratic_time(void);
