/* path_pattern.h: the path in an operation's `match`. Paths and patterns are folded before they are
 * compared, so that spellings which servers take for the same path match alike. */
#pragma once
#include "base/buffer.h"

enum { PATTERN_MAX = 512 }; /* before it is folded */

/* Appends it in lower case, with one way to escape, and no doubled or trailing slash. */
void path_fold(struct bytes path, struct buffer *out);

/* The same, for servers that take %2F for a slash and ignore what follows a semicolon. */
void path_fold_loosely(struct bytes path, struct buffer *out);

/* The same, keeping the wildcards. */
void pattern_fold(struct bytes pattern, struct buffer *out);

/* Both are folded. A * stays within a segment, and ** is any number of segments. Given a pattern
 * for path, it is true only if all that that one matches is matched. */
bool path_matches(struct bytes path, const char *pattern);
