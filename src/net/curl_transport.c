#include "net/curl_transport.h"

#include "base/alloc.h"
#include "net/transfer.h"

#include <assert.h>
#include <stdlib.h>

struct curl_transport {
    struct transport transport;
    struct tls_profiles *profiles;
    struct socket_watches watches;
    struct transfer_pool *pools; /* one for each TLS profile */
};

static struct transfer *start(struct transport *transport, const struct transfer_request *request,
                              const struct transfer_listener *listener, void *owner)
{
    struct curl_transport *self = CONTAINER_OF(transport, struct curl_transport, transport);
    size_t profile =
        request->upstream ? tls_profile_of(self->profiles, request->upstream) : TLS_SYSTEM_PROFILE;
    assert(profile < tls_profile_count(self->profiles));
    return transfer_start(&self->pools[profile], request, listener, owner);
}

struct transport *curl_transport_new(struct loop *loop, struct tls_profiles *profiles)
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
    self->profiles = profiles;
    self->pools = alloc_zeroed(tls_profile_count(profiles), sizeof *self->pools);
    for (size_t i = 0; i < tls_profile_count(profiles); i++)
        transfer_pool_init(&self->pools[i], loop, &self->watches, profiles, i);
    return &self->transport;
}

void curl_transport_free(struct transport *transport)
{
    struct curl_transport *self = CONTAINER_OF(transport, struct curl_transport, transport);
    for (size_t i = 0; i < tls_profile_count(self->profiles); i++)
        transfer_pool_free(&self->pools[i]);
    socket_watches_free(&self->watches);
    free(self->pools);
    free(self);
}
