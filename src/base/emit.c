#include "base/emit.h"

#include "base/utf8.h"

void emit_key(struct buffer *out, const char *key)
{
    if (out->len > 0) {
        char last = out->data[out->len - 1];
        if (last != '{' && last != '[' && last != ':' && last != ',' && last != ' ' && last != '\n')
            buffer_append_char(out, ',');
    }
    if (!key)
        return;
    size_t len = strlen(key);
    char *at = buffer_reserve(out, len + 3);
    *at++ = '"';
    at = mempcpy(at, key, len);
    at[0] = '"';
    at[1] = ':';
    out->len += len + 3;
}

void emit_open(struct buffer *out, const char *key, char bracket)
{
    emit_key(out, key);
    buffer_append_char(out, bracket);
}

void emit_close(struct buffer *out, char bracket)
{
    buffer_append_char(out, bracket);
}

static void append_escape(struct buffer *out, unsigned char letter)
{
    static const char shorthands[0x80] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (letter >= 0x80)
        buffer_append_text(out, "\\ufffd");
    else if (shorthands[letter])
        buffer_append(out, (struct bytes){(char[]){'\\', shorthands[letter]}, 2});
    else
        buffer_printf(out, "\\u%04x", letter);
}

void emit_escaped(struct buffer *out, struct bytes text)
{
    size_t copied = 0;
    for (size_t at = 0; at < text.len;) {
        unsigned char letter = (unsigned char)text.data[at];
        size_t plain = letter >= ' ' && letter != '"' && letter != '\\' && letter != 0x7F;
        if (letter >= 0x80)
            plain = utf8_first_len(bytes_skip(text, at));
        at += plain;
        if (plain > 0)
            continue;
        buffer_append(out, (struct bytes){text.data + copied, at - copied});
        append_escape(out, letter);
        copied = ++at;
    }
    buffer_append(out, bytes_skip(text, copied));
}

void emit_string(struct buffer *out, const char *key, struct bytes text)
{
    emit_open(out, key, '"');
    emit_escaped(out, text);
    buffer_append_char(out, '"');
}

void emit_int(struct buffer *out, const char *key, int64_t number)
{
    emit_key(out, key);
    buffer_append_int(out, number);
}

void emit_bool(struct buffer *out, const char *key, bool value)
{
    emit_raw(out, key, value ? BYTES("true") : BYTES("false"));
}

void emit_raw(struct buffer *out, const char *key, struct bytes json)
{
    if (json.len == 0)
        return;
    emit_key(out, key);
    buffer_append(out, json);
}
