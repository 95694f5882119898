/* meter.h: how much of one rate limit is left, and when there will be more. From one call to
 * the next, now_ms never goes back. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { MINUTE_MS = 60 * 1000 };

enum measure { MEASURE_REQUESTS, MEASURE_TOKENS, MEASURE_INPUT, MEASURE_OUTPUT, MEASURE_COUNT };

/* A configured limit: no minute, wherever it starts, holds more. Zero it to start. */
struct minute {
    struct second {
        int64_t last_ms; /* all of it counts until a minute after this */
        int64_t amount;
    } seconds[61];
};

/* When there is room for amount, after what is ahead of it has had its own. An amount above the
 * limit goes alone. */
int64_t minute_ready_ms(const struct minute *minute, int64_t limit, int64_t ahead, int64_t amount,
                        int64_t now_ms);
int64_t minute_used(const struct minute *minute, int64_t now_ms);
void minute_spend(struct minute *minute, int64_t amount, int64_t now_ms);

/* Changes what was spent at spent_ms. */
void minute_correct(struct minute *minute, int64_t change, int64_t spent_ms, int64_t now_ms);

/* What an answer's headers say of one limit. */
struct reading {
    int64_t limit; /* 0 when they say nothing usable */
    int64_t remaining;
    int64_t reset_ms; /* until it is whole again; negative when unsaid */
};

/* The attempt that brought a reading. */
struct witness {
    int64_t sent_ms;
    int64_t sent_since; /* by later attempts, so not in the reading */
    int64_t unsure;     /* by earlier ones that were under way, which it may have overtaken */
    bool refused;       /* as rate limited */
};

/* A learned limit. Some providers refill theirs steadily and others all at once, under the same
 * headers; it takes the second for true until the readings prove the first. Zero it to start. */
struct meter {
    struct reading last;
    int64_t last_sent_ms;
    bool believed;
    bool counts;                /* its readings have changed */
    int64_t borne_out_until_ms; /* by a refusal */

    double level; /* as of level_ms */
    int64_t level_ms;
    double refill_per_ms; /* 0 when it comes back all at once: */
    int64_t reset_at_ms;
    int64_t period_ms;
    int64_t renewed_ms; /* when it was taken to have come back; 0 once a reading has followed */

    /* The bounds on one reading's reset, to see whether later ones move it. */
    int64_t anchor_earliest_ms;
    int64_t anchor_latest_ms;
    int64_t refill_doubted_until_ms;
};

/* Brings its level up to now, which the others need done first. */
void meter_advance(struct meter *meter, int64_t now_ms);

/* As minute_ready_ms. A limit that would hold even a lone call for over a minute is left to the
 * provider to enforce, so that no header can stop traffic. */
int64_t meter_ready_ms(const struct meter *meter, int64_t ahead, int64_t amount, int64_t now_ms);

void meter_learn(struct meter *meter, const struct reading *reading, const struct witness *witness,
                 int64_t now_ms);
