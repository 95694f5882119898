/* printable.h: makes a client's text safe to show. */
#pragma once
#include "base/buffer.h"

/* Appends text as valid UTF-8. Broken bytes, control characters, and the marks that reorder or
 * break a line each become U+FFFD. */
void printable_append(struct buffer *out, struct bytes text);
