/* decoder.h: undoes a Content-Encoding, a piece at a time. libcurl's own decoding cannot be held
 * back, so that a few kilobytes may become gigabytes at once, and it takes a cut stream for whole.
 */
#pragma once
#include "base/bytes.h"

#include <sys/types.h>

/* For gzip, deflate, br and zstd; otherwise NULL. */
struct decoder *decoder_new(struct bytes coding);
void decoder_free(struct decoder *decoder);

/* Copies input. Stop adding while decoder_read has more to give. */
void decoder_add(struct decoder *decoder, struct bytes input);

enum { DECODER_CORRUPT = -1 };

/* The bytes written; 0 when it needs more input; or DECODER_CORRUPT. */
ssize_t decoder_read(struct decoder *decoder, char *into, size_t size);

/* Whether the input may end here. */
bool decoder_is_whole(const struct decoder *decoder);
