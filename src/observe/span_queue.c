#include "observe/span_queue.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/emit.h"
#include "observe/spans.h"

#include <pthread.h>
#include <stdlib.h>

struct span_queue {
    pthread_mutex_t lock;
    struct bell *bell;     /* optional */
    struct buffer opening; /* of every request */
    struct span_batch *oldest;
    struct span_batch *newest; /* the only one that may still grow */
    struct span_batch *spare;  /* so that a steady flow takes no fresh pages */
    bool overflowing;
    struct span_counts counts;
};

const char *span_loss_name(enum span_loss loss)
{
    static const char *const names[] = {
        [LOSS_QUEUE_FULL] = "queue_full", [LOSS_EXPIRED] = "expired",   [LOSS_REFUSED] = "refused",
        [LOSS_DISABLED] = "disabled",     [LOSS_SHUTDOWN] = "shutdown",
    };
    return names[loss];
}

struct span_queue *span_queue_new(void)
{
    struct span_queue *queue = alloc_zeroed(1, sizeof *queue);
    pthread_mutex_init(&queue->lock, NULL);
    spans_open_request(&queue->opening);
    return queue;
}

static void free_batches(struct span_batch *batch)
{
    while (batch) {
        struct span_batch *next = batch->next;
        buffer_free(&batch->request);
        free(batch);
        batch = next;
    }
}

void span_queue_free(struct span_queue *queue)
{
    free_batches(queue->oldest);
    free_batches(queue->spare);
    buffer_free(&queue->opening);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

void span_queue_set_bell(struct span_queue *queue, struct bell *bell)
{
    queue->bell = bell;
}

static bool takes(const struct span_batch *batch, struct bytes spans, size_t count, int64_t now_ms)
{
    enum { PUNCTUATION = 8 };
    return batch && batch->spans + count <= BATCH_MAX_SPANS &&
           batch->request.len + spans.len + PUNCTUATION <= BATCH_MAX_BYTES &&
           now_ms < batch->opened_ms + BATCH_LINGER_MS;
}

static void open_batch(struct span_queue *queue, int64_t now_ms)
{
    struct span_batch *batch = queue->spare ? queue->spare : alloc_zeroed(1, sizeof *batch);
    queue->spare = NULL;
    batch->request.len = 0;
    *batch = (struct span_batch){.request = batch->request, .opened_ms = now_ms};
    buffer_append(&batch->request, buffer_bytes(&queue->opening));
    queue->counts.queued_bytes += batch->request.len;
    if (queue->newest)
        queue->newest->next = batch;
    else
        queue->oldest = batch;
    queue->newest = batch;
}

/* Whether that is news to the exporter. */
static bool add_locked(struct span_queue *queue, struct bytes spans, size_t count, int64_t now_ms)
{
    if (queue->counts.queued_bytes + queue->opening.len + spans.len >= SPAN_QUEUE_MAX_BYTES) {
        bool first = !queue->overflowing;
        queue->overflowing = true;
        queue->counts.dropped[LOSS_QUEUE_FULL] += (int64_t)count;
        return first;
    }
    bool opens = !takes(queue->newest, spans, count, now_ms);
    if (opens)
        open_batch(queue, now_ms);
    struct span_batch *batch = queue->newest;
    size_t before = batch->request.len;
    emit_raw(&batch->request, NULL, spans);
    batch->spans += count;
    queue->counts.queued_bytes += batch->request.len - before;
    return opens;
}

void span_queue_add(struct span_queue *queue, struct bytes spans, size_t count, int64_t now_ms)
{
    pthread_mutex_lock(&queue->lock);
    bool is_news = add_locked(queue, spans, count, now_ms);
    pthread_mutex_unlock(&queue->lock);
    if (is_news && queue->bell)
        bell_ring(queue->bell);
}

struct span_batch *span_queue_take(struct span_queue *queue, int64_t now_ms, int64_t *due_ms)
{
    pthread_mutex_lock(&queue->lock);
    struct span_batch *batch = queue->oldest;
    *due_ms = batch ? batch->opened_ms + BATCH_LINGER_MS : NEVER_MS;
    if (batch && (batch->next || now_ms >= *due_ms)) {
        queue->oldest = batch->next;
        queue->newest = batch->next ? queue->newest : NULL;
        queue->counts.queued_bytes -= batch->request.len;
        queue->overflowing = false;
    } else {
        batch = NULL;
    }
    pthread_mutex_unlock(&queue->lock);
    if (batch) {
        batch->next = NULL;
        spans_close_request(&batch->request);
    }
    return batch;
}

void span_queue_settle(struct span_queue *queue, struct span_batch *batch, size_t lost,
                       enum span_loss loss)
{
    pthread_mutex_lock(&queue->lock);
    queue->counts.exported += (int64_t)(batch->spans - lost);
    queue->counts.dropped[loss] += (int64_t)lost;
    struct span_batch *surplus = queue->spare;
    queue->spare = batch;
    pthread_mutex_unlock(&queue->lock);
    free_batches(surplus);
}

struct span_counts span_queue_counts(struct span_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct span_counts counts = queue->counts;
    pthread_mutex_unlock(&queue->lock);
    return counts;
}
