/* regex.h: ECMAScript patterns, run by PCRE2, with every step paid for. */
#pragma once
#include "base/buffer.h"

enum { REGEX_MAX_LENGTH = 4096 };

/* source is valid UTF-8. On failure returns NULL and appends why. */
struct regex *regex_new(struct bytes source, struct buffer *problem);
void regex_free(struct regex *regex);
size_t regex_size(const struct regex *regex);

/* One thread's memory for matching. regex_search makes it; freeing accepts NULL. */
struct regex_matcher;
void regex_matcher_free(struct regex_matcher *matcher);

/* Whether it matches anywhere in text, which is valid UTF-8. Takes its cost from *work, and leaves
 * that negative if it ran into any limit. */
bool regex_search(const struct regex *regex, struct bytes text, struct regex_matcher **matcher,
                  int64_t *work);
