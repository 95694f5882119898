#include "net/output.h"

#include "base/alloc.h"

#include <stdlib.h>

enum {
    /* A fuller one is closed, so that it can be freed once written. Just short of a doubling. */
    SEGMENT_SIZE = 24 * 1024,
    FIRST_CAPACITY = 960,
    MAX_PARTS = 16,
    BYTES_PER_TURN = 1024 * 1024,
};

/* Its bytes are in one of copied and taken. */
struct segment {
    STAILQ_ENTRY(segment) link;
    struct buffer copied;
    struct held taken;
    size_t written;
};

static struct bytes unwritten(const struct segment *segment)
{
    return bytes_skip(segment->taken.data ? held_bytes(&segment->taken)
                                          : buffer_bytes(&segment->copied),
                      segment->written);
}

static struct segment *add_segment(struct output *output)
{
    struct segment *segment = alloc_resize(NULL, 1, sizeof *segment);
    *segment = (struct segment){0};
    STAILQ_INSERT_TAIL(&output->segments, segment, link);
    return segment;
}

static void remove_first(struct output *output)
{
    struct segment *segment = STAILQ_FIRST(&output->segments);
    STAILQ_REMOVE_HEAD(&output->segments, link);
    if (segment == output->open)
        output->open = NULL;
    buffer_free(&segment->copied);
    held_free(&segment->taken);
    free(segment);
}

/* Only what outlives a turn is charged, so a healthy stream never touches the shared counter. The
 * bytes exist already: past the limit they still count, and others are refused until they leave. */
static void settle_charge(struct output *output)
{
    size_t owed = 0;
    for (struct segment *at = STAILQ_FIRST(&output->segments); at; at = STAILQ_NEXT(at, link))
        owed += at->copied.capacity;
    if (owed > output->charged)
        atomic_fetch_add(&output->budget->used, owed - output->charged);
    else if (owed < output->charged)
        memory_give_back(output->budget, output->charged - owed);
    output->charged = owed;
}

void output_init(struct output *output, struct memory_budget *budget)
{
    *output = (struct output){.budget = budget};
    STAILQ_INIT(&output->segments);
}

void output_clear(struct output *output)
{
    while (!STAILQ_EMPTY(&output->segments))
        remove_first(output);
    output->queued = 0;
    settle_charge(output);
}

void output_append(struct output *output, struct bytes data)
{
    if (data.len == 0)
        return;
    if (!output->open || output->open->copied.len >= SEGMENT_SIZE) {
        output->open = add_segment(output);
        buffer_reserve(&output->open->copied, FIRST_CAPACITY);
    }
    buffer_append(&output->open->copied, data);
    output->queued += data.len;
}

void output_append_held(struct output *output, struct held *data)
{
    if (data->len < WIRE_RECORD_SIZE) {
        output_append(output, held_bytes(data));
        held_free(data);
        return;
    }
    output->queued += data->len;
    output->open = NULL;
    add_segment(output)->taken = held_move(data);
}

static void consume(struct output *output, size_t count)
{
    output->queued -= count;
    while (count > 0) {
        struct segment *first = STAILQ_FIRST(&output->segments);
        size_t left = unwritten(first).len;
        if (count < left) {
            first->written += count;
            return;
        }
        count -= left;
        remove_first(output);
    }
}

static ssize_t write_some(struct output *output, struct wire *wire)
{
    struct iovec parts[MAX_PARTS];
    size_t count = 0;
    for (struct segment *at = STAILQ_FIRST(&output->segments); at && count < MAX_PARTS;
         at = STAILQ_NEXT(at, link)) {
        struct bytes rest = unwritten(at);
        parts[count++] = (struct iovec){(void *)rest.data, rest.len};
    }
    return wire_write(wire, parts, count);
}

bool output_write(struct output *output, struct wire *wire)
{
    for (size_t total = 0; output->queued > 0 && total < BYTES_PER_TURN;) {
        ssize_t written = write_some(output, wire);
        if (written == WIRE_AGAIN)
            break;
        if (written < 0)
            return false;
        consume(output, (size_t)written);
        total += (size_t)written;
    }
    settle_charge(output);
    return true;
}
