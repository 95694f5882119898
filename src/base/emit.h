/* emit.h: writes JSON straight into a buffer. Commas follow from the last byte written, so the
 * buffer must hold only what these functions, or a prefix such as "data: ", put there.
 *
 * key is a name that needs no escaping, or NULL for an array item or the outermost value. */
#pragma once
#include "base/buffer.h"

/* bracket is '{' or '['; for emit_close, '}' or ']'. */
void emit_open(struct buffer *out, const char *key, char bracket);
void emit_close(struct buffer *out, char bracket);

/* Any bytes will do: what is not UTF-8 becomes U+FFFD. */
void emit_string(struct buffer *out, const char *key, struct bytes text);
void emit_int(struct buffer *out, const char *key, int64_t number);
void emit_bool(struct buffer *out, const char *key, bool value);

/* A value that is JSON already. Writes nothing, not even the key, when it is absent. */
void emit_raw(struct buffer *out, const char *key, struct bytes json);

static inline void emit_text(struct buffer *out, const char *key, const char *text)
{
    emit_string(out, key, bytes_of(text));
}

/* For values built in pieces: the comma and key alone, and a string's inside alone. */
void emit_key(struct buffer *out, const char *key);
void emit_escaped(struct buffer *out, struct bytes text);
