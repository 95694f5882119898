/* spread.h: how calls are spread over weighted targets, and over a pool's keys. */
#pragma once
#include "policy/ledger.h"

/* Whether stored state could be in more than one place. */
bool route_has_several_accounts(const struct route *route);

/* Whether this target is one of the weighted neighbours that a route begins with. */
bool shares_first_place(const struct route *route, size_t target);

/* The targets' indexes in order of preference: each run of weighted neighbours is drawn by weight.
 * The same seed gives the same order. */
void spread_targets(const struct route *route, uint64_t seed, uint8_t order[MAX_TARGETS]);

/* Moves an upstream's targets to the front, if they share first place. */
void spread_prefer(const struct route *route, const struct upstream *upstream,
                   uint8_t order[MAX_TARGETS]);

/* Moves one target to the front, and keeps the order of the others. */
void spread_lead_with(size_t target, uint8_t order[MAX_TARGETS]);

enum rebuff { REBUFF_NONE, REBUFF_LIMITED, REBUFF_FINAL };

/* Whether an attempt failed because of its key. */
enum rebuff rebuff_of(const struct step *step);

/* The worst that this call has met with a key. key counts from 1, as in a step. */
enum rebuff rebuff_at(const struct ledger *ledger, size_t target, int key);

struct key_view {
    enum rebuff rebuff;
    bool benched;
    int64_t wait_ms; /* for its hold and its throttle */
    double headroom;
};

/* With loyal, a usable key is not left for one that has more headroom. */
bool key_is_better(const struct key_view *key, const struct key_view *best, bool loyal);
