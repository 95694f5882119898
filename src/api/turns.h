/* turns.h: adds turns to a chat, Responses or Anthropic request, and leaves its other bytes as they
 * are. Each function fills an empty *out, and is false when memory is refused or the body has no
 * conversation to add to. */
#pragma once
#include "api/review.h"

/* The model's faulty answer, reasoning included, then a result for each of its tool calls, or a
 * user's turn, that says what is wrong. A prefill of the client's stays last. */
bool turns_add_feedback(enum dialect dialect, struct bytes body, struct bytes answer,
                        const struct review *review, struct held *out);

/* A last assistant turn of this plain UTF-8 text, joined to the client's own prefill if it has one.
 * Blanks at its end are left out, since Anthropic refuses them. marked adds "prefix":true. */
bool turns_add_prefill(enum dialect dialect, struct bytes body, struct bytes text, bool marked,
                       struct held *out);

/* The same turn, with its blanks, and then a user's turn that says ask. */
bool turns_add_go_on(enum dialect dialect, struct bytes body, struct bytes text, struct bytes ask,
                     struct held *out);

/* For the writers of turns. */

/* A message of plain text, which all three APIs take in one form. */
void turns_write_message(struct buffer *out, const char *role, struct bytes text);

/* turns are array items with commas between them. They take the place of the client's prefill, if
 * that is given, and otherwise go last. */
bool turns_insert(enum dialect dialect, struct bytes body, struct bytes prefill, struct bytes turns,
                  struct held *out);
