#include "api/sse.h"

#include "base/emit.h"

#include <ctype.h>
#include <endian.h>

typedef unsigned char block __attribute__((vector_size(16)));

/* Either letter ends a line, and two calls of memchr would be quadratic where one never occurs. */
static size_t line_length(struct bytes text)
{
    size_t at = 0;
    for (; text.len - at >= sizeof(block); at += sizeof(block)) {
        block letters;
        memcpy(&letters, text.data + at, sizeof letters);
        block ends = (block)((letters == '\n') | (letters == '\r'));
        uint64_t halves[2];
        memcpy(halves, &ends, sizeof halves);
        if (halves[0])
            return at + (size_t)__builtin_ctzll(le64toh(halves[0])) / 8;
        if (halves[1])
            return at + 8 + (size_t)__builtin_ctzll(le64toh(halves[1])) / 8;
    }
    while (at < text.len && text.data[at] != '\n' && text.data[at] != '\r')
        at++;
    return at;
}

/* Returns whether the line was blank, which ends the event. */
static bool end_line(struct sse_cutter *cutter, enum line_end style)
{
    bool blank = !cutter->in_line;
    *cutter = (struct sse_cutter){.style = style, .has_field = cutter->has_field && !blank};
    return blank;
}

bool sse_cut(struct sse_cutter *cutter, struct bytes input, size_t *used)
{
    size_t at = 0;
    bool ended = false;
    while (!ended && at < input.len) {
        char letter = input.data[at];
        if (cutter->after_cr) {
            at += letter == '\n';
            ended = end_line(cutter, letter == '\n' ? LINE_END_CRLF : LINE_END_CR);
        } else if (letter == '\n') {
            at++;
            ended = end_line(cutter, LINE_END_LF);
        } else if (letter == '\r') {
            at++;
            /* Where lines end in a bare CR, waiting for an LF would hold each event back. */
            if (!cutter->in_line && cutter->style == LINE_END_CR)
                ended = end_line(cutter, LINE_END_CR);
            else
                cutter->after_cr = true;
        } else {
            cutter->has_field |=
                !cutter->in_line && letter != ':' && !isblank((unsigned char)letter);
            cutter->in_line = true;
            at += line_length((struct bytes){input.data + at, input.len - at});
        }
    }
    *used = at;
    return ended;
}

const char *sse_missing_ends(const struct sse_cutter *cutter)
{
    if (cutter->style == LINE_END_CR)
        return cutter->in_line && !cutter->after_cr ? "\r\r" : "\r";
    if (cutter->after_cr)
        return cutter->in_line ? "\n\r\n" : "\n";
    if (cutter->style == LINE_END_CRLF)
        return cutter->in_line ? "\r\n\r\n" : "\r\n";
    return cutter->in_line ? "\n\n" : "\n";
}

/* Reads the lines of one event. */
struct parse {
    struct frame *frame;
    struct held *joined;
    size_t data_lines;
    bool unknown_field;
    bool stray_text;
};

static bool add_data(struct parse *parse, struct bytes value)
{
    struct frame *frame = parse->frame;
    if (++parse->data_lines == 1) {
        frame->data = value;
        return true;
    }
    if (parse->data_lines == 2 && !held_append(parse->joined, frame->data))
        return false;
    if (!held_append(parse->joined, BYTES("\n")) || !held_append(parse->joined, value))
        return false;
    frame->data = held_bytes(parse->joined);
    return true;
}

/* An extension such as "status: 200", as opposed to prose or a `data:` line that lost letters. */
static bool is_extension(struct bytes name, struct bytes value)
{
    for (size_t i = 0; i < name.len; i++)
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '-' && name.data[i] != '_')
            return false;
    return value.len > 0 && value.data[0] != '{';
}

static bool read_line(struct parse *parse, struct bytes line)
{
    struct bytes value = line;
    struct bytes name = bytes_split(&value, ':');
    if (value.len > 0 && value.data[0] == ' ')
        value = bytes_skip(value, 1);
    if (bytes_equal(name, BYTES("data")))
        return add_data(parse, value);
    if (bytes_equal(name, BYTES("event")))
        parse->frame->name = bytes_trim(value);
    else if (bytes_equal(name, BYTES("id")))
        parse->frame->id = value.len > 0 ? value : BYTES("");
    else if (bytes_trim(name).len == 0 || bytes_is(name, "retry"))
        return true;
    else if (is_extension(name, value))
        parse->unknown_field = true;
    else
        parse->stray_text = true;
    return true;
}

bool sse_parse(struct bytes raw, struct held *joined, struct frame *frame)
{
    *frame = (struct frame){.kind = FRAME_FILLER, .raw = raw};
    struct parse parse = {.frame = frame, .joined = joined};
    struct bytes text = without_byte_order_mark(raw);
    for (size_t at = 0; at < text.len; at++) {
        struct bytes line = {text.data + at, text.len - at};
        line.len = line_length(line);
        if (line.len > 0 && !read_line(&parse, line))
            return false;
        at += line.len;
    }
    if (parse.stray_text || (parse.unknown_field && parse.data_lines == 0)) {
        frame->kind = FRAME_ALIEN;
        frame->data = text;
    } else if (parse.data_lines > 0 || frame->name.len > 0) {
        frame->kind = FRAME_DATA;
    }
    frame->data = bytes_trim(frame->data);
    return true;
}

static size_t begin_event(struct buffer *out, const char *name)
{
    if (name) {
        buffer_append_text(out, "event: ");
        buffer_append_text(out, name);
        buffer_append_char(out, '\n');
    }
    buffer_append_text(out, "data: ");
    return out->len;
}

static void end_event(struct buffer *out, size_t begun)
{
    /* In JSON a line end can only be padding. */
    size_t kept = begun;
    for (size_t at = begun; at < out->len; at++)
        if (out->data[at] != '\n' && out->data[at] != '\r')
            out->data[kept++] = out->data[at];
    out->len = kept;
    buffer_append_text(out, "\n\n");
}

void sse_write(struct buffer *out, const char *name, struct bytes json)
{
    size_t begun = begin_event(out, name);
    buffer_append(out, json);
    end_event(out, begun);
}

size_t sse_begin_object(struct buffer *out, const char *type)
{
    size_t begun = begin_event(out, type);
    emit_open(out, NULL, '{');
    if (type)
        emit_text(out, "type", type);
    return begun;
}

void sse_end_object(struct buffer *out, size_t begun)
{
    emit_close(out, '}');
    end_event(out, begun);
}
