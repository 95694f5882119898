/* health_hedge.h: what hedging reads from an upstream's health, and writes to it, under the lease
 * of the attempt that may be slow. */
#pragma once
#include "state/health.h"

/* See hedge_auto_delay_ms. */
int64_t health_hedge_delay_ms(const struct lease *lease, bool streamed);

/* Charged here, because a hedge's own target may have no calls for a share to be taken of. */
void health_count_hedge(const struct lease *lease, int64_t now_ms);

/* An attempt that its hedge beat would have taken at least this long. Left out, the slowest would
 * vanish from the samples, and the p95 would sink with every hedge. */
void health_note_outrun(const struct lease *lease, const struct step *step);

/* See losses_pass_over. This one needs no lease. */
bool health_passes_over(struct health *health, const struct destination *destination,
                        int64_t now_ms);
