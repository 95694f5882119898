/* step_words.h: one step of a call, as the admin port gives it, in plain words. */
#pragma once
#include "base/buffer.h"

#include <jansson.h>

/* "rate limited" for the class rate_limit. */
const char *class_words(const char *name);

/* For an attempt or a probe: "unavailable (503 engine_busy)". */
void say_result(struct buffer *out, const json_t *step);

/* For a verification: "it had not taken effect (404)". */
void say_verified(struct buffer *out, const json_t *step);

/* For any other step: "backing off before the retry". */
void say_reason(struct buffer *out, const json_t *step);
