/* base64.h: the standard alphabet, with padding. Both functions append. */
#pragma once
#include "base/buffer.h"

void base64_encode(struct bytes data, struct buffer *out);
bool base64_decode(struct bytes text, struct buffer *out);
