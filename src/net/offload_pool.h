/* offload_pool.h: the background threads behind offload.h. They start when first needed. */
#pragma once
#include "net/mailbox.h"
#include "net/offload.h"

struct offload_pool *offload_pool_new(size_t max_threads);

/* Waits for the jobs that are still queued. */
void offload_pool_free(struct offload_pool *pool);

/* One loop's way into the pool. */
struct offload_client {
    struct offload offload;
    struct offload_pool *pool;
    struct mailbox *mailbox;
    size_t unfinished; /* the loop must keep turning until this is 0 */
};

struct offload_client offload_client(struct offload_pool *pool, struct mailbox *mailbox);
