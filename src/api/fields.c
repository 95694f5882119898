#include "api/fields.h"

#include "base/emit.h"

bool is_truthy(struct bytes value)
{
    enum scan_kind kind = scan_kind(value);
    return kind == SCAN_OBJECT || kind == SCAN_ARRAY ||
           !(scan_is_empty(value) || bytes_is(value, "0"));
}

bool is_error_status(struct bytes code)
{
    int64_t status = 0;
    return scan_int(code, &status) && status >= 400 && status <= 599;
}

bool string_is_any(struct bytes value, const char *const *texts)
{
    for (; *texts; texts++)
        if (scan_string_is(value, *texts))
            return true;
    return false;
}

void store_id(char id[STATE_ID_SIZE], struct bytes value)
{
    if (text_length(value) == 0 || text_length(value) >= STATE_ID_SIZE)
        return;
    struct buffer text = {0};
    scan_string_decode(value, &text);
    bytes_store(id, STATE_ID_SIZE, buffer_bytes(&text));
    buffer_free(&text);
}

void emit_member(struct buffer *out, struct bytes key, struct bytes value)
{
    emit_raw(out, NULL, key);
    buffer_append_char(out, ':');
    buffer_append(out, value);
}

void copy_members(struct buffer *out, struct bytes object, const char *const *except)
{
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(object); scan_next_member(&walk, &key, &value);)
        if (!string_is_any(key, except))
            emit_member(out, key, value);
}

void copy_string_or(struct buffer *out, const char *key, struct bytes value, const char *fallback)
{
    if (scan_kind(value) == SCAN_STRING)
        emit_raw(out, key, value);
    else
        emit_text(out, key, fallback);
}
