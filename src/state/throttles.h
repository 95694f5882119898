/* throttles.h: one upstream's throttles, by key and model. Any thread may use it. */
#pragma once
#include "policy/news.h"
#include "policy/throttle.h"
#include "state/bell.h"

/* Past this, those in use stay, and further keys and models share one. */
enum { THROTTLES_MAX = 1024 };

struct throttles *throttles_new(const struct throttle_policy *policy);
void throttles_free(struct throttles *throttles);

/* What was sent in the last minute counts against the new limits, if there were any before. */
void throttles_set_policy(struct throttles *throttles, const struct throttle_policy *policy);

/* A ticket, and the throttle that it is for. Start it with id and ticket.prompt. */
struct pass {
    uint64_t id; /* a hash of the key's id and the model, the same on every replica */
    struct ticket ticket;
    struct throttle_entry *entry; /* from joining or sending until it is settled */
};

/* Each does as its namesake in policy/throttle.h. */
struct throttle_outlook throttles_outlook(struct throttles *throttles, const struct pass *pass,
                                          int64_t now_ms);
void throttles_join(struct throttles *throttles, struct pass *pass, int64_t now_ms);
bool throttles_send(struct throttles *throttles, struct pass *pass, int64_t now_ms);
void throttles_hear(struct throttles *throttles, struct pass *pass, const struct reading *readings,
                    bool refused, int64_t now_ms);
void throttles_settle(struct throttles *throttles, struct pass *pass, const struct usage *usage,
                      int64_t now_ms);

/* How many calls wait for their turn. */
int64_t throttles_waiting(struct throttles *throttles);

/* For a fleet, which shares the configured limits; see sharing.h. Set the bell before any call can
 * reach them. news has the upstream's name, and the last bit of its scope is the measure. */
void throttles_set_bell(struct throttles *throttles, struct bell *bell);
void throttles_tell(struct throttles *throttles, struct news *news, struct bulletin *bulletin);
void throttles_hear_news(struct throttles *throttles, const struct news *news, int64_t now_ms);
