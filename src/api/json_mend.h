/* json_mend.h: takes out of a model's JSON the slips that have only one reading. It never adds a
 * bracket, a quote or a value, so what was cut short stays broken. */
#pragma once
#include "base/buffer.h"

/* Whether text is one JSON value as every parser reads it, which rules out a byte order mark. */
bool json_is_whole(struct bytes text);

/* For text that is not whole. Returns static words for what it did, with the JSON in the empty
 * *out; or NULL. */
const char *json_mend(struct bytes text, struct buffer *out);

/* For text that is not whole: whether it ends with a string or a bracket still open. */
bool json_is_cut_short(struct bytes text);
