/* output.h: bytes that wait to be written to a client. Start it with output_init. */
#pragma once
#include "base/buffer.h"
#include "base/held.h"
#include "net/wire.h"

#include <sys/queue.h>

struct output {
    struct memory_budget *budget;
    STAILQ_HEAD(segments, segment) segments;
    struct segment *open; /* the last one, while more may be copied into it */
    size_t queued;
    size_t charged;
};

void output_init(struct output *output, struct memory_budget *budget);

/* Drops all that is queued, and leaves it usable. */
void output_clear(struct output *output);

/* Never refused: an error must get out when memory is short, and producers stop on congestion. */
void output_append(struct output *output, struct bytes data);
void output_append_held(struct output *output, struct held *data);

/* Writes what the wire takes, within a fair share of one turn, and charges the budget for the
 * rest. False when the wire has ended. */
bool output_write(struct output *output, struct wire *wire);
