/* sse.h: the framing of server-sent events. */
#pragma once
#include "api/frame.h"
#include "base/buffer.h"
#include "base/held.h"

enum line_end { LINE_END_LF, LINE_END_CRLF, LINE_END_CR };

/* Finds where events end, looking at each byte once. Zero it to start. */
struct sse_cutter {
    enum line_end style; /* of the latest line */
    bool in_line;        /* the current line has text */
    bool after_cr;       /* it ended in a CR, and the next byte is not known yet */
    bool has_field;      /* the current event has a line that is no comment */
};

/* Whether an event ends within input; *used is how much of input belongs to the current one. */
bool sse_cut(struct sse_cutter *cutter, struct bytes input, size_t *used);

/* What would end the current event, in the stream's own style. */
const char *sse_missing_ends(const struct sse_cutter *cutter);

/* Data on several lines is put together in joined, which must be empty. False when that does not
 * fit in memory. */
bool sse_parse(struct bytes raw, struct held *joined, struct frame *frame);

/* Writes an event whose data is JSON, which may be on any number of lines. name may be NULL. */
void sse_write(struct buffer *out, const char *name, struct bytes json);

/* The same for an object, whose members are written between these two. type may be NULL; otherwise
 * it is the event's name and its first member, as Anthropic and Responses have it. */
size_t sse_begin_object(struct buffer *out, const char *type);
void sse_end_object(struct buffer *out, size_t begun);
