#include "api/output.h"

/* A word that we do not know may mean "cut short", so only these count. */
static bool stopped_freely(struct bytes reason)
{
    return scan_is_empty(reason) ||
           string_is_any(reason, NAMES("stop", "STOP", "eos", "eos_token", "tool_calls", "end_turn",
                                       "tool_use", "completed"));
}

static void read_chat(struct bytes choice, struct output *output)
{
    enum { CONTENT, CALLS, REFUSAL, LEGACY_CALL, ALL };
    struct bytes field[ALL];
    output->message = scan_member(choice, "message");
    scan_members(output->message, NAMES("content", "tool_calls", "refusal", "function_call"), ALL,
                 field);
    output->content = field[CONTENT];
    output->parts = field[CALLS];
    output->finished = stopped_freely(scan_member(choice, "finish_reason")) &&
                       scan_is_empty(field[REFUSAL]) && scan_is_empty(field[LEGACY_CALL]);
}

static bool has_refusal(struct bytes content)
{
    struct bytes part;
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &part);)
        if (scan_string_is(scan_member(part, "type"), "refusal"))
            return true;
    return false;
}

/* A call that the client must answer, in a form of its own that feedback could not take. */
static bool waits_for_client(struct bytes item, struct bytes type)
{
    return string_is_any(type, NAMES("computer_call", "local_shell_call", "shell_call",
                                     "apply_patch_call", "mcp_approval_request")) ||
           scan_string_is(scan_member(item, "execution"), "client");
}

static void read_responses(struct bytes answer, struct output *output)
{
    output->parts = scan_member(answer, "output");
    output->finished = stopped_freely(scan_member(answer, "status"));
    struct bytes item;
    for (struct scan_cursor walk = scan_array(output->parts); scan_next_item(&walk, &item);) {
        struct bytes type = scan_member(item, "type");
        if (scan_string_is(type, "message")) {
            output->content = scan_member(item, "content");
            output->finished &= !has_refusal(output->content);
        } else if (!string_is_any(type, NAMES("reasoning", "function_call", "custom_tool_call"))) {
            output->used_hosted_tool = true;
            output->finished &= !waits_for_client(item, type);
        }
    }
}

static void read_messages(struct bytes answer, struct output *output)
{
    output->parts = output->content = scan_member(answer, "content");
    output->finished = stopped_freely(scan_member(answer, "stop_reason"));
    struct bytes block;
    for (struct scan_cursor walk = scan_array(output->parts); scan_next_item(&walk, &block);)
        output->used_hosted_tool |=
            string_is_any(scan_member(block, "type"), NAMES("server_tool_use", "mcp_tool_use"));
}

struct outputs outputs_of(enum dialect dialect, struct bytes answer)
{
    struct outputs outputs = {.dialect = dialect};
    scan_document(answer, &outputs.answer);
    if (dialect == DIALECT_CHAT)
        outputs.choices = scan_array(scan_member(outputs.answer, "choices"));
    return outputs;
}

bool outputs_next(struct outputs *outputs, struct output *output)
{
    *output = (struct output){.dialect = outputs->dialect};
    struct bytes choice;
    if (outputs->answer.len == 0)
        return false;
    if (outputs->dialect == DIALECT_CHAT) {
        if (!scan_next_item(&outputs->choices, &choice))
            return false;
        read_chat(choice, output);
        return true;
    }
    if (outputs->dialect == DIALECT_RESPONSES)
        read_responses(outputs->answer, output);
    else
        read_messages(outputs->answer, output);
    outputs->answer = NO_BYTES;
    return true;
}

struct bytes output_text(const struct output *output, struct buffer *out)
{
    if (scan_kind(output->content) == SCAN_STRING) {
        scan_string_decode(output->content, out);
        return output->content;
    }
    size_t start = out->len;
    size_t count = 0;
    struct bytes holder = NO_BYTES;
    struct bytes part;
    for (struct scan_cursor walk = scan_array(output->content); scan_next_item(&walk, &part);) {
        struct bytes type = scan_member(part, "type");
        if (string_is_any(type, NAMES("text", "output_text"))) {
            holder = scan_member(part, "text");
            scan_string_decode(holder, out);
            count++;
        } else if (bytes_ends_with(scan_string_raw(type), "_result")) {
            /* What came before a hosted tool's work was a remark on the way. */
            out->len = start;
            count = 0;
        }
    }
    return count == 1 ? holder : NO_BYTES;
}

bool output_read_call(enum dialect dialect, struct bytes part, struct output_call *call)
{
    enum { TYPE, ID, CALL_ID, SPACE, NAME, ARGUMENTS, INPUT, FUNCTION, CUSTOM, ALL };
    static const char *const names[ALL] = {"type",      "id",    "call_id",  "namespace", "name",
                                           "arguments", "input", "function", "custom"};
    struct bytes field[ALL];
    if (scan_members(part, names, ALL, field) != SCAN_OK)
        return false;
    *call = (struct output_call){.id = field[dialect == DIALECT_RESPONSES ? CALL_ID : ID]};
    if (dialect == DIALECT_CHAT) {
        call->free_text = scan_string_is(field[TYPE], "custom");
        scan_members(field[call->free_text ? CUSTOM : FUNCTION], names, ALL, field);
    } else if (string_is_any(field[TYPE], NAMES("function_call", "custom_tool_call", "tool_use"))) {
        call->free_text = scan_string_is(field[TYPE], "custom_tool_call");
    } else {
        return false;
    }
    call->space = field[SPACE];
    call->name = field[NAME];
    call->arguments = field[call->free_text || dialect == DIALECT_MESSAGES ? INPUT : ARGUMENTS];
    return true;
}

void output_arguments(const struct output_call *call, struct buffer *out)
{
    if (scan_kind(call->arguments) == SCAN_STRING)
        scan_string_decode(call->arguments, out);
    else if (scan_kind(call->arguments) != SCAN_NULL)
        buffer_append(out, call->arguments);
}
