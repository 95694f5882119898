#include "net/head_reader.h"

#include "net/connection_field.h"

static enum head_progress read_status(struct head_reader *head, struct bytes line)
{
    struct bytes version = bytes_split(&line, ' ');
    int64_t status;
    /* No upgrade is ever asked for, so what follows a 101 cannot be understood. */
    if (!bytes_starts_with(version, "HTTP/1.") || !bytes_to_int(bytes_split(&line, ' '), &status) ||
        status < 100 || status > 999 || status == 101)
        return HEAD_MALFORMED;
    head->status = (int)status;
    return HEAD_GOING;
}

enum head_progress head_reader_add(struct head_reader *head, struct bytes line)
{
    head->seen += line.len;
    if (head->seen > ANSWER_HEAD_SIZE)
        return HEAD_MALFORMED;
    if (head->whole)
        return HEAD_GOING;
    struct bytes text = bytes_trim(line);
    if (head->status == 0)
        return read_status(head, text);

    if (bytes_starts_with(line, "\r") || bytes_starts_with(line, "\n")) {
        head->whole = head->status >= 200;
        if (head->whole)
            return HEAD_WHOLE;
        head->status = 0;
        head->lines.len = 0;
        return HEAD_GOING;
    }
    if (text.len == 0)
        return HEAD_GOING;
    bool folded = text.data != line.data;
    if (folded && head->lines.len == 0)
        return HEAD_MALFORMED;
    if (folded)
        head->lines.data[head->lines.len - 1] = ' ';
    buffer_append(&head->lines, text);
    buffer_append_char(&head->lines, '\n');
    return HEAD_GOING;
}

static bool read_length(struct bytes value, int64_t *length)
{
    int64_t stated;
    if (!bytes_to_int(value, &stated) || (*length >= 0 && stated != *length))
        return false;
    *length = stated;
    return true;
}

bool head_reader_fields(const struct head_reader *head, struct headers *fields, int64_t *length)
{
    bool chunked = false;
    size_t count = 0;
    *length = -1;
    for (struct bytes lines = buffer_bytes(&head->lines); lines.len > 0;) {
        struct bytes line = bytes_split(&lines, '\n');
        struct bytes value = line;
        struct bytes name = bytes_split(&value, ':');
        value = bytes_trim(value);
        if (name.len == line.len || !header_name_is_valid(name) || !header_value_is_valid(value) ||
            ++count > ANSWER_HEAD_FIELDS)
            return false;
        if (bytes_is_caseless(name, "content-length")) {
            if (!read_length(value, length))
                return false;
            continue;
        }
        if (bytes_is_caseless(name, "transfer-encoding")) {
            if (!bytes_is_caseless(value, "chunked"))
                return false;
            chunked = true;
        }
        headers_add(fields, name, value);
    }
    if (chunked)
        *length = -1;
    return connection_field_is_short(fields);
}

void head_reader_release(struct head_reader *head)
{
    buffer_free(&head->lines);
}
