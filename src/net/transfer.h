/* transfer.h: one request to an upstream, on a libcurl handle that later requests use again.
 *
 * libcurl forbids most calls from inside its callbacks, which is where listeners run. So what a
 * listener asks for is only noted, and done at the end of the turn. */
#pragma once
#include "net/head_reader.h"
#include "net/shards.h"
#include "net/tls.h"
#include "net/transport.h"

#include <sys/queue.h>

/* One thread's transfers under one TLS profile. Connections and TLS sessions stay within it. */
struct transfer_pool {
    struct shards shards;
    struct tls_profile *profile;
    LIST_HEAD(transfers, transfer) active;
    struct transfers spare;
    size_t spare_count;
    struct headers fields; /* lent to each on_head in turn */
};

void transfer_pool_init(struct transfer_pool *pool, struct loop *loop,
                        struct socket_watches *watches, struct tls_profile *profile);

/* Drops unfinished transfers without a callback. */
void transfer_pool_free(struct transfer_pool *pool);

/* As in struct transport. */
struct transfer *transfer_start(struct transfer_pool *pool, const struct transfer_request *request,
                                const struct transfer_listener *listener, void *owner);
void transfer_pause(struct transfer *transfer);
void transfer_resume(struct transfer *transfer);
bool transfer_request_sent(const struct transfer *transfer);
bool transfer_release_body(struct transfer *transfer);
void transfer_cancel(struct transfer *transfer);
