/* The events that Breakwater itself puts into a client's stream. */
#include "api/dialect_rules.h"
#include "base/scan.h"

#include <assert.h>

void frame_error(const struct stream_position *position, int status, struct bytes envelope,
                 struct buffer *out)
{
    assert(position->framing != FRAMING_WHOLE);
    struct bytes error = scan_member(envelope, "error");
    /* No SDK raises on an error that is absent or null. */
    if (scan_kind(error) != SCAN_OBJECT)
        error = BYTES("{\"type\":\"api_error\",\"message\":\"The upstream failed.\"}");
    dialect_rules(position->dialect)->write_error(position, status, error, out);
}

void frame_keepalive(const struct stream_position *position, struct buffer *out)
{
    const struct dialect_rules *rules = dialect_rules(position->dialect);
    if (position->framing == FRAMING_ARRAY)
        buffer_append_char(out, ' ');
    else if (rules->refuses_comments)
        buffer_append_text(out, "\n\n");
    else if (!rules->write_keepalive || !rules->write_keepalive(position, out))
        frame_comment(position, BYTES("keep-alive"), out);
}

void frame_comment(const struct stream_position *position, struct bytes text, struct buffer *out)
{
    if (position->framing == FRAMING_ARRAY || dialect_rules(position->dialect)->refuses_comments)
        return;
    buffer_append_text(out, ": ");
    for (size_t i = 0; i < text.len; i++)
        buffer_append_char(out, text.data[i] == '\n' || text.data[i] == '\r' ? ' ' : text.data[i]);
    buffer_append_text(out, "\n\n");
}
