/* thinking.h: reasoning effort in the forms that Anthropic's models take. */
#pragma once
#include "base/buffer.h"
#include "translate/quirks.h"

enum effort effort_of_budget(int64_t tokens);

/* Tokens to think with, which leave room for an answer within limit; 0 when there is too little.
 * wanted is a number of tokens. */
int64_t budget_within(int64_t wanted, int64_t limit);
int64_t budget_of_effort(enum effort effort);

/* Both write the member `thinking`. */
void write_thinking_budget(struct buffer *out, int64_t tokens);
void write_thinking_adaptive(struct buffer *out, const struct quirks *quirks, bool shown);
