#include "api/turns.h"

#include "api/output.h"
#include "api/splice.h"
#include "base/emit.h"

void turns_write_message(struct buffer *out, const char *role, struct bytes text)
{
    emit_open(out, NULL, '{');
    emit_text(out, "role", role);
    emit_string(out, "content", text);
    emit_close(out, '}');
}

static struct bytes before_closer(struct bytes container)
{
    return (struct bytes){container.data + container.len - 1, 0};
}

bool turns_insert(enum dialect dialect, struct bytes body, struct bytes prefill, struct bytes turns,
                  struct held *out)
{
    struct bytes list;
    if (prefill.len > 0)
        return splice_span(body, prefill, &turns, 1, out);
    bool responses = dialect == DIALECT_RESPONSES;
    if (scan_members(body, NAMES(responses ? "input" : "messages"), 1, &list) != SCAN_OK)
        return false;
    if (scan_kind(list) == SCAN_ARRAY) {
        struct bytes pieces[] = {scan_is_empty(list) ? NO_BYTES : BYTES(","), turns};
        return splice_span(body, before_closer(list), pieces, 2, out);
    }
    if (responses && scan_kind(list) == SCAN_STRING) {
        struct bytes pieces[] = {BYTES("[{\"role\":\"user\",\"content\":"), list, BYTES("},"),
                                 turns, BYTES("]")};
        return splice_span(body, list, pieces, 5, out);
    }
    /* A stored prompt needs no input. */
    if (!responses || list.len > 0 || scan_is_empty(scan_member(body, "prompt")))
        return false;
    struct bytes pieces[] = {BYTES(",\"input\":["), turns, BYTES("]")};
    return splice_span(body, before_closer(bytes_trim(body)), pieces, 3, out);
}

/* With nothing to ask, it is a prefill. */
static bool add_text(enum dialect dialect, struct bytes body, struct bytes text, bool marked,
                     struct bytes ask, struct held *out)
{
    bool as_prefill = ask.len == 0;
    struct bytes prefill = request_prefill(dialect, body);
    struct buffer said = {0};
    struct buffer turns = {0};
    output_text(&(struct output){.content = scan_member(prefill, "content")}, &said);
    buffer_append(&said, text);
    struct bytes bare = bytes_trim(buffer_bytes(&said));
    if (as_prefill && bare.len > 0)
        said.len = (size_t)(bare.data + bare.len - said.data);
    if (bare.len > 0) {
        emit_open(&turns, NULL, '{');
        emit_text(&turns, "role", "assistant");
        emit_string(&turns, "content", buffer_bytes(&said));
        if (as_prefill)
            copy_members(&turns, prefill, NAMES("role", "content", marked ? "prefix" : NULL));
        if (marked)
            emit_bool(&turns, "prefix", true);
        emit_close(&turns, '}');
    }
    if (!as_prefill)
        turns_write_message(&turns, "user", ask);
    /* Blanks alone are no turn, so the model starts afresh. */
    bool added = bare.len > 0 ? turns_insert(dialect, body, prefill, buffer_bytes(&turns), out)
                              : held_append(out, body);
    buffer_free(&said);
    buffer_free(&turns);
    return added;
}

bool turns_add_prefill(enum dialect dialect, struct bytes body, struct bytes text, bool marked,
                       struct held *out)
{
    return add_text(dialect, body, text, marked, NO_BYTES, out);
}

bool turns_add_go_on(enum dialect dialect, struct bytes body, struct bytes text, struct bytes ask,
                     struct held *out)
{
    return add_text(dialect, body, text, false, ask, out);
}
