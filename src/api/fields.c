#include "api/fields.h"

#include "base/emit.h"

bool is_truthy(struct bytes value)
{
    enum scan_kind kind = scan_kind(value);
    return kind == SCAN_OBJECT || kind == SCAN_ARRAY ||
           !(scan_is_empty(value) || bytes_is(value, "0"));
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
    struct bytes text = scan_string_raw(value);
    if (text.len > 0 && text.len < STATE_ID_SIZE)
        bytes_store(id, STATE_ID_SIZE, text);
}

void copy_members(struct buffer *out, struct bytes object, const char *const *except)
{
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(object); scan_next_member(&walk, &key, &value);) {
        if (string_is_any(key, except))
            continue;
        emit_raw(out, NULL, key);
        buffer_append_char(out, ':');
        buffer_append(out, value);
    }
}

void copy_string_or(struct buffer *out, const char *key, struct bytes value, const char *fallback)
{
    if (scan_kind(value) == SCAN_STRING)
        emit_raw(out, key, value);
    else
        emit_text(out, key, fallback);
}
