/* hedge.h: a second attempt beside failover's own, when that is slow. Whichever first has content,
 * or outlasts the other, becomes failover's child; so nothing else ever sees two. Every function
 * but the first accepts NULL. */
#pragma once
#include "call/stage.h"

struct failover;

/* NULL unless the route hedges and the request may be sent twice at once. */
struct hedge *hedge_new(struct failover *failover);
void hedge_free(struct hedge *hedge);

/* Before a call's first attempt, at this target. If that has been losing every race, puts the
 * target that would be its hedge first. True when failover must plan again. */
bool hedge_passes_over(struct hedge *hedge, size_t target);

/* Failover's attempt has been started. */
void hedge_watch(struct hedge *hedge);

/* From the commit stage, before anything goes up: this leg has won. */
void hedge_note_content(struct hedge *hedge, const struct leg *leg);

/* Failover's attempt has failed. True if it has been recorded, and the hedge runs in its place. */
bool hedge_takes_over(struct hedge *hedge);

/* Cancels and records the hedge, if one runs. */
void hedge_stop(struct hedge *hedge, enum cancel_cause cause);

/* Frees the attempts that are out of the race. Never from a stage's callback. */
void hedge_sweep(struct hedge *hedge);
