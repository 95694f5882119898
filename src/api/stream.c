#include "api/dialect_rules.h"
#include "api/json_array.h"
#include "api/sniff.h"
#include "api/sse.h"
#include "base/alloc.h"

#include <assert.h>
#include <stdlib.h>

struct stream_reader {
    enum dialect dialect;
    const struct dialect_rules *rules;
    size_t max_event;
    struct bytes input; /* not yet looked at */
    bool closed;

    /* Until state.framing is known the sniffer works, and then one of the cutters. */
    struct sniffer sniffer;
    struct sse_cutter sse;
    struct array_cutter array;

    struct held pending; /* the start of an event that came in pieces */
    struct held joined;  /* data that was on several lines */
    struct held mended;  /* a raw event with what SDKs need added */
    bool lent;           /* the caller's event points into the three above */

    struct reading reading;
};

struct stream_reader *stream_reader_new(enum dialect dialect, int64_t choices, size_t max_event,
                                        struct memory_budget *budget)
{
    assert(dialect != DIALECT_NONE);
    struct stream_reader *reader = alloc_zeroed(1, sizeof *reader);
    reader->dialect = dialect;
    reader->rules = dialect_rules(dialect);
    reader->max_event = max_event;
    reader->pending.budget = reader->joined.budget = reader->mended.budget = budget;
    reader->reading.choices.expected = choices > 1 ? choices : 1;
    return reader;
}

static void release_buffers(struct stream_reader *reader)
{
    held_free(&reader->pending);
    held_free(&reader->joined);
    held_free(&reader->mended);
    reader->lent = false;
}

void stream_reader_free(struct stream_reader *reader)
{
    if (!reader)
        return;
    release_buffers(reader);
    free(reader);
}

void stream_reader_feed(struct stream_reader *reader, struct bytes input)
{
    assert(reader->input.len == 0 && !reader->closed);
    reader->input = input;
}

void stream_reader_close(struct stream_reader *reader)
{
    reader->closed = true;
}

const struct stream_state *stream_reader_state(const struct stream_reader *reader)
{
    return &reader->reading.state;
}

bool stream_reader_inside_event(const struct stream_reader *reader)
{
    if (reader->reading.state.framing == FRAMING_WHOLE)
        return reader->sniffer.word_len > 0;
    return reader->sse.has_field || reader->array.depth > 0;
}

static bool is_done_marker(const struct frame *frame)
{
    return frame->kind == FRAME_DATA && bytes_equal(frame->data, BYTES("[DONE]"));
}

/* SDKs ignore all that follows [DONE], and a closed array parses. So an early end is not given as
 * an event: relayed, it would hide the error that must follow. */
static struct meaning read_end(struct stream_state *state, bool whole)
{
    if (!whole)
        return means_early_end();
    state->complete = state->ended = true;
    return means(EVENT_FINISH);
}

static struct meaning read_data(struct stream_reader *reader, const struct frame *frame)
{
    const struct dialect_rules *rules = reader->rules;
    struct reading *reading = &reader->reading;
    if (is_done_marker(frame))
        return read_end(&reading->state,
                        reading->state.complete ||
                            (rules->done_completes && rules->done_completes(reading)));
    if (frame->data.len == 0 && frame->name.len == 0 && rules->ignores_empty_data)
        return means(EVENT_KEEPALIVE);

    struct meaning meaning = rules->read_event(reading, frame);
    if (meaning.kind != EVENT_ERROR && bytes_equal(frame->name, BYTES("error")))
        return means_error(ERROR_UNFIT);
    return meaning;
}

static struct meaning read_frame(struct stream_reader *reader, const struct frame *frame)
{
    switch (frame->kind) {
    case FRAME_FILLER:
        return means(EVENT_KEEPALIVE);
    case FRAME_DATA:
        return read_data(reader, frame);
    case FRAME_CLOSING:
        return read_end(&reader->reading.state, reader->reading.stop_stated);
    default:
        return means(EVENT_GARBLED);
    }
}

/* What a dialect could not read may still say that it is a ping or an error. */
static void reconsider(const struct stream_reader *reader, const struct frame *frame,
                       struct stream_event *event)
{
    bool garbled = event->kind == EVENT_GARBLED;
    if (frame->kind == FRAME_DATA &&
        (bytes_is(frame->name, "ping") || bytes_is(frame->name, "keepalive"))) {
        event->kind = EVENT_KEEPALIVE;
        /* SDKs that parse every event as JSON would raise on it. */
        struct bytes harmless = bytes_of(reader->rules->refuses_comments ? "\n\n" : ": ping\n\n");
        if (garbled && !reader->rules->ignores_empty_data)
            *event = (struct stream_event){.kind = EVENT_KEEPALIVE, .raw = harmless};
    } else if (garbled && answer_is_plain_error(frame->data)) {
        event->kind = EVENT_ERROR;
        event->reach = ERROR_UNFIT;
    }
}

/* Gives event->raw an `event:` line with name, if that is not empty, and then ends. */
static bool mend(struct stream_reader *reader, struct bytes name, const char *ends,
                 struct stream_event *event)
{
    struct held *out = &reader->mended;
    struct bytes rest = event->raw;
    if (name.len > 0) {
        rest = without_byte_order_mark(rest);
        rest = bytes_skip(rest, (size_t)(bytes_trim(rest).data - rest.data));
        if (!held_append(out, BYTES("event: ")) || !held_append(out, name) ||
            !held_append(out, BYTES("\n")))
            return false;
    }
    if (!held_append(out, rest) || !held_append(out, bytes_of(ends)))
        return false;
    event->raw = held_bytes(out);
    return true;
}

static void note_event(struct stream_state *state, enum event_kind kind)
{
    state->has_content |= kind == EVENT_CONTENT;
    if (kind == EVENT_ERROR || kind == EVENT_GARBLED)
        state->complete = false;
    state->complete |= state->ended;
    state->working &= !state->complete;
}

/* unended: the body stopped before this event's blank line. */
static enum stream_step give_frame(struct stream_reader *reader, const struct frame *frame,
                                   bool unended, struct stream_event *event)
{
    struct stream_state *state = &reader->reading.state;
    struct meaning meaning = read_frame(reader, frame);
    *event = (struct stream_event){meaning.kind, meaning.reach, frame->raw, frame->data};
    if (meaning.ends_early)
        return STREAM_TRUNCATED;
    if (meaning.kind == EVENT_GARBLED || meaning.kind == EVENT_STRUCTURE)
        reconsider(reader, frame, event);
    if (unended && meaning.kind == EVENT_GARBLED && event->kind != EVENT_ERROR)
        return STREAM_TRUNCATED;
    note_event(state, event->kind);

    bool dispensable = state->complete && (frame->kind == FRAME_FILLER || is_done_marker(frame));
    const char *ends = unended && !dispensable ? sse_missing_ends(&reader->sse) : "";
    if ((*ends || meaning.missing_name.len > 0) && !mend(reader, meaning.missing_name, ends, event))
        return STREAM_NO_MEMORY;
    return STREAM_EVENT;
}

static enum stream_step give_raw(struct stream_reader *reader, struct bytes raw, bool unended,
                                 struct stream_event *event)
{
    struct frame frame;
    if (reader->reading.state.framing == FRAMING_ARRAY)
        frame = array_parse(&reader->array, raw);
    else if (!sse_parse(raw, &reader->joined, &frame))
        return STREAM_NO_MEMORY;
    enum stream_step step = give_frame(reader, &frame, unended, event);
    reader->lent = reader->pending.data || reader->joined.data || reader->mended.data;
    return step;
}

/* Takes count bytes of input; *raw is those with all that was pending before them. */
static bool take_input(struct stream_reader *reader, size_t count, struct bytes *raw)
{
    *raw = bytes_take(reader->input, count);
    reader->input = bytes_skip(reader->input, count);
    if (reader->pending.len == 0)
        return true;
    if (!held_append(&reader->pending, *raw))
        return false;
    *raw = held_bytes(&reader->pending);
    return true;
}

static enum stream_step give_rest(struct stream_reader *reader, struct stream_event *event)
{
    enum framing framing = reader->reading.state.framing;
    if (reader->pending.len == 0 || (framing == FRAMING_WHOLE && reader->sniffer.word_len == 0))
        return STREAM_NEEDS_MORE;
    if (framing != FRAMING_SSE)
        return STREAM_TRUNCATED;
    enum stream_step step = give_raw(reader, held_bytes(&reader->pending), true, event);
    if (step == STREAM_EVENT)
        reader->sse = (struct sse_cutter){0};
    return step;
}

static enum stream_step keep_input(struct stream_reader *reader, struct stream_event *event)
{
    if (reader->input.len > reader->max_event - reader->pending.len)
        return STREAM_EVENT_TOO_LARGE;
    if (!held_append(&reader->pending, reader->input))
        return STREAM_NO_MEMORY;
    reader->input = NO_BYTES;
    return reader->closed ? give_rest(reader, event) : STREAM_NEEDS_MORE;
}

/* The first `passed` bytes of input belong to the event, and need no second look. */
static enum stream_step cut_event(struct stream_reader *reader, size_t passed,
                                  struct stream_event *event)
{
    struct bytes rest = bytes_skip(reader->input, passed);
    size_t used = 0;
    bool whole = reader->reading.state.framing == FRAMING_SSE
                     ? sse_cut(&reader->sse, rest, &used)
                     : array_cut(&reader->array, rest, &used);
    if (!whole)
        return keep_input(reader, event);
    if (passed + used > reader->max_event - reader->pending.len)
        return STREAM_EVENT_TOO_LARGE;
    struct bytes raw;
    if (!take_input(reader, passed + used, &raw))
        return STREAM_NO_MEMORY;
    return give_raw(reader, raw, false, event);
}

static enum stream_step find_framing(struct stream_reader *reader, struct stream_event *event)
{
    size_t passed = 0;
    enum sniffed found = sniff(&reader->sniffer, reader->input, &passed);
    if (found == SNIFFED_NOTHING_YET)
        return keep_input(reader, event);
    if (found == SNIFFED_SSE) {
        reader->reading.state.framing = FRAMING_SSE;
        reader->sse =
            (struct sse_cutter){.in_line = true, .has_field = reader->sniffer.word_len > 1};
        return cut_event(reader, passed, event);
    }
    if (found == SNIFFED_ARRAY && reader->dialect == DIALECT_GEMINI) {
        reader->reading.state.framing = FRAMING_ARRAY;
        return cut_event(reader, passed, event);
    }
    struct bytes raw;
    if (!take_input(reader, reader->input.len, &raw))
        return STREAM_NO_MEMORY;
    /* What is neither JSON nor SSE can never become an answer, so its end is not waited for. */
    *event = (struct stream_event){.kind = EVENT_GARBLED, .raw = raw, .data = raw};
    return found == SNIFFED_JUNK ? STREAM_EVENT : STREAM_IS_WHOLE;
}

enum stream_step stream_reader_next(struct stream_reader *reader, struct stream_event *event)
{
    if (reader->lent)
        release_buffers(reader);
    if (reader->input.len == 0 && !reader->closed)
        return STREAM_NEEDS_MORE;
    if (reader->reading.state.framing == FRAMING_WHOLE)
        return find_framing(reader, event);
    return cut_event(reader, 0, event);
}
