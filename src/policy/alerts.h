/* alerts.h: which troubles to tell notify.url of, and when. It keeps what the receiver was last
 * told of each, so a post always has the present difference, and there is no queue to grow. */
#pragma once
#include "base/random.h"
#include "policy/trouble.h"

enum {
    ALERTS_MAX = 4096,
    ALERTS_OF_MODELS_MAX = 3072, /* clients choose those names, so room is kept for the rest */
    ALERT_POSTS_AT_ONCE = 5,     /* and then one each minute */
};

struct alert {
    uint64_t id; /* the same on every replica */
    struct sighting sighting;
    bool told_firing; /* what the receiver last heard */
    bool owed;        /* it has stood since then, if only for a moment */
    bool due;         /* the receiver is to hear the opposite of told_firing */
    bool stands;
    int64_t ended_ms;
    int recoveries; /* told of, with no calm hour since */
};

/* Zero it to start. */
struct alerts {
    struct alert **items; /* by id */
    size_t count;
    size_t of_models;
    int64_t paid_until_ms; /* each post adds a minute */
    int64_t post_at_ms;
    int failures;
};

/* Takes in all that is wrong now. Not while a post is under way. */
void alerts_review(struct alerts *alerts, const struct sightings *sightings,
                   int64_t breaker_open_for_ms, int64_t now_ms);

struct alert_list {
    struct alert **items;
    size_t count;
};

/* What to post now, the most urgent first; none while it is too soon for a post. Free items. The
 * alerts last until the next review. */
struct alert_list alerts_due(const struct alerts *alerts, int64_t now_ms);

/* The receiver has had it, from this replica or another. */
void alert_note_told(struct alert *alert);

void alerts_note_accepted(struct alerts *alerts, int64_t now_ms);

/* hint_ms is the wait that the receiver asked for, or NO_HINT. Returns the wait before the next. */
int64_t alerts_note_failure(struct alerts *alerts, int64_t hint_ms, struct random *random,
                            int64_t now_ms);

/* Leaves it as at the start. */
void alerts_free(struct alerts *alerts);

/* The waits between the tries of any post to notify.url. */
extern const struct retry_policy REPOSTING;
