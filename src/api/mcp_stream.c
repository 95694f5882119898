#include "api/mcp_stream.h"

#include "api/mcp.h"
#include "base/scan.h"

struct mcp_stream mcp_stream_for(struct bytes reply_id, size_t max_event,
                                 struct memory_budget *budget)
{
    return (struct mcp_stream){.reply_id = reply_id,
                               .max_event = max_event,
                               .pending.budget = budget,
                               .joined.budget = budget};
}

void mcp_stream_free(struct mcp_stream *stream)
{
    held_free(&stream->pending);
    held_free(&stream->joined);
    stream->lent = false;
}

static enum event_kind read_message(struct mcp_stream *stream, struct bytes message)
{
    struct mcp_reply reply = mcp_reply_read(message);
    if (reply.kind != MCP_NO_REPLY)
        return mcp_replies_to(&reply, stream->reply_id) ? EVENT_FINISH : EVENT_ERROR;

    enum { ID, METHOD, ALL };
    static const char *const names[ALL] = {"id", "method"};
    struct bytes field[ALL];
    if (scan_members(message, names, ALL, field) != SCAN_OK ||
        scan_kind(field[METHOD]) != SCAN_STRING)
        return EVENT_GARBLED;
    stream->asked_client |= field[ID].len > 0 && !scan_string_is(field[METHOD], "ping");
    return EVENT_CONTENT;
}

/* Version 2025-03-26 lets one event hold several messages. */
static void read_batch(struct mcp_stream *stream, struct stream_event *event)
{
    struct bytes message;
    struct scan_cursor walk = scan_array(event->data);
    event->kind = EVENT_CONTENT;
    while (scan_next_item(&walk, &message)) {
        if (event->kind != EVENT_CONTENT)
            continue;
        event->kind = read_message(stream, message);
        if (event->kind == EVENT_FINISH)
            event->data = message;
    }
    if (walk.status != SCAN_OK)
        event->kind = EVENT_GARBLED;
}

/* The reply must outlive the input that it came in. */
static bool keep_reply(struct mcp_stream *stream, struct stream_event *event)
{
    if (stream->pending.len == 0) {
        if (!held_append(&stream->pending, event->raw))
            return false;
        if (stream->joined.len == 0)
            event->data.data = stream->pending.data + (event->data.data - event->raw.data);
        event->raw = held_bytes(&stream->pending);
    }
    stream->reply = *event;
    return true;
}

static enum stream_step read_event(struct mcp_stream *stream, struct bytes raw,
                                   struct stream_event *event)
{
    struct frame frame;
    stream->lent = true;
    if (!sse_parse(raw, &stream->joined, &frame))
        return STREAM_NO_MEMORY;
    *event = (struct stream_event){.kind = EVENT_KEEPALIVE, .raw = raw, .data = frame.data};
    /* The official client does not see the id of an event without a data line, and would hang. */
    if (frame.id.data && (frame.kind == FRAME_DATA || frame.id.len == 0))
        stream->has_event_id = frame.id.len > 0;

    if (frame.kind == FRAME_ALIEN)
        event->kind = EVENT_GARBLED;
    else if (bytes_is(frame.name, "error"))
        event->kind = EVENT_ERROR;
    else if (frame.data.len == 0 || (frame.name.len > 0 && !bytes_is(frame.name, "message")))
        event->kind = frame.id.data ? EVENT_STRUCTURE : EVENT_KEEPALIVE;
    else if (scan_kind(frame.data) == SCAN_ARRAY)
        read_batch(stream, event);
    else
        event->kind = read_message(stream, frame.data);
    return event->kind != EVENT_FINISH || keep_reply(stream, event) ? STREAM_EVENT
                                                                    : STREAM_NO_MEMORY;
}

enum stream_step mcp_stream_next(struct mcp_stream *stream, struct bytes *input,
                                 struct stream_event *event)
{
    if (stream->lent)
        mcp_stream_free(stream);
    size_t used = 0;
    bool whole = sse_cut(&stream->cutter, *input, &used);
    if (used > stream->max_event - stream->pending.len)
        return STREAM_EVENT_TOO_LARGE;
    struct bytes piece = bytes_take(*input, used);
    *input = bytes_skip(*input, used);
    if (whole && stream->pending.len == 0)
        return read_event(stream, piece, event);
    if (!held_append(&stream->pending, piece))
        return STREAM_NO_MEMORY;
    return whole ? read_event(stream, held_bytes(&stream->pending), event) : STREAM_NEEDS_MORE;
}

enum stream_step mcp_stream_close(struct mcp_stream *stream, struct stream_event *event)
{
    if (stream->lent || !stream->cutter.has_field)
        return STREAM_NEEDS_MORE;
    if (!held_append(&stream->pending, bytes_of(sse_missing_ends(&stream->cutter))))
        return STREAM_NO_MEMORY;
    enum stream_step step = read_event(stream, held_bytes(&stream->pending), event);
    return step == STREAM_EVENT && event->kind != EVENT_FINISH ? STREAM_TRUNCATED : step;
}
