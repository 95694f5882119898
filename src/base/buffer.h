/* buffer.h: growing text. Zero it to start. The caller bounds what goes in; held.h is for input
 * whose size a peer chooses. */
#pragma once
#include "base/bytes.h"

#include <stdarg.h>

struct buffer {
    char *data;
    size_t len;
    size_t capacity;
};

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->len};
}

/* Makes room for extra more bytes, and returns where they go. Does not change len. */
char *buffer_reserve(struct buffer *buffer, size_t extra);

void buffer_append(struct buffer *buffer, struct bytes text);
void buffer_append_char(struct buffer *buffer, char letter);
void buffer_append_int(struct buffer *buffer, int64_t number);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

static inline void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, bytes_of(text));
}

/* The contents as a C string, valid until the next change. */
const char *buffer_text(struct buffer *buffer);

/* Removes the first count bytes. */
void buffer_consume(struct buffer *buffer, size_t count);

/* Leaves it empty and usable. */
void buffer_free(struct buffer *buffer);
