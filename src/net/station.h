/* station.h: a loop with all that a struct runtime offers on it. */
#pragma once
#include "net/network.h"
#include "net/offload_pool.h"
#include "net/tls.h"

struct station {
    struct loop loop;
    struct mailbox mailbox;
    struct offload_client offload;
    struct runtime runtime;
};

/* False, with the cause appended to errors and nothing to free, when descriptors are short. */
bool station_init(struct station *station, const struct tls_profiles *profiles,
                  struct offload_pool *pool, struct buffer *errors);

/* Turns the loop until no timer is due and no job is away. */
void station_settle(struct station *station);

void station_free(struct station *station);
