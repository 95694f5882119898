/* stake.h: a replica's part in what a fleet spends together. Zero each of these to start. */
#pragma once
#include "policy/budget.h"
#include "policy/meter.h"
#include "policy/news.h"

/* A count that only grows. A replica tells its running total, never a difference, so that telling
 * it twice counts it once; and what it knows of the others, in case Redis has forgotten. */
struct stake {
    int64_t told;
    int64_t others;
};

/* total is this replica's count, with the others' in it. */
void stake_tell(struct stake *stake, int64_t total, struct sum_news *news, size_t index);

/* Returns what to add to that total. */
int64_t stake_hear(struct stake *stake, int64_t fleet_total);

static inline int64_t stake_untold(const struct stake *stake, int64_t total)
{
    return total - stake->others - stake->told;
}

/* Tokens reserved for calls under way. The others' lapse, since a replica may die with them. */
enum { RESERVATION_LASTS_MS = 60 * 1000 };

struct reservations {
    int64_t told;
    int64_t others;
    int64_t until_ms;
};

void reservations_hear(struct reservations *reservations, const struct sum_news *news);

int64_t reserved_by_others(const struct reservations *reservations, int64_t now_ms);

/* What was taken from an allotment and has not been told yet. */
struct untold {
    int64_t amount;
    int64_t since_ms;
};

void untold_add(struct untold *untold, int64_t per_minute, int64_t amount, int64_t now_ms);

/* Empties it. What is over a minute old has come back at its rate meanwhile. */
struct spending_news untold_take(struct untold *untold, int64_t per_minute, int64_t now_ms);

/* Old news can empty the allotment, but not put it in debt: otherwise the end of an outage of
 * Redis, through which each replica spent the whole rate, would stop all calls for minutes. */
void allotment_hear(struct allotment *allotment, int64_t per_minute,
                    const struct spending_news *news, int64_t now_ms);

/* In these two, `known` is the part of the minute that the fleet knows of. */

/* The next difference between the two, which then is none. False when there is no more. */
bool minute_tell(const struct minute *minute, struct minute *known, int64_t now_ms,
                 struct spending_news *news);
void minute_hear(struct minute *minute, struct minute *known, const struct spending_news *news,
                 int64_t now_ms);
