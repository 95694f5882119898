/* sharing.h: what fleet.c asks of health, accounts and sessions. Each of them can
 *
 *   join     from then on keep track of what is untold, and ring the bell; NULL ends that. No call
 *            may be running.
 *   tell     add what is untold to a bulletin, for as long as it has room
 *   retell   count its standing facts and sums as untold, for a Redis that may have lost them
 *   hear     take in a piece of news */
#pragma once
#include "policy/news.h"
#include "state/bell.h"
#include "state/fleet.h"

/* What the news is heard with. */
struct hearing {
    const struct config *config;
    const struct fleet_setup *setup;
    int64_t replica; /* this one's number */
    int64_t now_ms;
    int64_t wall_ms; /* for the log */
};

void health_join(struct health *health, struct bell *bell);
/* Also opens the breakers that the fleet's attempts call for, so hear all the news first. */
void health_tell(const struct hearing *hearing, struct bulletin *bulletin);
void health_retell(const struct hearing *hearing);
void health_hear(const struct hearing *hearing, const struct news *news);

void accounts_join(struct accounts *accounts, struct bell *bell);
/* From here on, days go by Redis's clock, which is the monotonic one plus offset_ms. */
void accounts_set_time(struct accounts *accounts, int64_t offset_ms, const struct hearing *hearing);
void accounts_tell(struct accounts *accounts, struct bulletin *bulletin);
void accounts_retell(struct accounts *accounts);
void accounts_hear(struct accounts *accounts, const struct news *news, int64_t now_ms);

void sessions_join(struct sessions *sessions, struct bell *bell);
void sessions_tell(struct sessions *sessions, struct bulletin *bulletin);
/* Those that it has served; with all, those that it has only heard of too. */
void sessions_retell(struct sessions *sessions, bool all);
void sessions_hear(struct sessions *sessions, const struct news *news, int64_t replica,
                   int64_t now_ms);
