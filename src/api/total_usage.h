/* total_usage.h: makes the usage that an answer reports cover the rounds before it too. */
#pragma once
#include "api/request.h"
#include "base/held.h"

void usage_add(struct usage *sum, const struct usage *more);

/* Appends the usage object of a chat, Responses or Anthropic answer with earlier added to its
 * counts. Members that it does not know stay as they are. */
void usage_write_total(enum dialect dialect, struct bytes usage, const struct usage *earlier,
                       struct buffer *out);

/* Copies a whole answer to an empty *out with that total. False if it reports no usage, or memory
 * is refused. */
bool answer_with_total_usage(enum dialect dialect, struct bytes answer, const struct usage *earlier,
                             struct held *out);
