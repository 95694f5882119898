#include "policy/meter.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <assert.h>

enum {
    ROUNDING_MS = 1000, /* many providers give whole seconds */
    FINE_ROUNDING_MS = 20,
    LONGEST_WAIT_MS = MINUTE_MS + 5000,
    WAIT_ON_FIRST_WORD_MS = 10 * 1000,
    SHORT_WINDOW_MS = 1000,
    SHORT_RENEWAL_MS = SHORT_WINDOW_MS + FINE_ROUNDING_MS,
    AMPLE = 10,
    AWAIT_READING_MS = 50,
    REFILL_DOUBTED_MS = 10 * MINUTE_MS,
};

static size_t second_index(const struct minute *minute, int64_t at_ms)
{
    return (size_t)(at_ms / 1000) % COUNT_OF(minute->seconds);
}

static int64_t still_counted(const struct second *second, int64_t now_ms)
{
    return second->last_ms + MINUTE_MS > now_ms ? second->amount : 0;
}

int64_t minute_used(const struct minute *minute, int64_t now_ms)
{
    int64_t used = 0;
    for (size_t i = 0; i < COUNT_OF(minute->seconds); i++)
        used += still_counted(&minute->seconds[i], now_ms);
    return used;
}

int64_t minute_ready_ms(const struct minute *minute, int64_t limit, int64_t ahead, int64_t amount,
                        int64_t now_ms)
{
    int64_t wanted = ahead + earlier(amount, limit);
    int64_t whole_minutes = later(wanted - 1, 0) / limit;
    int64_t excess = minute_used(minute, now_ms) + wanted - (whole_minutes + 1) * limit;
    int64_t ready_ms = now_ms;
    size_t newest = second_index(minute, now_ms);
    /* Oldest first. The excess is at most what is used, so one lap is enough. */
    for (size_t i = 1; excess > 0; i++) {
        assert(i <= COUNT_OF(minute->seconds));
        const struct second *second = &minute->seconds[(newest + i) % COUNT_OF(minute->seconds)];
        excess -= still_counted(second, now_ms);
        ready_ms = later(ready_ms, second->last_ms + MINUTE_MS);
    }
    return ready_ms + whole_minutes * MINUTE_MS;
}

void minute_spend(struct minute *minute, int64_t amount, int64_t now_ms)
{
    struct second *second = &minute->seconds[second_index(minute, now_ms)];
    *second = (struct second){now_ms, still_counted(second, now_ms) + amount};
}

void minute_correct(struct minute *minute, int64_t change, int64_t spent_ms, int64_t now_ms)
{
    struct second *second = &minute->seconds[second_index(minute, spent_ms)];
    if (now_ms - spent_ms < MINUTE_MS)
        second->amount = later(second->amount + change, 0);
    else if (change > 0)
        minute_spend(minute, change, now_ms);
}

static double at_most(double value, double limit)
{
    return value < limit ? value : limit;
}

/* Answers may well take longer than such a window, so it is kept by our own clock. */
static bool has_short_window(const struct meter *meter)
{
    return meter->period_ms <= SHORT_WINDOW_MS;
}

void meter_advance(struct meter *meter, int64_t now_ms)
{
    if (!meter->believed)
        return;
    double limit = (double)meter->last.limit;
    if (meter->refill_per_ms > 0) {
        double refill = meter->refill_per_ms * (double)(now_ms - meter->level_ms);
        meter->level = at_most(meter->level + refill, limit);
    } else if (now_ms >= meter->reset_at_ms && has_short_window(meter)) {
        meter->level = limit;
        meter->renewed_ms = now_ms;
        meter->reset_at_ms = now_ms + SHORT_RENEWAL_MS;
    } else if (now_ms >= meter->reset_at_ms &&
               (meter->renewed_ms == 0 || now_ms - meter->renewed_ms >= MINUTE_MS)) {
        /* The period is a guess, so a second renewal waits for a reading. */
        meter->level = limit;
        meter->renewed_ms = now_ms;
        meter->reset_at_ms = now_ms + meter->period_ms;
    }
    meter->level_ms = now_ms;
}

static double wait_for(const struct meter *meter, int64_t wanted, int64_t now_ms)
{
    double lacking = (double)wanted - meter->level;
    if (lacking <= 0)
        return 0;
    if (meter->refill_per_ms > 0)
        return lacking / meter->refill_per_ms + 1;
    int64_t further_periods =
        later(wanted - later((int64_t)meter->level, 0) - 1, 0) / meter->last.limit;
    int64_t until_reset_ms = meter->reset_at_ms - now_ms;
    return (double)(until_reset_ms > 0 ? until_reset_ms : AWAIT_READING_MS) +
           (double)further_periods * (double)meter->period_ms;
}

int64_t meter_ready_ms(const struct meter *meter, int64_t ahead, int64_t amount, int64_t now_ms)
{
    amount = earlier(amount, meter->last.limit);
    if (!meter->believed || wait_for(meter, amount, now_ms) > LONGEST_WAIT_MS)
        return now_ms;
    return now_ms + (int64_t)at_most(wait_for(meter, ahead + amount, now_ms), 60.0 * MINUTE_MS);
}

/* A header that always says the same is no count. Until it changes, it may cost one short wait. */
static bool is_credible(const struct meter *meter, const struct reading *reading,
                        const struct witness *witness)
{
    bool should_have_fallen =
        meter->last.limit > 0 && witness->sent_ms - meter->last_sent_ms < meter->last.reset_ms;
    bool ample = reading->remaining - witness->sent_since >= AMPLE &&
                 reading->remaining >= reading->limit / 2 && !should_have_fallen;
    bool brief = reading->reset_ms >= 0 && reading->reset_ms <= WAIT_ON_FIRST_WORD_MS;
    bool borne_out = witness->sent_ms < meter->borne_out_until_ms;
    return meter->counts || borne_out || ample || (meter->last.limit == 0 && brief);
}

/* A slow answer may tell of a window that has ended, and later attempts then spent the next. */
static bool may_have_lapsed(const struct meter *meter, const struct reading *reading,
                            const struct witness *witness, int64_t now_ms)
{
    return meter->refill_per_ms <= 0 && witness->sent_since > 0 &&
           witness->sent_ms + reading->reset_ms <= now_ms;
}

static bool is_outdated(const struct meter *meter, const struct reading *reading,
                        const struct witness *witness, int64_t now_ms)
{
    if (witness->sent_ms < meter->last_sent_ms)
        return true;
    if (!has_short_window(meter))
        return witness->sent_ms < meter->renewed_ms;
    /* However late it comes, news of another limit or a longer window is news. */
    if (reading->limit != meter->last.limit || reading->reset_ms > SHORT_WINDOW_MS)
        return false;
    bool proven = meter->counts || witness->sent_ms < meter->borne_out_until_ms;
    return meter->believed && proven &&
           (witness->sent_ms < meter->renewed_ms ||
            may_have_lapsed(meter, reading, witness, now_ms));
}

static int64_t rounding_of(const struct reading *reading)
{
    return reading->reset_ms % ROUNDING_MS == 0 ? ROUNDING_MS : FINE_ROUNDING_MS;
}

/* A window's end stays where it is, whereas each request puts off a steady refill's. */
static bool shows_refill(struct meter *meter, const struct reading *reading, int64_t sent_ms,
                         int64_t now_ms)
{
    int64_t rounding_ms = rounding_of(reading);
    if (now_ms < meter->anchor_earliest_ms && reading->remaining < meter->last.remaining)
        return sent_ms + reading->reset_ms - rounding_ms > meter->anchor_latest_ms;
    meter->anchor_earliest_ms = sent_ms + reading->reset_ms - rounding_ms;
    meter->anchor_latest_ms = now_ms + reading->reset_ms + rounding_ms - FINE_ROUNDING_MS;
    return false;
}

static void learn_renewal(struct meter *meter, const struct reading *reading,
                          const struct witness *witness, int64_t now_ms)
{
    if (reading->reset_ms < 0) {
        meter->refill_per_ms = (double)reading->limit / MINUTE_MS;
        return;
    }
    if (witness->refused && meter->refill_per_ms > 0 && reading->remaining == 0 &&
        meter->last.remaining == 0 && now_ms - meter->last_sent_ms < MINUTE_MS)
        meter->refill_doubted_until_ms = now_ms + REFILL_DOUBTED_MS;
    bool refills =
        shows_refill(meter, reading, witness->sent_ms, now_ms) || meter->refill_per_ms > 0;
    if (now_ms < meter->refill_doubted_until_ms)
        meter->refill_per_ms = 0;
    else if (refills && reading->reset_ms > rounding_of(reading) &&
             reading->remaining < reading->limit)
        /* What remains is rounded down, so up to one less may have been used. */
        meter->refill_per_ms =
            ((double)(reading->limit - reading->remaining) - 0.5) / (double)reading->reset_ms;

    meter->period_ms = earlier(later(meter->period_ms, reading->reset_ms), MINUTE_MS);
    /* A reset that is rounded up seems to move with each request. A count that only falls shows
     * that it has not. */
    bool fell = reading->remaining <= meter->last.remaining && !witness->refused;
    int64_t slack_ms = fell ? rounding_of(reading) : 0;
    bool same_window = meter->believed && meter->renewed_ms == 0 &&
                       witness->sent_ms + reading->reset_ms - slack_ms <= meter->reset_at_ms;
    int64_t reset_at_ms = now_ms + reading->reset_ms;
    /* A window of a second is over a second after the request, however long its answer took. */
    if (has_short_window(meter))
        reset_at_ms = earlier(reset_at_ms, witness->sent_ms + SHORT_RENEWAL_MS);
    meter->reset_at_ms = same_window ? earlier(meter->reset_at_ms, reset_at_ms) : reset_at_ms;
}

void meter_learn(struct meter *meter, const struct reading *reading, const struct witness *witness,
                 int64_t now_ms)
{
    if (reading->limit == 0)
        return;
    meter->counts |=
        reading->limit == meter->last.limit && reading->remaining != meter->last.remaining;
    if (is_outdated(meter, reading, witness, now_ms))
        return;
    if (reading->limit != meter->last.limit)
        *meter = (struct meter){.last.limit = meter->last.limit};
    if (witness->refused)
        meter->borne_out_until_ms = now_ms + MINUTE_MS;
    learn_renewal(meter, reading, witness, now_ms);

    double refill = meter->refill_per_ms * (double)(now_ms - witness->sent_ms);
    double most = at_most((double)(reading->remaining - witness->sent_since) + refill,
                          (double)reading->limit);
    double least = most - (double)witness->unsure;
    /* Our own count stands for as long as the reading allows it. */
    if (!meter->believed || meter->level > most)
        meter->level = most;
    else if (meter->level < least)
        meter->level = least;
    meter->level_ms = now_ms;
    meter->renewed_ms = 0;
    bool lapsed = may_have_lapsed(meter, reading, witness, now_ms);
    meter->believed = is_credible(meter, reading, witness) && !lapsed;
    /* Where even a refusal outlasts the window, no reading will ever come in time. */
    if (lapsed && witness->refused && has_short_window(meter)) {
        meter->believed = true;
        meter->reset_at_ms = now_ms + SHORT_RENEWAL_MS;
    }
    meter->last = *reading;
    meter->last_sent_ms = witness->sent_ms;
}
