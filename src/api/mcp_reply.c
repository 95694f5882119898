/* What an MCP server replies, and the replies that we give in its place. */
#include "api/fields.h"
#include "api/mcp.h"
#include "base/emit.h"

/* The SDKs use the first implementation-defined codes for their own lost connections. */
enum { INVALID_REQUEST = -32600, INTERNAL_ERROR = -32603 };

static void read_result(struct mcp_reply *reply)
{
    enum { TYPE, IS_ERROR, STRUCTURED, CONTENT, TASK, ALL };
    static const char *const names[ALL] = {"resultType", "isError", "structuredContent", "content",
                                           "task"};
    struct bytes field[ALL];
    scan_members(reply->result, names, ALL, field);
    reply->structured = field[STRUCTURED];
    if (scan_string_is(field[TYPE], "input_required"))
        reply->kind = MCP_INPUT_REQUIRED;
    else if (scan_string_is(field[TYPE], "task") ||
             (scan_kind(field[TASK]) == SCAN_OBJECT && scan_is_empty(field[CONTENT])))
        reply->kind = MCP_TASK_BEGUN;
    else
        reply->kind = scan_is_true(field[IS_ERROR]) ? MCP_TOOL_ERROR : MCP_RESULT;
}

struct mcp_reply mcp_reply_read(struct bytes message)
{
    enum { ID, METHOD, RESULT, ERROR, ALL };
    static const char *const names[ALL] = {"id", "method", "result", "error"};
    struct bytes field[ALL];
    struct mcp_reply reply = {0};
    if (scan_members(message, names, ALL, field) != SCAN_OK || field[METHOD].len > 0)
        return reply;
    reply.id = field[ID];
    if (scan_kind(field[ERROR]) == SCAN_OBJECT) {
        reply.kind = MCP_PROTOCOL_ERROR;
    } else if (scan_kind(field[RESULT]) == SCAN_OBJECT) {
        reply.result = field[RESULT];
        read_result(&reply);
    }
    return reply;
}

static bool same_string(struct bytes a, struct bytes b)
{
    struct buffer both = {0};
    scan_string_decode(a, &both);
    size_t middle = both.len;
    scan_string_decode(b, &both);
    struct bytes text = buffer_bytes(&both);
    bool same = bytes_equal(bytes_take(text, middle), bytes_skip(text, middle));
    buffer_free(&both);
    return same;
}

bool mcp_replies_to(const struct mcp_reply *reply, struct bytes id)
{
    if (reply->kind == MCP_NO_REPLY || scan_kind(reply->id) != scan_kind(id))
        return false;
    if (bytes_equal(reply->id, id))
        return true;
    /* A server writes the id anew, and an escape is at most six times as long as its letter. */
    if (reply->id.len > 6 * (size_t)MCP_ID_MAX)
        return false;
    if (scan_kind(id) == SCAN_STRING)
        return same_string(reply->id, id);
    int64_t theirs = 0;
    int64_t ours = 0;
    return scan_int(reply->id, &theirs) && scan_int(id, &ours) && theirs == ours;
}

void mcp_reply_data(const struct mcp_reply *reply, struct buffer *out)
{
    if (scan_kind(reply->structured) > SCAN_NULL) {
        buffer_append(out, reply->structured);
        return;
    }
    struct bytes item;
    struct scan_cursor walk = scan_array(scan_member(reply->result, "content"));
    while (scan_next_item(&walk, &item)) {
        if (scan_string_is(scan_member(item, "type"), "text")) {
            scan_string_decode(scan_member(item, "text"), out);
            return;
        }
    }
}

static void open_reply(const struct mcp_request *request, struct buffer *out)
{
    buffer_append_text(out, "{\"jsonrpc\":\"2.0\"");
    emit_raw(out, "id", request->id.len > 0 ? buffer_bytes(&request->id) : BYTES("null"));
}

/* Leaves the result open too. theirs is the one that is being copied, if any. */
static void open_result(const struct mcp_request *request, struct bytes theirs, struct buffer *out)
{
    open_reply(request, out);
    emit_open(out, "result", '{');
    if (request->states_result_type && scan_member(theirs, "resultType").len == 0)
        emit_text(out, "resultType", "complete");
}

/* Writes `content`: the items of the array earlier, if any, and then text. */
static void write_content(struct bytes earlier, struct bytes text, struct buffer *out)
{
    struct bytes item;
    emit_open(out, "content", '[');
    for (struct scan_cursor walk = scan_array(earlier); scan_next_item(&walk, &item);)
        emit_raw(out, NULL, item);
    emit_open(out, NULL, '{');
    emit_text(out, "type", "text");
    emit_string(out, "text", text);
    buffer_append_text(out, "}]");
}

void mcp_write_reply(const struct mcp_request *request, struct bytes message, struct bytes notice,
                     struct buffer *out)
{
    struct mcp_reply reply = mcp_reply_read(message);
    if (reply.result.len == 0) {
        open_reply(request, out);
        copy_members(out, message, NAMES("jsonrpc", "id", "result"));
        emit_close(out, '}');
        return;
    }
    open_result(request, reply.result, out);
    if (notice.len > 0 && (reply.kind == MCP_RESULT || reply.kind == MCP_TOOL_ERROR)) {
        write_content(scan_member(reply.result, "content"), notice, out);
        copy_members(out, reply.result, NAMES("content"));
    } else {
        copy_members(out, reply.result, NAMES(NULL));
    }
    buffer_append_text(out, "}}");
}

void mcp_write_result(const struct mcp_request *request, struct bytes json, struct buffer *out)
{
    open_result(request, NO_BYTES, out);
    write_content(NO_BYTES, json, out);
    if (scan_kind(json) == SCAN_OBJECT)
        emit_raw(out, "structuredContent", json);
    buffer_append_text(out, "}}");
}

void mcp_write_misfit(const struct mcp_request *request, struct bytes json, struct buffer *out)
{
    struct buffer text = {0};
    buffer_append_text(&text, "The call took effect, but its result was lost. Do not repeat it. A "
                              "check afterwards found this: ");
    buffer_append(&text, json);
    open_result(request, NO_BYTES, out);
    write_content(NO_BYTES, buffer_bytes(&text), out);
    emit_bool(out, "isError", true);
    buffer_append_text(out, "}}");
    buffer_free(&text);
}

/* A model sees nothing but this text. */
static void write_error_text(const struct own_error *error, struct buffer *out)
{
    buffer_printf(out, "%s: %.*s", error_code_name(error->code), BYTES_ARG(error->message));
    if (error->escalation && !bytes_find(error->message, bytes_of(error->escalation->id)))
        buffer_printf(out, " Reference: %s.", error->escalation->id);
}

void mcp_write_error(const struct mcp_request *request, const struct own_error *error,
                     struct buffer *out)
{
    struct buffer envelope = {0};
    struct buffer text = {0};
    envelope_write(FAMILY_HTTP, error, &envelope);
    write_error_text(error, &text);
    struct bytes details = scan_member(buffer_bytes(&envelope), "error");
    if (request->kind == MCP_TOOL_CALL) {
        open_result(request, NO_BYTES, out);
        write_content(NO_BYTES, buffer_bytes(&text), out);
        emit_bool(out, "isError", true);
        /* Clients hold structuredContent to the tool's own schema, even in an error. */
        emit_open(out, "_meta", '{');
        emit_raw(out, "breakwater/error", details);
        emit_close(out, '}');
    } else {
        open_reply(request, out);
        emit_open(out, "error", '{');
        emit_int(out, "code", error->code == ERROR_BAD_REQUEST ? INVALID_REQUEST : INTERNAL_ERROR);
        emit_string(out, "message", buffer_bytes(&text));
        emit_raw(out, "data", details);
    }
    buffer_append_text(out, "}}");
    buffer_free(&envelope);
    buffer_free(&text);
}
