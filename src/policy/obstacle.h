/* obstacle.h: the words for why a call passed over a target, or waits for it. */
#pragma once
#include "policy/plan.h"

/* Writes the detail of a skip, from its target and reason. unable: the words for REASON_UNABLE. */
void describe_obstacle(const struct situation *situation, const char *unable, struct step *skip);

/* Static words for a wait, or NULL where its reason says it all. */
const char *wait_words(enum step_reason reason);
