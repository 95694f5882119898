/* MCP's requests, replies, streams and tool lists. Parts: the request's headers, its body, and the
 * server's body. */
#include "api/mcp.h"
#include "api/mcp_stream.h"
#include "policy/canonical.h"
#include "state/catalog.h"
#include "support/fuzz.h"

/* Also empties it for the next. */
static void require_reply(const struct mcp_request *request, struct buffer *written)
{
    struct mcp_reply reply = mcp_reply_read(buffer_bytes(written));
    REQUIRE_OBJECT(buffer_bytes(written));
    REQUIRE_OF(buffer_bytes(written), mcp_replies_to(&reply, buffer_bytes(&request->id)));
    written->len = 0;
}

static void require_call(const struct headers *headers, struct buffer *written, struct bytes tool)
{
    struct mcp_request call;
    struct bytes body = buffer_bytes(written);
    REQUIRE_OF(body, !mcp_request_read(BYTES("POST"), headers, body, &call));
    REQUIRE_OF(body, call.kind == MCP_TOOL_CALL && bytes_equal(buffer_bytes(&call.tool), tool));
    mcp_request_free(&call);
    written->len = 0;
}

static void check_call(const struct mcp_request *request, struct bytes body, struct input *input)
{
    struct buffer out = {0};
    mcp_write_renamed(body, BYTES("other"), &out);
    require_call(&(struct headers){0}, &out, BYTES("other"));
    mcp_write_call(body, BYTES("7"), BYTES("find"), BYTES("{}"), &out);
    require_call(&(struct headers){0}, &out, BYTES("find"));
    mcp_write_name_header(buffer_bytes(&request->tool), &out);
    REQUIRE_OF(buffer_bytes(&out), header_value_is_valid(buffer_bytes(&out)));
    out.len = 0;
    mcp_write_result(request, request->arguments, &out);
    require_reply(request, &out);
    mcp_write_misfit(request, request->arguments, &out);
    require_reply(request, &out);
    buffer_free(&out);

    struct digester *digester = digester_new();
    mcp_digest(body, &(struct workspace){.budget = &input->scarce}, digester);
    digester_finish(digester);
}

static void check_reply(const struct mcp_request *request, struct bytes message)
{
    struct mcp_reply reply = mcp_reply_read(message);
    if (reply.kind == MCP_NO_REPLY)
        return;
    REQUIRE_OBJECT(message);
    struct buffer out = {0};
    mcp_write_reply(request, message, NO_BYTES, &out);
    REQUIRE_OF(buffer_bytes(&out), mcp_reply_read(buffer_bytes(&out)).kind == reply.kind);
    require_reply(request, &out);
    mcp_write_reply(request, message, BYTES("A \"notice\"."), &out);
    require_reply(request, &out);
    mcp_reply_data(&reply, &out);
    buffer_free(&out);

    struct catalog *catalog = catalog_new(1);
    catalog_learn(catalog, 1, reply.result, 1000);
    struct listed_tool tool = catalog_find(catalog, 1, BYTES("search"), 1001);
    REQUIRE(catalog_find(catalog, 2, BYTES("search"), 1001).repeat == REPEAT_NEVER);
    schema_release(tool.input);
    schema_release(tool.output);
    catalog_free(catalog);
}

/* False when the stream is over. */
static bool note_step(const struct mcp_request *request, enum stream_step step,
                      const struct stream_event *event, struct buffer *notes)
{
    if (step != STREAM_EVENT || event->kind == EVENT_KEEPALIVE)
        return step == STREAM_EVENT || step == STREAM_NEEDS_MORE;
    buffer_printf(notes, "\n%d ", event->kind);
    buffer_append(notes, event->data);
    if (event->kind == EVENT_FINISH) {
        struct mcp_reply reply = mcp_reply_read(event->data);
        REQUIRE_OF(event->data, mcp_replies_to(&reply, buffer_bytes(&request->id)));
    }
    return event->kind < EVENT_FINISH;
}

static struct buffer read_stream(const struct mcp_request *request, struct pieces pieces,
                                 struct memory_budget *budget)
{
    struct buffer notes = {0};
    struct mcp_stream stream = mcp_stream_for(buffer_bytes(&request->id), SIZE_MAX, budget);
    struct stream_event event;
    struct bytes piece = NO_BYTES;
    bool goes_on = true;
    while (goes_on && (piece.len > 0 || pieces_next(&pieces, &piece)))
        goes_on = note_step(request, mcp_stream_next(&stream, &piece, &event), &event, &notes);
    if (goes_on)
        note_step(request, mcp_stream_close(&stream, &event), &event, &notes);
    mcp_stream_free(&stream);
    pieces_free(&pieces);
    return notes;
}

static void check_stream(const struct mcp_request *request, struct bytes text, struct input *input)
{
    struct pieces pieces = {.rest = text, .random = &input->random};
    struct buffer whole = read_stream(request, (struct pieces){.rest = text}, &input->plenty);
    struct buffer split = read_stream(request, pieces, &input->plenty);
    struct buffer cramped = read_stream(request, pieces, &input->scarce);
    REQUIRE_SAME(buffer_bytes(&whole), buffer_bytes(&split));
    REQUIRE_SAME(bytes_take(buffer_bytes(&whole), cramped.len), buffer_bytes(&cramped));
    buffer_free(&whole);
    buffer_free(&split);
    buffer_free(&cramped);
}

void fuzz(struct input *input)
{
    struct headers headers = input_headers(input);
    struct bytes body = input_next_part(input);
    struct bytes answer = input_next_part(input);
    struct mcp_request request;
    if (!mcp_request_read(BYTES("POST"), &headers, body, &request) && mcp_expects_reply(&request)) {
        REQUIRE(request.kind != MCP_TOOL_CALL || request.repeat == REPEAT_NEVER);
        struct buffer out = {0};
        mcp_write_error(&request,
                        &(struct own_error){.code = ERROR_TOOL_UNAVAILABLE,
                                            .status = 503,
                                            .message = answer,
                                            .request_id = "request"},
                        &out);
        require_reply(&request, &out);
        buffer_free(&out);
        if (request.kind == MCP_TOOL_CALL)
            check_call(&request, body, input);
        check_reply(&request, answer);
        check_stream(&request, answer, input);
    }
    mcp_request_free(&request);
    headers_free(&headers);
}
