/* What an MCP client asks for, and the requests that we make of it. */
#include "api/base64.h"
#include "api/fields.h"
#include "api/mcp.h"
#include "base/emit.h"
#include "policy/payload.h"

#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"
#define CLIENT_KEY "io.modelcontextprotocol/clientInfo"
#define CAPABILITIES_KEY "io.modelcontextprotocol/clientCapabilities"

/* The first version without sessions and resumption. */
#define STATELESS_VERSION "2026-07-28"

enum { ID, METHOD, PARAMS, RESULT, ERROR, MESSAGE_FIELDS };
static const char *const message_names[] = {"id", "method", "params", "result", "error"};

enum { NAME, ARGUMENTS, META, INPUT, STATE, PARAM_FIELDS };
static const char *const param_names[] = {"name", "arguments", "_meta", "inputResponses",
                                          "requestState"};

/* Like scan_members. Sets *ambiguous if a name comes twice, or in another letter case: servers
 * differ on what counts then. */
static bool read_members(struct bytes object, const char *const *names, size_t count,
                         struct bytes *values, bool *ambiguous)
{
    struct bytes key;
    struct bytes value;
    struct scan_cursor walk = scan_object(object);
    memset(values, 0, count * sizeof *values);
    while (scan_next_member(&walk, &key, &value)) {
        for (size_t i = 0; i < count; i++) {
            if (!scan_string_is_caseless(key, names[i]))
                continue;
            *ambiguous |= values[i].len > 0 || !scan_string_is(key, names[i]);
            values[i] = value;
        }
    }
    return walk.status == SCAN_OK;
}

static bool is_harmless(struct bytes method)
{
    return string_is_any(
        method,
        NAMES("initialize", "server/discover", "ping", "tools/list", "prompts/list", "prompts/get",
              "resources/list", "resources/templates/list", "resources/read", "resources/subscribe",
              "resources/unsubscribe", "subscriptions/listen", "completion/complete",
              "logging/setLevel", "tasks/list", "tasks/get", "tasks/result"));
}

static bool is_notification(struct bytes method)
{
    struct buffer name = {0};
    scan_string_decode(method, &name);
    bool is = bytes_starts_with(buffer_bytes(&name), "notifications/");
    buffer_free(&name);
    return is;
}

/* Versions are dates, so they compare as text. */
static bool is_stateless(const struct headers *headers, struct bytes meta)
{
    struct bytes first = BYTES(STATELESS_VERSION);
    struct bytes version = scan_string_raw(scan_member(meta, VERSION_KEY));
    if (version.len == 0)
        version = headers_get(headers, "mcp-protocol-version");
    return version.len >= first.len && memcmp(version.data, first.data, first.len) >= 0;
}

static struct bytes arguments_in(const struct bytes *params)
{
    return scan_kind(params[ARGUMENTS]) > SCAN_NULL ? params[ARGUMENTS] : BYTES("{}");
}

static const char *read_call(const struct headers *headers, const struct bytes *message,
                             struct mcp_request *request)
{
    struct bytes params[PARAM_FIELDS];
    bool ambiguous = false;
    if (message[ID].len > MCP_ID_MAX)
        return "the JSON-RPC id is longer than 1024 bytes";
    read_members(message[PARAMS], param_names, PARAM_FIELDS, params, &ambiguous);
    buffer_append(&request->id, message[ID]);
    request->states_result_type = is_stateless(headers, params[META]);
    request->can_resume = !request->states_result_type;
    request->kind = scan_string_is(message[METHOD], "tools/list") ? MCP_TOOL_LIST : MCP_REQUEST;
    if (!scan_string_is(message[METHOD], "tools/call"))
        return NULL;
    if (ambiguous)
        return "a key of params, such as name or arguments, is given twice or in another letter "
               "case";
    if (text_length(params[NAME]) > MCP_NAME_MAX)
        return "the tool's name is longer than 1024 bytes";
    if (text_length(params[NAME]) > 0) {
        request->kind = MCP_TOOL_CALL;
        scan_string_decode(params[NAME], &request->tool);
        request->arguments = arguments_in(params);
        request->brings_input = params[INPUT].len > 0 || params[STATE].len > 0;
    }
    return NULL;
}

static const char *read_message(struct bytes method, const struct headers *headers,
                                struct bytes body, struct mcp_request *request)
{
    *request = (struct mcp_request){.repeat = repeat_of_method(method)};
    if (bytes_is(method, "DELETE"))
        request->repeat = REPEAT_SAFE;

    struct bytes message[MESSAGE_FIELDS];
    bool ambiguous = false;
    if (!bytes_is(method, "POST") ||
        !read_members(body, message_names, MESSAGE_FIELDS, message, &ambiguous))
        return NULL;
    if (ambiguous)
        return "a key of the JSON-RPC message, such as id or method, is given twice or in another "
               "letter case";

    if (scan_kind(message[METHOD]) != SCAN_STRING) {
        if (message[METHOD].len == 0 && (message[RESULT].len > 0 || message[ERROR].len > 0))
            *request = (struct mcp_request){.kind = MCP_NOTICE, .repeat = REPEAT_SAFE};
        return NULL;
    }
    if (message[ID].len == 0) {
        /* A lax server runs a tool call that has no id, too. */
        request->kind = MCP_NOTICE;
        request->repeat = is_notification(message[METHOD]) ? REPEAT_SAFE : REPEAT_NEVER;
        return NULL;
    }
    request->repeat = is_harmless(message[METHOD]) ? REPEAT_SAFE : REPEAT_NEVER;
    bool has_id = scan_kind(message[ID]) == SCAN_STRING || scan_kind(message[ID]) == SCAN_NUMBER;
    if (!has_id || scan_string_is(message[METHOD], "subscriptions/listen"))
        return NULL;
    return read_call(headers, message, request);
}

static bool is_surely_no_call(struct bytes text)
{
    struct bytes message[MESSAGE_FIELDS];
    bool ambiguous = false;
    if (!read_members(text, message_names, MESSAGE_FIELDS, message, &ambiguous) || ambiguous)
        return false;
    if (message[METHOD].len == 0)
        return message[RESULT].len > 0 || message[ERROR].len > 0;
    return scan_kind(message[METHOD]) == SCAN_STRING &&
           !scan_string_is(message[METHOD], "tools/call");
}

static bool is_batch_without_call(struct bytes body)
{
    struct bytes item;
    struct scan_cursor walk = scan_array(body);
    while (scan_next_item(&walk, &item))
        if (!is_surely_no_call(item))
            return false;
    return walk.status == SCAN_OK;
}

const char *mcp_request_read(struct bytes method, const struct headers *headers, struct bytes body,
                             struct mcp_request *request)
{
    const char *problem = read_message(method, headers, body, request);
    request->may_hide_call = bytes_is(method, "POST") && !mcp_expects_reply(request) &&
                             !is_surely_no_call(body) && !is_batch_without_call(body);
    return problem;
}

void mcp_request_free(struct mcp_request *request)
{
    buffer_free(&request->id);
    buffer_free(&request->tool);
}

static struct bytes params_of(struct bytes body)
{
    return scan_member(body, "params");
}

static void digest_json(struct bytes json, struct workspace *workspace, struct digester *digester)
{
    payload_digest(&(struct payload){.kind = PAYLOAD_JSON, .text = json, .workspace = workspace},
                   digester);
}

void mcp_digest(struct bytes body, struct workspace *workspace, struct digester *digester)
{
    struct bytes object = params_of(body);
    struct bytes params[PARAM_FIELDS];
    scan_members(object, param_names, PARAM_FIELDS, params);
    struct buffer rest = {0};
    emit_open(&rest, NULL, '{');
    copy_members(&rest, object, NAMES("arguments", "_meta", "inputResponses", "requestState"));
    emit_close(&rest, '}');
    digest_json(buffer_bytes(&rest), workspace, digester);
    digest_json(arguments_in(params), workspace, digester);
    buffer_free(&rest);
}

void mcp_write_renamed(struct bytes body, struct bytes tool, struct buffer *out)
{
    struct bytes name = scan_member(params_of(body), "name");
    size_t at = (size_t)(name.data - body.data);
    buffer_append(out, bytes_take(body, at));
    buffer_append_char(out, '"');
    emit_escaped(out, tool);
    buffer_append_char(out, '"');
    buffer_append(out, bytes_skip(body, at + name.len));
}

void mcp_write_call(struct bytes body, struct bytes id, struct bytes tool, struct bytes arguments,
                    struct buffer *out)
{
    struct bytes meta = scan_member(params_of(body), "_meta");
    struct bytes version = scan_member(meta, VERSION_KEY);
    buffer_append_text(out, "{\"jsonrpc\":\"2.0\",\"method\":\"tools/call\"");
    emit_raw(out, "id", id);
    emit_open(out, "params", '{');
    emit_string(out, "name", tool);
    emit_raw(out, "arguments", arguments);
    if (version.len > 0) {
        emit_open(out, "_meta", '{');
        emit_raw(out, VERSION_KEY, version);
        emit_raw(out, CLIENT_KEY, scan_member(meta, CLIENT_KEY));
        /* Nobody is there to answer a question. */
        emit_raw(out, CAPABILITIES_KEY, BYTES("{}"));
        emit_close(out, '}');
    }
    buffer_append_text(out, "}}");
}

static bool fits_header(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    bool looks_encoded = bytes_starts_with(text, "=?base64?") && bytes_ends_with(text, "?=");
    return bytes_trim(text).len == text.len && !looks_encoded;
}

void mcp_write_name_header(struct bytes tool, struct buffer *out)
{
    if (fits_header(tool)) {
        buffer_append(out, tool);
        return;
    }
    buffer_append_text(out, "=?base64?");
    base64_encode(tool, out);
    buffer_append_text(out, "?=");
}
