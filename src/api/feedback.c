/* Shows a model its faulty answer and what is wrong with it, as turns that providers accept. They
 * check a history more strictly than their own output, so the answer is not simply echoed. */
#include "api/json_mend.h"
#include "api/output.h"
#include "api/turns.h"
#include "base/emit.h"

#include <ctype.h>

/* An assistant's turn may not be empty, nor hold reasoning alone. */
#define NO_ANSWER "(no answer)"

enum { LONGEST_NAME = 64 };

struct writer {
    const struct output *output;
    struct scan_cursor faults; /* an item for each call */
    size_t body_size;
    size_t call_count;
    bool drops_reasoning;
    struct buffer turns;
    struct buffer results;
    struct buffer id; /* of the call at hand, as JSON */
    struct buffer text;
};

static struct bytes write_notice(struct writer *writer, const char *error, const char *message,
                                 struct bytes faults)
{
    struct buffer *out = &writer->text;
    out->len = 0;
    emit_open(out, NULL, '{');
    emit_text(out, "error", error);
    emit_text(out, "message", message);
    emit_raw(out, "faults", faults);
    emit_close(out, '}');
    return buffer_bytes(out);
}

static void write_result(struct writer *writer, const struct output_call *call)
{
    struct bytes faults = NO_BYTES;
    scan_next_item(&writer->faults, &faults);
    struct bytes notice =
        scan_is_empty(faults)
            ? write_notice(writer, "not_run",
                           "This call was not run, because another in the same turn was invalid. "
                           "Make it again, together with the corrected one.",
                           NO_BYTES)
            : write_notice(writer, "invalid_tool_call",
                           "This call was not run. Correct the faults and try again, without "
                           "mentioning this message.",
                           faults);
    struct buffer *out = &writer->results;
    struct bytes id = buffer_bytes(&writer->id);
    emit_open(out, NULL, '{');
    if (writer->output->dialect == DIALECT_CHAT) {
        emit_text(out, "role", "tool");
        emit_raw(out, "tool_call_id", id);
        emit_string(out, "content", notice);
    } else if (writer->output->dialect == DIALECT_RESPONSES) {
        emit_text(out, "type",
                  call->free_text ? "custom_tool_call_output" : "function_call_output");
        emit_raw(out, "call_id", id);
        emit_string(out, "output", notice);
    } else {
        emit_text(out, "type", "tool_result");
        emit_raw(out, "tool_use_id", id);
        emit_bool(out, "is_error", true);
        emit_string(out, "content", notice);
    }
    emit_close(out, '}');
}

/* A made-up id has the one shape that everybody takes, and the body grows with each round. */
static void write_id(struct writer *writer, const char *key, const struct output_call *call)
{
    writer->id.len = 0;
    if (text_length(call->id) > 0)
        buffer_append(&writer->id, call->id);
    else
        buffer_printf(&writer->id, "\"c%08x\"", (unsigned)(writer->body_size + writer->call_count));
    writer->call_count++;
    emit_raw(&writer->turns, key, buffer_bytes(&writer->id));
}

/* A name that the model invented, such as "functions.search", can be one that no request may hold.
 */
static void write_name(struct writer *writer, const struct output_call *call)
{
    struct buffer *name = &writer->text;
    name->len = 0;
    scan_string_decode(call->name, name);
    for (size_t i = 0; i < name->len; i++)
        if (!isalnum((unsigned char)name->data[i]) && name->data[i] != '-')
            name->data[i] = '_';
    emit_string(&writer->turns, "name",
                name->len > 0 ? bytes_take(buffer_bytes(name), LONGEST_NAME) : BYTES("unnamed"));
}

/* Anthropic, and the chat templates of local servers, take only an object. */
static void write_arguments(struct writer *writer, const struct output_call *call)
{
    struct buffer wrapped = {0};
    writer->text.len = 0;
    output_arguments(call, &writer->text);
    struct bytes text = buffer_bytes(&writer->text);
    if (!call->free_text && bytes_trim(text).len == 0) {
        text = BYTES("{}");
    } else if (!call->free_text &&
               (!json_is_whole(text) || scan_kind(bytes_trim(text)) != SCAN_OBJECT)) {
        emit_open(&wrapped, NULL, '{');
        emit_string(&wrapped, "INVALID_JSON", text);
        emit_close(&wrapped, '}');
        text = buffer_bytes(&wrapped);
    }
    if (writer->output->dialect == DIALECT_MESSAGES)
        emit_raw(&writer->turns, "input", bytes_trim(text));
    else
        emit_string(&writer->turns, call->free_text ? "input" : "arguments", text);
    buffer_free(&wrapped);
}

static void write_call(struct writer *writer, struct bytes part, const struct output_call *call)
{
    struct buffer *out = &writer->turns;
    enum dialect dialect = writer->output->dialect;
    emit_open(out, NULL, '{');
    write_id(writer, dialect == DIALECT_RESPONSES ? "call_id" : "id", call);
    if (dialect == DIALECT_CHAT) {
        const char *type = call->free_text ? "custom" : "function";
        emit_text(out, "type", type);
        emit_raw(out, "extra_content", scan_member(part, "extra_content"));
        emit_open(out, type, '{');
    } else {
        bool keeps_id = dialect == DIALECT_RESPONSES && !writer->drops_reasoning;
        copy_members(out, part,
                     NAMES("call_id", "name", "arguments", "input", keeps_id ? NULL : "id"));
    }
    write_name(writer, call);
    write_arguments(writer, call);
    if (dialect == DIALECT_CHAT)
        emit_close(out, '}');
    emit_close(out, '}');
    write_result(writer, call);
}

static bool is_blank(struct writer *writer, struct bytes string)
{
    writer->text.len = 0;
    scan_string_decode(string, &writer->text);
    return bytes_trim(buffer_bytes(&writer->text)).len == 0;
}

static void write_chat(struct writer *writer)
{
    static const char *const reasoning[] = {"reasoning_content", "reasoning",
                                            "reasoning_details", "thinking_blocks",
                                            "extra_content",     NULL};
    const struct output *output = writer->output;
    struct buffer *out = &writer->turns;
    emit_open(out, NULL, '{');
    emit_text(out, "role", "assistant");
    for (const char *const *name = reasoning; *name; name++) {
        struct bytes value = scan_member(output->message, *name);
        emit_raw(out, *name, scan_kind(value) == SCAN_NULL ? NO_BYTES : value);
    }
    struct bytes part;
    for (struct scan_cursor walk = scan_array(output->parts); scan_next_item(&walk, &part);) {
        struct output_call call;
        if (!output_read_call(DIALECT_CHAT, part, &call))
            continue;
        if (writer->call_count == 0)
            emit_open(out, "tool_calls", '[');
        write_call(writer, part, &call);
    }
    if (writer->call_count > 0)
        emit_close(out, ']');
    if (scan_first_item(output->content).len > 0 || !is_blank(writer, output->content))
        emit_raw(out, "content", output->content);
    else
        emit_raw(out, "content",
                 writer->call_count > 0 ? BYTES("null") : BYTES("\"" NO_ANSWER "\""));
    emit_close(out, '}');
}

/* Reasoning that is neither stored nor carried cannot be sent back, and an item's id would make the
 * provider look for it. */
static bool loses_reasoning(struct bytes body, struct bytes items)
{
    if (!bytes_is(scan_member(body, "store"), "false"))
        return false;
    struct bytes item;
    for (struct scan_cursor walk = scan_array(items); scan_next_item(&walk, &item);)
        if (scan_string_is(scan_member(item, "type"), "reasoning") &&
            scan_is_empty(scan_member(item, "encrypted_content")))
            return true;
    return false;
}

/* The items or blocks of Responses and Anthropic. False if they end without anything said. */
static bool write_parts(struct writer *writer)
{
    struct buffer *out = &writer->turns;
    bool said = false;
    struct bytes part;
    for (struct scan_cursor walk = scan_array(writer->output->parts);
         scan_next_item(&walk, &part);) {
        struct bytes type = scan_member(part, "type");
        bool reasons = string_is_any(type, NAMES("reasoning", "thinking", "redacted_thinking"));
        struct output_call call;
        if ((reasons && writer->drops_reasoning) ||
            (scan_string_is(type, "text") && is_blank(writer, scan_member(part, "text"))))
            continue;
        said = !reasons;
        if (output_read_call(writer->output->dialect, part, &call)) {
            write_call(writer, part, &call);
        } else if (writer->drops_reasoning && scan_string_is(type, "message")) {
            emit_open(out, NULL, '{');
            copy_members(out, part, NAMES("id"));
            emit_close(out, '}');
        } else {
            emit_raw(out, NULL, part);
        }
    }
    return said || writer->call_count > 0;
}

static void open_blocks(struct buffer *out, const char *role)
{
    emit_open(out, NULL, '{');
    emit_text(out, "role", role);
    emit_open(out, "content", '[');
}

static void close_blocks(struct buffer *out)
{
    emit_close(out, ']');
    emit_close(out, '}');
}

static void write_turns(struct writer *writer)
{
    struct buffer *out = &writer->turns;
    enum dialect dialect = writer->output->dialect;
    if (dialect == DIALECT_CHAT) {
        write_chat(writer);
    } else if (dialect == DIALECT_RESPONSES) {
        if (!write_parts(writer))
            turns_write_message(out, "assistant", BYTES(NO_ANSWER));
    } else {
        open_blocks(out, "assistant");
        if (!write_parts(writer))
            emit_raw(out, NULL, BYTES("{\"type\":\"text\",\"text\":\"" NO_ANSWER "\"}"));
        close_blocks(out);
    }
    if (writer->call_count == 0) {
        struct bytes faults = NO_BYTES;
        scan_next_item(&writer->faults, &faults);
        turns_write_message(out, "user",
                            write_notice(writer, "invalid_answer",
                                         "Your answer was not accepted. Give it again with the "
                                         "faults corrected, without mentioning this message.",
                                         faults));
    } else if (dialect == DIALECT_MESSAGES) {
        open_blocks(out, "user");
        emit_raw(out, NULL, buffer_bytes(&writer->results));
        close_blocks(out);
    } else {
        emit_raw(out, NULL, buffer_bytes(&writer->results));
    }
}

bool turns_add_feedback(enum dialect dialect, struct bytes body, struct bytes answer,
                        const struct review *review, struct held *out)
{
    struct outputs outputs = outputs_of(dialect, answer);
    struct output output = {0};
    for (size_t i = 0; i <= review->choice; i++)
        if (review->feedback.len == 0 || !outputs_next(&outputs, &output))
            return false;
    struct writer writer = {
        .output = &output,
        .faults = scan_array(buffer_bytes(&review->feedback)),
        .body_size = body.len,
        .drops_reasoning = dialect == DIALECT_RESPONSES && loses_reasoning(body, output.parts),
    };
    struct bytes prefill = request_prefill(dialect, body);
    write_turns(&writer);
    emit_raw(&writer.turns, NULL, prefill);
    bool added = turns_insert(dialect, body, prefill, buffer_bytes(&writer.turns), out);
    buffer_free(&writer.turns);
    buffer_free(&writer.results);
    buffer_free(&writer.id);
    buffer_free(&writer.text);
    return added;
}
