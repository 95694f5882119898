#include "base/alloc.h"
#include "net/process.h"
#include "net/station.h"

#include <stdlib.h>

struct lone_runtime {
    struct tls_profiles *profiles;
    struct offload_pool *pool;
    struct station station;
};

static void free_shared(struct lone_runtime *lone)
{
    offload_pool_free(lone->pool);
    tls_profiles_free(lone->profiles);
    free(lone);
}

struct lone_runtime *lone_runtime_new(const struct config *config, struct buffer *errors)
{
    process_prepare();
    struct lone_runtime *lone = alloc_zeroed(1, sizeof *lone);
    lone->pool = offload_pool_new(1);
    lone->profiles = tls_profiles_new(config, NULL, errors);
    if (lone->profiles && station_init(&lone->station, lone->profiles, lone->pool, errors))
        return lone;
    free_shared(lone);
    return NULL;
}

const struct runtime *lone_runtime_get(struct lone_runtime *lone)
{
    return &lone->station.runtime;
}

void lone_runtime_run_until(struct lone_runtime *lone, const bool *done)
{
    while (!*done)
        loop_turn(&lone->station.loop);
}

void lone_runtime_free(struct lone_runtime *lone)
{
    if (!lone)
        return;
    station_settle(&lone->station);
    station_free(&lone->station);
    free_shared(lone);
}
