/* The OpenAI Responses API. */
#include "api/dialect_rules.h"
#include "api/facts.h"
#include "api/fields.h"
#include "api/replay.h"
#include "api/sse.h"
#include "base/emit.h"

#include <stdio.h>

enum { ID, STATUS, OUTPUT, USAGE, FAILURE, BACKGROUND, OBJECT, RESPONSE_FIELDS };
static const char *const response_names[RESPONSE_FIELDS] = {
    "id", "status", "output", "usage", "error", "background", "object"};

static bool has_failed(const struct bytes *field)
{
    return !scan_is_empty(field[FAILURE]) || scan_string_is(field[OBJECT], "error") ||
           string_is_any(field[STATUS], NAMES("failed", "cancelled"));
}

static size_t parts_length(struct bytes parts)
{
    size_t length = 0;
    struct bytes part;
    for (struct scan_cursor walk = scan_array(parts); scan_next_item(&walk, &part);)
        length +=
            text_length(scan_member(part, "text")) + text_length(scan_member(part, "refusal"));
    return length;
}

struct item {
    enum { ITEM_MESSAGE, ITEM_REASONING, ITEM_TOOL } kind;
    size_t length; /* of its text and arguments */
    bool encrypted;
};

static struct item read_item(struct bytes item)
{
    enum { TYPE, CONTENT, SUMMARY, ARGUMENTS, INPUT, ENCRYPTED, ALL };
    static const char *const names[ALL] = {"type",      "content", "summary",
                                           "arguments", "input",   "encrypted_content"};
    struct bytes field[ALL];
    scan_members(item, names, ALL, field);
    struct item read = {
        .kind = ITEM_TOOL,
        .length = parts_length(field[CONTENT]) + parts_length(field[SUMMARY]) +
                  text_length(field[ARGUMENTS]) + text_length(field[INPUT]),
        .encrypted = text_length(field[ENCRYPTED]) > 0,
    };
    if (scan_string_is(field[TYPE], "reasoning"))
        read.kind = ITEM_REASONING;
    else if (scan_string_is(field[TYPE], "message") || field[TYPE].len == 0)
        read.kind = ITEM_MESSAGE;
    return read;
}

static size_t output_length(struct bytes output)
{
    size_t length = 0;
    struct bytes item;
    for (struct scan_cursor walk = scan_array(output); scan_next_item(&walk, &item);)
        length += read_item(item).length;
    return length;
}

static struct meaning read_item_event(struct reading *reading, struct bytes json, bool done)
{
    struct item item = read_item(json);
    reading->opened = true;
    if (item.kind != ITEM_MESSAGE && !done)
        reading->open_work++;
    else if (item.kind != ITEM_MESSAGE && reading->open_work > 0)
        reading->open_work--;
    reading->state.working = reading->open_work > 0;
    if (item.kind == ITEM_TOOL || item.length > 0 || (done && item.encrypted))
        return means(EVENT_CONTENT);
    return means(item.kind == ITEM_REASONING ? EVENT_PROGRESS : EVENT_STRUCTURE);
}

/* For the events that carry the whole response. */
static struct meaning read_response_event(struct reading *reading, struct bytes type,
                                          struct bytes response)
{
    struct stream_state *state = &reading->state;
    struct bytes field[RESPONSE_FIELDS];
    scan_members(response, response_names, RESPONSE_FIELDS, field);
    bool last = bytes_is(type, "response.completed") || bytes_is(type, "response.incomplete");
    facts_note_id(&state->facts, field[ID]);
    if (last && state->facts.output_bytes == 0)
        facts_add_output(&state->facts, output_length(field[OUTPUT]));
    facts_read_openai_usage(&state->facts, field[USAGE]);

    if (bytes_is(type, "response.failed"))
        return means_error(ERROR_SILENT);
    if (has_failed(field))
        return means_error(ERROR_UNFIT);
    if (last) {
        state->complete = state->ended = true;
        return means(EVENT_FINISH);
    }
    state->facts.output_reported = false;
    bool restarts = bytes_is(type, "response.created") && (reading->opened || state->has_content);
    return means(restarts ? EVENT_GARBLED : EVENT_STRUCTURE);
}

static bool is_hosted_tool_event(struct bytes type)
{
    return bytes_find(type, BYTES("_call.")) || bytes_find(type, BYTES(".mcp_list_tools."));
}

static struct meaning read_event(struct reading *reading, const struct frame *frame)
{
    enum { TYPE, DELTA, SEQUENCE, ITEM, RESPONSE, ERROR, ALL };
    static const char *const names[ALL] = {"type", "delta",    "sequence_number",
                                           "item", "response", "error"};
    struct stream_state *state = &reading->state;
    struct bytes field[ALL];
    if (scan_members(frame->data, names, ALL, field) != SCAN_OK)
        return means(EVENT_GARBLED);
    int64_t sequence = 0;
    if (!bytes_to_int(field[SEQUENCE], &sequence) || sequence > INT32_MAX)
        sequence = state->next_sequence;
    state->next_sequence = sequence + 1;

    struct bytes type = frame_type(frame, field[TYPE]);
    /* The `ai` package passes over types that it does not know, whatever they hold. */
    if (is_truthy(field[ERROR]))
        return means_error(bytes_is(type, "error") ? ERROR_RAISES : ERROR_SILENT);
    if (bytes_ends_with(type, ".delta")) {
        facts_add_output(&state->facts, text_length(field[DELTA]));
        return means(scan_is_empty(field[DELTA]) ? EVENT_STRUCTURE : EVENT_CONTENT);
    }
    if (bytes_is(type, "error") || bytes_is(type, "response.error"))
        return means_error(ERROR_UNFIT);
    if (bytes_starts_with(type, "response.output_item."))
        return read_item_event(reading, field[ITEM], bytes_ends_with(type, ".done"));
    if (field[RESPONSE].len > 0 || bytes_is(type, "response.failed") ||
        bytes_is(type, "response.completed") || bytes_is(type, "response.incomplete"))
        return read_response_event(reading, type, field[RESPONSE]);
    if (is_hosted_tool_event(type)) {
        state->working = reading->open_work > 0 ||
                         !(bytes_ends_with(type, ".completed") || bytes_ends_with(type, ".failed"));
        return means(EVENT_CONTENT);
    }
    bool ping = bytes_is(type, "keepalive") || bytes_is(type, "ping");
    return means(ping ? EVENT_KEEPALIVE : EVENT_STRUCTURE);
}

static enum answer_kind read_answer(struct bytes body, struct answer_facts *facts)
{
    struct bytes field[RESPONSE_FIELDS];
    if (scan_members(body, response_names, RESPONSE_FIELDS, field) != SCAN_OK)
        return ANSWER_INVALID;
    facts_note_id(facts, field[ID]);
    facts_add_output(facts, output_length(field[OUTPUT]));
    facts_read_openai_usage(facts, field[USAGE]);
    if (has_failed(field))
        return ANSWER_ERROR;
    if (scan_string_is(field[STATUS], "queued"))
        return ANSWER_GOOD;
    if (scan_string_is(field[STATUS], "in_progress"))
        return scan_is_true(field[BACKGROUND]) ? ANSWER_GOOD : ANSWER_INVALID;
    bool finished = string_is_any(field[STATUS], NAMES("completed", "incomplete"));
    return scan_kind(field[OUTPUT]) == SCAN_ARRAY && (finished || !scan_is_empty(field[OUTPUT]))
               ? ANSWER_GOOD
               : ANSWER_INVALID;
}

/* Writes the events of a whole response. */
struct replay {
    struct buffer *out;
    size_t begun;
    int64_t sequence;
    int64_t output_index;
    struct bytes item_id;
    const char *part_key; /* "content_index" or "summary_index"; NULL outside a part */
    int64_t part_index;
};

/* The event's type is "response.SUBJECT.STAGE", or without a subject "response.STAGE". */
static void begin_event(struct replay *replay, const char *subject, const char *stage)
{
    char type[64];
    snprintf(type, sizeof type, "response.%s%s%s", subject ? subject : "", subject ? "." : "",
             stage);
    replay->begun = sse_begin_object(replay->out, type);
    emit_int(replay->out, "sequence_number", replay->sequence++);
    if (subject)
        emit_int(replay->out, "output_index", replay->output_index);
    emit_raw(replay->out, "item_id", replay->item_id);
    if (replay->part_key)
        emit_int(replay->out, replay->part_key, replay->part_index);
}

static void end_event(struct replay *replay)
{
    sse_end_object(replay->out, replay->begun);
}

static void write_event(struct replay *replay, const char *subject, const char *stage,
                        const char *key, struct bytes value)
{
    begin_event(replay, subject, stage);
    emit_raw(replay->out, key, value);
    end_event(replay);
}

/* Announces an item or a part, without the members that later events fill. */
static void write_added(struct replay *replay, const char *subject, const char *key,
                        struct bytes whole, const char *const *filled_later)
{
    begin_event(replay, subject, "added");
    emit_open(replay->out, key, '{');
    copy_members(replay->out, whole, filled_later);
    for (; *filled_later; filled_later++) {
        enum scan_kind kind = scan_kind(scan_member(whole, *filled_later));
        if (kind == SCAN_ARRAY || kind == SCAN_STRING)
            emit_raw(replay->out, *filled_later, kind == SCAN_ARRAY ? BYTES("[]") : BYTES("\"\""));
    }
    emit_close(replay->out, '}');
    end_event(replay);
}

static void write_text(struct replay *replay, const char *subject, const char *key,
                       struct bytes holder)
{
    struct bytes text = scan_member(holder, key);
    write_event(replay, subject, "delta", "delta", text);
    write_event(replay, subject, "done", key, text);
}

static void write_parts(struct replay *replay, struct bytes parts, const char *index_key,
                        const char *subject)
{
    static const struct {
        const char *type;
        const char *subject;
        const char *key;
    } texts[] = {
        {"output_text", "output_text", "text"},
        {"refusal", "refusal", "refusal"},
        {"reasoning_text", "reasoning_text", "text"},
        {"summary_text", "reasoning_summary_text", "text"},
        {NULL, NULL, NULL},
    };
    replay->part_key = index_key;
    replay->part_index = 0;
    struct bytes part;
    for (struct scan_cursor walk = scan_array(parts); scan_next_item(&walk, &part);) {
        size_t row = 0;
        while (texts[row].type && !scan_string_is(scan_member(part, "type"), texts[row].type))
            row++;
        write_added(replay, subject, "part", part, NAMES(texts[row].key));
        if (texts[row].type)
            write_text(replay, texts[row].subject, texts[row].key, part);
        write_event(replay, subject, "done", "part", part);
        replay->part_index++;
    }
    replay->part_key = NULL;
}

static void write_item(struct replay *replay, struct bytes item)
{
    struct bytes type = scan_member(item, "type");
    bool has_parts = string_is_any(type, NAMES("message", "reasoning"));
    bool function = scan_string_is(type, "function_call");
    bool custom = scan_string_is(type, "custom_tool_call");
    if (has_parts || function || custom)
        write_added(replay, "output_item", "item", item,
                    NAMES("content", "summary", "arguments", "input"));
    else
        write_event(replay, "output_item", "added", "item", item);

    replay->item_id = scan_member(item, "id");
    if (has_parts) {
        write_parts(replay, scan_member(item, "summary"), "summary_index",
                    "reasoning_summary_part");
        write_parts(replay, scan_member(item, "content"), "content_index", "content_part");
    } else if (function) {
        write_text(replay, "function_call_arguments", "arguments", item);
    } else if (custom) {
        write_text(replay, "custom_tool_call_input", "input", item);
    }
    replay->item_id = NO_BYTES;
    write_event(replay, "output_item", "done", "item", item);
}

void responses_replay_item(struct bytes item, int64_t index, int64_t *sequence, struct buffer *out)
{
    struct replay replay = {.out = out, .sequence = *sequence, .output_index = index};
    write_item(&replay, item);
    *sequence = replay.sequence;
}

static void write_answer(struct bytes answer, struct buffer *out)
{
    struct replay replay = {.out = out};
    begin_event(&replay, NULL, "created");
    emit_open(out, "response", '{');
    copy_members(out, answer,
                 NAMES("status", "output", "output_text", "usage", "incomplete_details"));
    emit_text(out, "status", "in_progress");
    emit_raw(out, "output", BYTES("[]"));
    emit_close(out, '}');
    end_event(&replay);

    struct bytes item;
    for (struct scan_cursor walk = scan_array(scan_member(answer, "output"));
         scan_next_item(&walk, &item); replay.output_index++)
        write_item(&replay, item);

    /* A background response that is still under way is not called complete. */
    struct bytes status = scan_member(answer, "status");
    const char *const *stage = NAMES("queued", "in_progress", "incomplete", "completed");
    while (stage[1] && !scan_string_is(status, *stage))
        stage++;
    write_event(&replay, NULL, *stage, "response", answer);
}

/* Some SDKs read the fields at the top, and others those under `error`. */
static void write_error(const struct stream_position *position, int status, struct bytes error,
                        struct buffer *out)
{
    (void)status;
    struct bytes code = scan_member(error, "code");
    struct bytes message = scan_member(error, "message");
    size_t begun = sse_begin_object(out, "error");
    emit_int(out, "sequence_number", position->next_sequence);
    copy_string_or(out, "code", code, "upstream_error");
    copy_string_or(out, "message", message, "");
    emit_raw(out, "param", BYTES("null"));
    emit_open(out, "error", '{');
    copy_string_or(out, "type", scan_member(error, "type"), "upstream_error");
    copy_string_or(out, "code", code, "upstream_error");
    copy_string_or(out, "message", message, "");
    copy_members(out, error, NAMES("type", "code", "message"));
    emit_close(out, '}');
    sse_end_object(out, begun);
}

/* The SDK's helper wants response.created first. The number repeats the last one, since a client
 * that resumes after it must not miss the next real event. */
static bool write_keepalive(const struct stream_position *position, struct buffer *out)
{
    if (!position->opened)
        return false;
    size_t begun = sse_begin_object(out, "keepalive");
    emit_int(out, "sequence_number", position->next_sequence > 0 ? position->next_sequence - 1 : 0);
    sse_end_object(out, begun);
    return true;
}

const struct dialect_rules responses_rules = {
    .family = FAMILY_OPENAI,
    .read_event = read_event,
    .read_answer = read_answer,
    .write_answer = write_answer,
    .write_error = write_error,
    .write_keepalive = write_keepalive,
};
