/* The Anthropic messages API. */
#include "api/dialect_rules.h"
#include "api/facts.h"
#include "api/fields.h"
#include "api/replay.h"
#include "api/sse.h"
#include "base/emit.h"

enum { CONTENT, STOP_REASON, USAGE, ID, CONTAINER, FAILURE, KIND, MESSAGE_FIELDS };
static const char *const message_names[MESSAGE_FIELDS] = {"content",   "stop_reason", "usage", "id",
                                                          "container", "error",       "type"};

/* What a block or a delta shows. */
struct piece {
    struct bytes type;
    size_t length;
};

static struct piece read_piece(struct bytes json, struct answer_facts *facts)
{
    enum { TYPE, TEXT, THINKING, PARTIAL_JSON, INPUT, ALL };
    static const char *const names[ALL] = {"type", "text", "thinking", "partial_json", "input"};
    struct bytes field[ALL];
    scan_members(json, names, ALL, field);
    size_t length = text_length(field[TEXT]) + text_length(field[THINKING]) +
                    text_length(field[PARTIAL_JSON]) +
                    (scan_is_empty(field[INPUT]) ? 0 : field[INPUT].len);
    facts_add_output(facts, length);
    return (struct piece){scan_string_raw(field[TYPE]), length};
}

/* A later request can name the container, but never the message. */
static void note_container(struct answer_facts *facts, struct bytes container)
{
    store_id(facts->id, scan_member(container, "id"));
}

static void read_message(const struct bytes *field, struct answer_facts *facts)
{
    struct bytes block;
    for (struct scan_cursor walk = scan_array(field[CONTENT]); scan_next_item(&walk, &block);)
        read_piece(block, facts);
    facts_note_id(facts, field[ID]);
    note_container(facts, field[CONTAINER]);
    facts_read_anthropic_usage(facts, field[USAGE]);
}

static struct meaning read_message_start(struct reading *reading, struct bytes message)
{
    if (reading->opened || reading->state.has_content)
        return means(EVENT_GARBLED);
    reading->opened = true;
    struct bytes field[MESSAGE_FIELDS];
    scan_members(message, message_names, MESSAGE_FIELDS, field);
    read_message(field, &reading->state.facts);
    /* A tool call made from running code comes whole in the opening event. */
    reading->stop_stated = text_length(field[STOP_REASON]) > 0;
    reading->state.facts.output_reported &= reading->stop_stated;
    return means(scan_is_empty(field[CONTENT]) ? EVENT_STRUCTURE : EVENT_CONTENT);
}

static struct meaning read_block_start(struct reading *reading, struct bytes block)
{
    struct piece piece = read_piece(block, &reading->state.facts);
    bool text = bytes_is(piece.type, "text");
    reading->tool_running = bytes_ends_with(piece.type, "_tool_use");
    reading->state.working = !text;
    if (piece.length == 0 && (text || bytes_is(piece.type, "thinking")))
        return means(text ? EVENT_STRUCTURE : EVENT_PROGRESS);
    return means(EVENT_CONTENT);
}

static struct meaning read_block_delta(struct reading *reading, struct bytes delta)
{
    if (scan_kind(delta) != SCAN_OBJECT)
        return means(EVENT_GARBLED);
    struct piece piece = read_piece(delta, &reading->state.facts);
    if (piece.length > 0)
        return means(EVENT_CONTENT);
    if (bytes_is(piece.type, "thinking_delta"))
        return means(EVENT_PROGRESS);
    bool empty = bytes_is(piece.type, "text_delta") || bytes_is(piece.type, "input_json_delta");
    return means(empty ? EVENT_STRUCTURE : EVENT_CONTENT);
}

static struct meaning read_message_delta(struct reading *reading, struct bytes delta,
                                         struct bytes usage)
{
    facts_read_anthropic_usage(&reading->state.facts, usage);
    note_container(&reading->state.facts, scan_member(delta, "container"));
    struct bytes reason = scan_member(delta, "stop_reason");
    if (text_length(reason) == 0)
        return means(EVENT_STRUCTURE);
    if (scan_string_is(reason, "error"))
        return means_error(ERROR_UNFIT);
    reading->stop_stated = true;
    reading->state.working = false;
    return means(EVENT_FINISH);
}

enum { TYPE, DELTA, BLOCK, MESSAGE, DELTA_USAGE, ERROR, EVENT_FIELDS };

static struct meaning read_typed_event(struct reading *reading, struct bytes type,
                                       const struct bytes *field)
{
    if (bytes_equal(type, BYTES("content_block_delta")))
        return read_block_delta(reading, field[DELTA]);
    if (bytes_is(type, "content_block_start"))
        return read_block_start(reading, field[BLOCK]);
    if (bytes_is(type, "message_start"))
        return read_message_start(reading, field[MESSAGE]);
    if (bytes_is(type, "message_delta"))
        return read_message_delta(reading, field[DELTA], field[DELTA_USAGE]);
    if (bytes_is(type, "message_stop")) {
        reading->state.complete = reading->state.ended = reading->stop_stated;
        return reading->stop_stated ? means(EVENT_FINISH) : means_early_end();
    }
    /* A hosted tool runs between the end of its call and the start of its result. */
    if (bytes_is(type, "content_block_stop"))
        reading->state.working = reading->tool_running;
    return means(bytes_is(type, "ping") ? EVENT_KEEPALIVE : EVENT_STRUCTURE);
}

static struct meaning read_event(struct reading *reading, const struct frame *frame)
{
    static const char *const names[EVENT_FIELDS] = {"type",    "delta", "content_block",
                                                    "message", "usage", "error"};
    struct bytes field[EVENT_FIELDS];
    if (scan_members(frame->data, names, EVENT_FIELDS, field) != SCAN_OK)
        return means(EVENT_GARBLED);
    struct bytes type = frame_type(frame, field[TYPE]);
    if (!scan_is_empty(field[ERROR]) || bytes_is(type, "error")) {
        bool fit = bytes_is(frame->name, "error") && scan_kind(field[ERROR]) == SCAN_OBJECT;
        return means_error(fit ? ERROR_RAISES : ERROR_UNFIT);
    }
    struct meaning meaning = read_typed_event(reading, type, field);
    /* The SDK drops an event that has no name, and would take what is left for the answer. */
    if (frame->name.len == 0 && meaning.kind != EVENT_KEEPALIVE)
        meaning.missing_name = type;
    return meaning;
}

static enum answer_kind read_answer(struct bytes body, struct answer_facts *facts)
{
    struct bytes field[MESSAGE_FIELDS];
    if (scan_members(body, message_names, MESSAGE_FIELDS, field) != SCAN_OK)
        return ANSWER_INVALID;
    read_message(field, facts);
    if (!scan_is_empty(field[FAILURE]) || scan_string_is(field[KIND], "error") ||
        scan_string_is(field[STOP_REASON], "error"))
        return ANSWER_ERROR;
    bool says_something = !scan_is_empty(field[CONTENT]) || text_length(field[STOP_REASON]) > 0;
    return scan_kind(field[CONTENT]) == SCAN_ARRAY && says_something ? ANSWER_GOOD : ANSWER_INVALID;
}

/* The members of a block that a stream sends as deltas. */
static const struct streamed_member {
    const char *name;
    const char *delta_type;
    const char *delta_key;
    bool as_json_text;
} streamed_members[] = {
    {"text", "text_delta", "text", false},
    {"thinking", "thinking_delta", "thinking", false},
    {"signature", "signature_delta", "signature", false},
    {"input", "input_json_delta", "partial_json", true},
    {NULL, NULL, NULL, false},
};

static void write_delta(struct buffer *out, int64_t index, const struct streamed_member *member,
                        struct bytes value)
{
    size_t begun = sse_begin_object(out, "content_block_delta");
    emit_int(out, "index", index);
    emit_open(out, "delta", '{');
    emit_text(out, "type", member->delta_type);
    if (member->as_json_text)
        emit_string(out, member->delta_key, value);
    else
        emit_raw(out, member->delta_key, value);
    emit_close(out, '}');
    sse_end_object(out, begun);
}

void messages_replay_block(struct bytes block, int64_t index, struct buffer *out)
{
    size_t begun = sse_begin_object(out, "content_block_start");
    emit_int(out, "index", index);
    emit_open(out, "content_block", '{');
    copy_members(out, block, NAMES("text", "thinking", "signature", "input"));
    for (const struct streamed_member *member = streamed_members; member->name; member++)
        if (scan_member(block, member->name).len > 0)
            emit_raw(out, member->name, member->as_json_text ? BYTES("{}") : BYTES("\"\""));
    emit_close(out, '}');
    sse_end_object(out, begun);

    for (const struct streamed_member *member = streamed_members; member->name; member++) {
        struct bytes value = scan_member(block, member->name);
        if (!scan_is_empty(value))
            write_delta(out, index, member, value);
    }
    begun = sse_begin_object(out, "content_block_stop");
    emit_int(out, "index", index);
    sse_end_object(out, begun);
}

static void write_answer(struct bytes answer, struct buffer *out)
{
    /* The SDK's helper writes into usage without looking whether it is there. */
    struct bytes usage = scan_member(answer, "usage");
    if (scan_kind(usage) != SCAN_OBJECT)
        usage = BYTES("{\"input_tokens\":0,\"output_tokens\":0}");
    size_t begun = sse_begin_object(out, "message_start");
    emit_open(out, "message", '{');
    copy_members(out, answer, NAMES("content", "stop_reason", "stop_sequence", "usage"));
    emit_raw(out, "content", BYTES("[]"));
    emit_raw(out, "stop_reason", BYTES("null"));
    emit_raw(out, "stop_sequence", BYTES("null"));
    emit_raw(out, "usage", usage);
    emit_close(out, '}');
    sse_end_object(out, begun);

    struct bytes block;
    int64_t index = 0;
    for (struct scan_cursor walk = scan_array(scan_member(answer, "content"));
         scan_next_item(&walk, &block);)
        messages_replay_block(block, index++, out);

    begun = sse_begin_object(out, "message_delta");
    emit_open(out, "delta", '{');
    copy_members(out, answer, NAMES("id", "type", "role", "model", "content", "usage"));
    emit_close(out, '}');
    emit_raw(out, "usage", usage);
    sse_end_object(out, begun);
    sse_end_object(out, sse_begin_object(out, "message_stop"));
}

static void write_error(const struct stream_position *position, int status, struct bytes error,
                        struct buffer *out)
{
    (void)position;
    (void)status;
    size_t begun = sse_begin_object(out, "error");
    emit_raw(out, "error", error);
    sse_end_object(out, begun);
}

static bool write_keepalive(const struct stream_position *position, struct buffer *out)
{
    (void)position;
    sse_end_object(out, sse_begin_object(out, "ping"));
    return true;
}

const struct dialect_rules messages_rules = {
    .family = FAMILY_ANTHROPIC,
    .ignores_empty_data = true,
    .read_event = read_event,
    .read_answer = read_answer,
    .write_answer = write_answer,
    .write_error = write_error,
    .write_keepalive = write_keepalive,
};
