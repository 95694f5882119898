#include "net/curl_transport.h"

#include "base/alloc.h"
#include "net/transfer.h"

#include <stdlib.h>

enum { SWEEP_MS = 1000 };

struct kept_pool {
    struct transfer_pool pool;
    struct kept_pool *next;
};

struct curl_transport {
    struct transport transport;
    struct loop *loop;
    const struct tls_profiles *profiles;
    struct socket_watches watches;
    struct kept_pool *pools; /* one for each TLS profile that has been used */
    struct timer sweep;
};

static void drop_pool(struct kept_pool **place)
{
    struct kept_pool *kept = *place;
    *place = kept->next;
    transfer_pool_free(&kept->pool);
    free(kept);
}

static void sweep_in(struct curl_transport *self, int64_t delay_ms)
{
    timer_set(&self->loop->clock, &self->sweep, loop_now_ms(self->loop) + delay_ms);
}

static void on_sweep(struct timer *timer)
{
    struct curl_transport *self = CONTAINER_OF(timer, struct curl_transport, sweep);
    for (struct kept_pool **place = &self->pools; *place;) {
        const struct transfer_pool *pool = &(*place)->pool;
        bool outdated = !tls_profiles_include(self->profiles, pool->profile);
        if (outdated && LIST_EMPTY(&pool->active)) {
            drop_pool(place);
            continue;
        }
        if (outdated)
            sweep_in(self, SWEEP_MS);
        place = &(*place)->next;
    }
}

static struct transfer_pool *pool_for(struct curl_transport *self, struct tls_profile *profile)
{
    struct kept_pool **place = &self->pools;
    while (*place && (*place)->pool.profile != profile)
        place = &(*place)->next;
    if (!*place) {
        *place = alloc_zeroed(1, sizeof **place);
        transfer_pool_init(&(*place)->pool, self->loop, &self->watches, profile);
        /* For a retry of a call that began before a reload. */
        if (!tls_profiles_include(self->profiles, profile))
            sweep_in(self, SWEEP_MS);
    }
    return &(*place)->pool;
}

static struct transfer *start(struct transport *transport, const struct transfer_request *request,
                              const struct transfer_listener *listener, void *owner)
{
    struct curl_transport *self = CONTAINER_OF(transport, struct curl_transport, transport);
    struct tls_profile *own = request->upstream ? request->upstream->tls_profile : NULL;
    return transfer_start(pool_for(self, own ? own : tls_profiles_system(self->profiles)), request,
                          listener, owner);
}

struct transport *curl_transport_new(struct loop *loop, const struct tls_profiles *profiles)
{
    struct curl_transport *self = alloc_zeroed(1, sizeof *self);
    self->transport = (struct transport){
        .start = start,
        .pause = transfer_pause,
        .resume = transfer_resume,
        .request_sent = transfer_request_sent,
        .release_body = transfer_release_body,
        .cancel = transfer_cancel,
    };
    self->loop = loop;
    self->profiles = profiles;
    self->sweep.fire = on_sweep;
    return &self->transport;
}

void curl_transport_set_profiles(struct transport *transport, const struct tls_profiles *profiles)
{
    struct curl_transport *self = CONTAINER_OF(transport, struct curl_transport, transport);
    self->profiles = profiles;
    sweep_in(self, 0);
}

void curl_transport_free(struct transport *transport)
{
    struct curl_transport *self = CONTAINER_OF(transport, struct curl_transport, transport);
    timer_stop(&self->loop->clock, &self->sweep);
    while (self->pools)
        drop_pool(&self->pools);
    socket_watches_free(&self->watches);
    free(self);
}
