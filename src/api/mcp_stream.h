/* mcp_stream.h: cuts the event stream that answers an MCP request into whole events, and says what
 * each one means. Only an unfinished event is kept. */
#pragma once
#include "api/sse.h"
#include "api/stream.h"

struct mcp_stream {
    struct stream_event reply; /* once it has come; valid until the stream is freed */
    bool asked_client;         /* the server sent a request that may take a person to answer */
    bool has_event_id;         /* a client could resume from here */

    struct bytes reply_id;
    size_t max_event;
    struct sse_cutter cutter;
    struct held pending;
    struct held joined;
    bool lent; /* the caller's event points into the two above */
};

/* reply_id stays borrowed. */
struct mcp_stream mcp_stream_for(struct bytes reply_id, size_t max_event,
                                 struct memory_budget *budget);

/* Accepts a zeroed one. */
void mcp_stream_free(struct mcp_stream *stream);

/* Takes one event off *input. It is valid until the next call, and no longer than the input.
 * EVENT_CONTENT is a notification or a server's request, EVENT_FINISH the reply, and EVENT_ERROR
 * says that no reply will come. Stop after those last two, and after EVENT_GARBLED. */
enum stream_step mcp_stream_next(struct mcp_stream *stream, struct bytes *input,
                                 struct stream_event *event);

/* No more will come. Gives a reply that lacks only its blank line, mended; STREAM_NEEDS_MORE when
 * the stream stopped between events. */
enum stream_step mcp_stream_close(struct mcp_stream *stream, struct stream_event *event);
