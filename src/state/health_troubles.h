/* health_troubles.h: the upstreams' troubles, as attempts show them and as others read them. */
#pragma once
#include "policy/trouble.h"
#include "state/health.h"

/* For health_release, which holds the upstream's lock. */
void health_note_trouble(const struct lease *lease, const struct step *step,
                         enum health_effect effect, int64_t now_ms);

/* Those that stand, and those of keys and models that have just ended. An upstream that an operator
 * has taken out has none. config is the latest. */
struct sightings health_troubles(struct health *health, const struct config *config,
                                 int64_t now_ms);
