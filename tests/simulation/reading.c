/* Reads an answer as an SDK would, without the proxy's own readers of the APIs. */
#include "base/scan.h"
#include "world.h"

struct reader {
    struct reading *reading;
    int64_t sequence, blocks;
    bool in_block;
};

static bool is_type(struct bytes object, const char *type)
{
    return scan_string_is(scan_member(object, "type"), type);
}

static void read_error(struct reading *reading, struct bytes error)
{
    reading->failed = true;
    if (scan_member(error, "request_id").len == 0 && scan_member(error, "retryable").len == 0)
        return;
    bytes_store(reading->code, sizeof reading->code, scan_string_raw(scan_member(error, "code")));
    reading->retryable = scan_is_true(scan_member(error, "retryable"));
}

static void read_choice(struct reading *reading, struct bytes answer, const char *member)
{
    struct bytes choice = scan_first_item(scan_member(answer, "choices"));
    struct bytes said = scan_member(choice, member);
    struct bytes call = scan_first_item(scan_member(said, "tool_calls"));
    size_t before = reading->text.len + reading->arguments.len;
    scan_string_decode(scan_member(said, "content"), &reading->text);
    scan_string_decode(scan_member(scan_member(call, "function"), "arguments"),
                       &reading->arguments);
    reading->disordered |= reading->endings && reading->text.len + reading->arguments.len > before;
    reading->openings += scan_member(said, "role").len > 0;
    reading->endings += scan_kind(scan_member(choice, "finish_reason")) == SCAN_STRING;
}

/* Anthropic's blocks, or the items of a response and their parts. */
static void read_parts(struct reading *reading, struct bytes parts)
{
    struct scan_cursor cursor = scan_array(parts);
    for (struct bytes part; scan_next_item(&cursor, &part);) {
        if (is_type(part, "message"))
            read_parts(reading, scan_member(part, "content"));
        scan_string_decode(scan_member(part, "text"), &reading->text);
        scan_string_decode(scan_member(part, "arguments"), &reading->arguments);
        buffer_append(&reading->arguments, scan_member(part, "input"));
    }
}

static void read_message_event(struct reader *reader, struct bytes type, struct bytes event)
{
    struct reading *reading = reader->reading;
    struct bytes delta = scan_member(event, "delta");
    scan_string_decode(scan_member(delta, "text"), &reading->text);
    scan_string_decode(scan_member(delta, "partial_json"), &reading->arguments);
    reading->openings += bytes_is(type, "message_start");
    reading->endings += bytes_is(type, "message_stop");
    int64_t index = 0;
    if (!scan_int(scan_member(event, "index"), &index)) {
        reading->disordered |= reader->in_block && bytes_starts_with(type, "message_");
        return;
    }
    bool starts = bytes_is(type, "content_block_start");
    reader->blocks += starts;
    reading->disordered |= starts == reader->in_block || index != reader->blocks - 1 ||
                           reading->openings == 0 || reading->endings > 0;
    reader->in_block = !bytes_is(type, "content_block_stop");
}

static void read_response_event(struct reader *reader, struct bytes type, struct bytes event)
{
    struct reading *reading = reader->reading;
    int64_t sequence = -1;
    if (bytes_is(type, "keepalive"))
        return;
    scan_int(scan_member(event, "sequence_number"), &sequence);
    reading->disordered |= sequence != reader->sequence++ || reading->endings > 0;
    reading->openings += bytes_is(type, "response.created");
    reading->failed |= bytes_is(type, "response.failed");
    if (bytes_is(type, "response.output_text.delta"))
        scan_string_decode(scan_member(event, "delta"), &reading->text);
    if (bytes_is(type, "response.function_call_arguments.delta"))
        scan_string_decode(scan_member(event, "delta"), &reading->arguments);
    if (!bytes_is(type, "response.completed"))
        return;
    struct reading final = {0};
    read_parts(&final, scan_member(scan_member(event, "response"), "output"));
    reading->endings++;
    reading->disordered |=
        !bytes_equal(buffer_bytes(&final.text), buffer_bytes(&reading->text)) ||
        !bytes_equal(buffer_bytes(&final.arguments), buffer_bytes(&reading->arguments));
    reading_free(&final);
}

static void read_stream(struct reading *reading, enum dialect dialect, struct bytes rest)
{
    static const char *const names[] = {"type", "error", "_breakwater"};
    struct reader reader = {.reading = reading};
    while (rest.len > 0 && !reading->failed) {
        struct bytes line = bytes_split(&rest, '\n');
        if (bytes_starts_with(line, ": breakwater"))
            buffer_append(&reading->declared, line);
        if (!bytes_starts_with(line, "data: ") || bytes_is(line, "data: [DONE]"))
            continue;
        struct bytes event = bytes_skip(line, strlen("data: "));
        struct bytes found[COUNT_OF(names)];
        reading->disordered |= scan_members(event, names, COUNT_OF(names), found) != SCAN_OK;
        struct bytes type = scan_string_raw(found[0]);
        buffer_append(&reading->declared, scan_member(found[2], "reasons"));
        if (found[1].len > 0 || bytes_is(type, "error"))
            read_error(reading, found[1].len > 0 ? found[1] : event);
        else if (dialect == DIALECT_CHAT)
            read_choice(reading, event, "delta");
        else if (dialect == DIALECT_MESSAGES)
            read_message_event(&reader, type, event);
        else
            read_response_event(&reader, type, event);
    }
}

static void read_reply(struct reading *reading, const struct caller *caller, struct bytes message)
{
    int64_t id = -1;
    struct bytes result = scan_member(message, "result");
    reading->disordered |= reading->endings > 0 || scan_document(message, &message) != SCAN_OK;
    if (scan_member(message, "method").len > 0)
        return;
    reading->endings++;
    reading->disordered |= !scan_int(scan_member(message, "id"), &id) || id != caller->number;
    reading->result = scan_member(result, "structuredContent");
    if (result.len == 0 || scan_is_true(scan_member(result, "isError")))
        read_error(reading, scan_member(scan_member(result, "_meta"), "breakwater/error"));
    else
        buffer_append(&reading->declared, scan_member(result, "content"));
}

static void read_mcp(struct reading *reading, const struct caller *caller, struct bytes rest)
{
    if (!contains(headers_get(&caller->headers, "content-type"), "stream")) {
        read_reply(reading, caller, rest);
        return;
    }
    while (rest.len > 0) {
        struct bytes line = bytes_split(&rest, '\n');
        if (bytes_starts_with(line, "data: "))
            read_reply(reading, caller, bytes_skip(line, strlen("data: ")));
    }
}

struct reading read_answer(const struct caller *caller)
{
    const struct task *task = caller->task;
    struct bytes body = buffer_bytes(&caller->body);
    struct reading reading = {0};
    buffer_append(&reading.declared, headers_get(&caller->headers, "breakwater-degraded"));
    if (caller->status != 200) {
        read_error(&reading, scan_member(body, "error"));
    } else if (speaks_mcp(task)) {
        read_mcp(&reading, caller, body);
    } else if (task->stream) {
        read_stream(&reading, task->dialect, body);
    } else {
        if (task->dialect == DIALECT_CHAT)
            read_choice(&reading, body, "message");
        else if (asks_model(task))
            read_parts(&reading,
                       scan_member(body, task->dialect == DIALECT_MESSAGES ? "content" : "output"));
        reading.openings = reading.endings = scan_document(body, &reading.result) == SCAN_OK;
    }
    reading.failed |= caller->broken;
    return reading;
}

void reading_free(struct reading *reading)
{
    buffer_free(&reading->text);
    buffer_free(&reading->arguments);
    buffer_free(&reading->declared);
}
