/* span_queue.h: spans on their way from the workers to the exporter, in batches. Any thread may use
 * it, and none ever waits for room. */
#pragma once
#include "base/buffer.h"
#include "state/bell.h"

enum {
    BATCH_MAX_SPANS = 512,
    BATCH_MAX_BYTES = 512 * 1024,
    BATCH_LINGER_MS = 1000,
    SPAN_QUEUE_MAX_BYTES = 8 * 1024 * 1024,
};

enum span_loss {
    LOSS_QUEUE_FULL,
    LOSS_EXPIRED,  /* the collector did not take them in time */
    LOSS_REFUSED,  /* it will never take them */
    LOSS_DISABLED, /* a reload turned tracing off */
    LOSS_SHUTDOWN,
    LOSS_COUNT,
};

const char *span_loss_name(enum span_loss loss);

struct span_batch {
    struct buffer request; /* whole, once the batch has been taken */
    size_t spans;
    int64_t opened_ms;
    struct span_batch *next;
};

struct span_counts {
    int64_t exported;
    int64_t dropped[LOSS_COUNT];
    size_t queued_bytes;
};

struct span_queue *span_queue_new(void);
void span_queue_free(struct span_queue *queue);

/* Before the first span. It is rung when a batch is opened, and when the queue runs full. */
void span_queue_set_bell(struct span_queue *queue, struct bell *bell);

/* One call's spans, as spans_write gives them. They stay together, or are dropped together. */
void span_queue_add(struct span_queue *queue, struct bytes spans, size_t count, int64_t now_ms);

/* The oldest batch, if it is full or has lingered by now_ms. Otherwise NULL, and *due_ms says when
 * it will have: NEVER_MS if there is none. */
struct span_batch *span_queue_take(struct span_queue *queue, int64_t now_ms, int64_t *due_ms);

/* Gives a batch back. lost of its spans were dropped for that reason, and the rest exported. */
void span_queue_settle(struct span_queue *queue, struct span_batch *batch, size_t lost,
                       enum span_loss loss);

struct span_counts span_queue_counts(struct span_queue *queue);
