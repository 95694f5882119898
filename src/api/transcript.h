/* transcript.h: what was said in a run of an outline's items, as plain text. Reasoning, ids and
 * cache marks are no part of it, so it stays the same while a client moves those. */
#pragma once
#include "api/outline.h"
#include "base/digest.h"

/* A name for the items from `from` up to `to`, as they follow what `earlier_part` names. */
struct digest transcript_digest(const struct outline *outline, size_t from, size_t to,
                                const struct digest *earlier_part);

/* Appends them as the inside of a JSON string of at most max bytes: long texts lose their middles,
 * and if that is not enough the oldest go. False when memory is refused. */
bool transcript_write(const struct outline *outline, size_t from, size_t to, size_t max,
                      struct held *out);
