/* shorten.h: makes the tool results in one message or item small. */
#pragma once
#include "base/held.h"

/* The size of JSON in estimated tokens; with in_bytes, attachments count by their length. */
int64_t shorten_weigh(struct bytes json, bool in_bytes);

/* How much smaller shorten_write would make it. */
int64_t shorten_saving(struct bytes item, bool in_bytes);

/* False when memory is refused. */
bool shorten_write(struct bytes item, struct held *out);

/* Appends the inside of a JSON string. If that is longer than max, its middle gives way to a note,
 * which max includes. */
bool shorten_text(struct bytes escaped, size_t max, struct held *out);
enum { SHORTEN_TEXT_MIN = 64 };

/* Whether type is that of a part that holds a picture, a document or a sound. */
bool shorten_is_attachment(struct bytes type);
