/* share.h: how tenants share one bulkhead's slots and queue. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct share {
    int64_t held;
    int64_t waiting;
    int64_t turn; /* grows with how lately it was given a slot */
};

/* The share of a tenant that had none, after `grants` slots were given out in all. It goes ahead of
 * the tenant served last and of no other, so that newcomers cannot starve anyone. */
struct share share_new(int64_t grants);

/* grants includes this one. */
void share_grant(struct share *share, int64_t grants);

/* Whether a free slot goes to this one rather than to the other. Both have calls waiting. */
bool share_goes_first(const struct share *share, const struct share *other);

/* Whether its next call takes the place of the other's newest in a full queue. */
bool share_displaces(const struct share *share, const struct share *other);
