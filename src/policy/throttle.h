/* throttle.h: all the rate limits of one key and model, and the line of calls that wait for them.
 */
#pragma once
#include "policy/meter.h"
#include "policy/usage.h"

/* Zero it to start. */
struct throttle {
    struct minute *configured; /* its owner's: requests, then tokens. NULL when neither is set */
    struct meter learned[MEASURE_COUNT];
    int64_t joined[MEASURE_COUNT]; /* totals since the start, of the line... */
    int64_t left[MEASURE_COUNT];
    int64_t sent[MEASURE_COUNT]; /* ...and of attempts */
    int64_t heard[MEASURE_COUNT];

    /* What recent calls came to, which corrects the estimates. */
    bool has_usage;
    double input_share; /* of the prompt's estimate */
    double uncached_share;
    double output;
};

enum ticket_state { TICKET_NONE, TICKET_WAITING, TICKET_SENT, TICKET_HEARD };

/* One call's claim on a throttle. Start it with prompt alone. */
struct ticket {
    int64_t prompt; /* estimated tokens; 0 when it runs no model */
    enum ticket_state state;
    int64_t amounts[MEASURE_COUNT];
    int64_t marks[MEASURE_COUNT]; /* waiting: `joined` before it. Sent: `sent` with it */
    int64_t unsure[MEASURE_COUNT];
    int64_t sent_ms;
};

struct throttle_outlook {
    int64_t ready_ms;
    double headroom; /* the share that is left of its tightest limit; 1 with none */
    bool counts_tokens;
};

/* For a ticket that waits in its line, or is new. */
struct throttle_outlook throttle_outlook(struct throttle *throttle,
                                         const struct throttle_policy *policy,
                                         const struct ticket *ticket, int64_t now_ms);

void throttle_join(struct throttle *throttle, struct ticket *ticket);

/* Reserves the estimate. False, with nothing changed, when its turn has not come. */
bool throttle_send(struct throttle *throttle, const struct throttle_policy *policy,
                   struct ticket *ticket, int64_t now_ms);

/* readings, one for each measure, may be NULL. */
void throttle_hear(struct throttle *throttle, struct ticket *ticket, const struct reading *readings,
                   bool refused, int64_t now_ms);

/* Ends a ticket in any state. usage is NULL when nothing reached the upstream. */
void throttle_settle(struct throttle *throttle, struct ticket *ticket, const struct usage *usage,
                     int64_t now_ms);
