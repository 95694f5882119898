/* url.h: percent-encoding and query strings. */
#pragma once
#include "base/buffer.h"

/* Escapes all but letters, digits, "-._~" and the characters in keep. */
void url_encode(struct buffer *out, struct bytes text, const char *keep);

/* Undoes %XX; a malformed escape stays as it is. */
void url_decode(struct buffer *out, struct bytes text);

/* Finds the first parameter whose decoded name is name. *value, if given, is still encoded. */
bool url_query_find(struct bytes query, struct bytes name, struct bytes *value);
