#include "policy/error_body.h"

#include "base/alloc.h"
#include "base/scan.h"
#include "base/utf8.h"

#include <assert.h>
#include <ctype.h>

enum { TEXT_SAMPLE = 1024, ESCAPE_MAX = 6 };

static bool is_plain_text(struct bytes text)
{
    text = bytes_take(text, TEXT_SAMPLE);
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.data[i] < ' ' && !isspace((unsigned char)text.data[i]))
            return false;
    return text.len > 0 && text.data[0] != '<';
}

/* A code may also be a status, as a number or in quotes. */
static void add_code(struct error_body *error, struct bytes value)
{
    struct bytes word = scan_string_raw(value);
    int64_t number = 0;
    if (scan_int(value, &number) || bytes_to_int(word, &number)) {
        if (error->status == 0 && number >= 400 && number <= 599)
            error->status = (int)number;
    } else if (word.len > 0 && !bytes_is(word, "error")) {
        assert(error->code_count < ERROR_CODES_MAX);
        error->codes[error->code_count++] = word;
    }
}

/* The value that describes the failure: an object, or the message alone. */
static struct bytes unwrap(struct error_body *error, struct bytes document)
{
    enum { ERROR, RESPONSE, GROQ, CHOICES, DETAIL, CLOUDFLARE, COUNT };
    static const char *const names[] = {"error",   "response", "x_groq",
                                        "choices", "detail",   "cloudflare_error"};
    struct bytes values[COUNT];
    scan_members(document, names, COUNT, values);
    error->from_cloudflare = scan_is_true(values[CLOUDFLARE]);
    struct bytes choice = scan_first_item(values[CHOICES]);
    const struct bytes places[] = {
        values[ERROR],
        scan_member(values[RESPONSE], "error"),
        scan_member(values[GROQ], "error"),
        scan_member(choice, "error"),
    };
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (scan_kind(places[i]) == SCAN_OBJECT || scan_string_raw(places[i]).len > 0)
            return places[i];
    add_code(error, scan_member(choice, "finish_reason"));
    error->message = values[DETAIL];
    return document;
}

struct bytes error_body_detail(const struct error_body *error, const char *name)
{
    struct scan_cursor cursor = scan_array(error->details);
    for (struct bytes item; scan_next_item(&cursor, &item);) {
        struct bytes value = scan_member(item, name);
        if (value.len > 0)
            return value;
    }
    return NO_BYTES;
}

static void read_fields(struct error_body *error, struct bytes object)
{
    enum { MESSAGE, DETAILS, METADATA, RETRY, INNER, INNER_2, CODE, TYPE, STATUS, STATUS_2, COUNT };
    static const char *const names[] = {"message",    "details",     "metadata", "retry_after",
                                        "innererror", "inner_error", "code",     "type",
                                        "status",     "status_code"};
    struct bytes values[COUNT];
    scan_members(object, names, COUNT, values);
    if (!scan_is_empty(values[MESSAGE]))
        error->message = values[MESSAGE];
    error->details = values[DETAILS];
    error->metadata = values[METADATA];
    error->retry_after = values[RETRY];

    add_code(error, scan_kind(error->details) == SCAN_ARRAY
                        ? error_body_detail(error, "reason")
                        : scan_member(error->details, "error_code"));
    add_code(error, scan_member(error->metadata, "limit_source"));
    add_code(error, values[CODE]);
    add_code(error, scan_member(values[INNER].len ? values[INNER] : values[INNER_2], "code"));
    for (size_t i = TYPE; i < COUNT; i++)
        add_code(error, values[i]);
}

struct error_body error_body_read(struct bytes body)
{
    struct error_body error = {0};
    struct bytes document;
    /* Asked for a stream, some servers frame their error as its one event. */
    const char *data = bytes_starts_with(body, "data:") || bytes_starts_with(body, "event:")
                           ? bytes_find(body, BYTES("data:"))
                           : NULL;
    if (data) {
        struct bytes lines = bytes_skip(body, (size_t)(data - body.data) + strlen("data:"));
        body = bytes_split(&lines, '\n');
    }
    error.is_json = scan_document(body, &document) == SCAN_OK;
    if (!error.is_json) {
        body = bytes_trim(body);
        error.text = is_plain_text(body) ? body : NO_BYTES;
        error.from_cloudflare = bytes_starts_with(body, "error code: 1");
        return error;
    }
    if (scan_kind(document) == SCAN_ARRAY)
        document = scan_first_item(document);
    struct bytes failure = unwrap(&error, document);
    if (scan_kind(failure) == SCAN_STRING) {
        /* The string is the message, unless one stands beside it: then it is a title. */
        error.message = failure;
        failure = document;
    }
    read_fields(&error, failure);
    return error;
}

static void append_words(struct bytes value, size_t max, struct buffer *out)
{
    if (scan_kind(value) == SCAN_STRING && value.len <= (max + TEXT_SAMPLE) * ESCAPE_MAX)
        scan_string_decode(value, out);
    else if (scan_kind(value) == SCAN_STRING)
        buffer_append(out, bytes_take(scan_string_raw(value), max + 1));
    else if (!scan_is_empty(value))
        buffer_append(out, bytes_take(value, max + 1));
}

void error_body_words(const struct error_body *error, size_t max, struct buffer *out)
{
    size_t start = out->len;
    buffer_append(out, bytes_take(error->text, max + 1));
    append_words(error->message, max, out);
    /* OpenRouter says "Provider returned error", and keeps the provider's words here. */
    struct bytes raw = scan_member(error->metadata, "raw");
    if (!scan_is_empty(raw)) {
        buffer_append_text(out, ": ");
        append_words(raw, max, out);
    }
    out->len = start + utf8_take(bytes_skip(buffer_bytes(out), start), max).len;
}
