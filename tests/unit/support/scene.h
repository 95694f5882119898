/* scene.h: a route, a call's ledger and its targets' health, for asking the policy directly. */
#pragma once
#include "policy/plan.h"

enum { A, B, C }; /* the upstreams a, b and c, where a route has them in that order */

/* Tests change it as they please. */
extern struct scene {
    const struct route *route;
    struct ledger *ledger;
    struct target_view views[MAX_TARGETS];
    const uint8_t *order;
    int64_t now_ms;
} scene;

/* Replaces the last scene. route is the inside of a YAML map, such as "to: [a, b]". The call is
 * repeatable, starts at 0 and has ten minutes. All is healthy, each bulkhead has 10 slots and a
 * wait of 10 s, and `jitter` is none. */
void scene_begin(const char *route);

struct situation scene_situation(void);

/* Records a step that ends now, as the failover stage would. */
struct step *scene_add(struct step step);

static inline struct step *scene_fail(size_t target, enum attempt_class class)
{
    return scene_add((struct step){.target = target, .verdict.class = class});
}
