#include "base/buffer.h"

#include "base/alloc.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 256 };

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->data || extra > buffer->capacity - buffer->len) {
        size_t needed = buffer->len + extra;
        size_t doubled = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
        buffer->capacity = needed > doubled ? needed : doubled;
        buffer->data = alloc_resize(buffer->data, buffer->capacity, 1);
    }
    return buffer->data + buffer->len;
}

void buffer_append(struct buffer *buffer, struct bytes text)
{
    if (text.len == 0)
        return;
    memcpy(buffer_reserve(buffer, text.len), text.data, text.len);
    buffer->len += text.len;
}

void buffer_append_char(struct buffer *buffer, char letter)
{
    *buffer_reserve(buffer, 1) = letter;
    buffer->len++;
}

/* Every call writes a dozen numbers, and printf would be most of what that costs. */
void buffer_append_int(struct buffer *buffer, int64_t number)
{
    char digits[20];
    size_t at = sizeof digits;
    uint64_t left = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do {
        digits[--at] = (char)('0' + left % 10);
        left /= 10;
    } while (left > 0);
    if (number < 0)
        digits[--at] = '-';
    buffer_append(buffer, (struct bytes){digits + at, sizeof digits - at});
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    char *text = NULL;
    int len = vasprintf(&text, format, arguments);
    buffer_append(buffer, (struct bytes){alloc_checked(len < 0 ? NULL : text), (size_t)len});
    free(text);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

const char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    assert(count <= buffer->len);
    buffer->len -= count;
    if (count > 0 && buffer->len > 0)
        memmove(buffer->data, buffer->data + count, buffer->len);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
