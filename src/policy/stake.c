#include "policy/stake.h"

#include "base/alloc.h"
#include "base/clock.h"

enum { OLD_NEWS_MS = 2000 };

void stake_tell(struct stake *stake, int64_t total, struct sum_news *news, size_t index)
{
    news->told_before[index] = stake->told;
    news->others[index] = stake->others;
    news->counts[index] = stake->told = later(stake->told, total - stake->others);
}

int64_t stake_hear(struct stake *stake, int64_t fleet_total)
{
    /* A total from before our last telling makes the others' part look smaller, never larger. */
    int64_t growth = later(fleet_total - stake->told - stake->others, 0);
    stake->others += growth;
    return growth;
}

void reservations_hear(struct reservations *reservations, const struct sum_news *news)
{
    reservations->others = later(news->reserved - reservations->told, 0);
    reservations->until_ms = news->used_ms + RESERVATION_LASTS_MS;
}

int64_t reserved_by_others(const struct reservations *reservations, int64_t now_ms)
{
    return now_ms < reservations->until_ms ? reservations->others : 0;
}

static void age_untold(struct untold *untold, int64_t per_minute, int64_t now_ms)
{
    int64_t minutes = (now_ms - untold->since_ms) / MINUTE_MS - 1;
    if (untold->amount == 0) {
        untold->since_ms = now_ms;
    } else if (minutes > 0) {
        double left = (double)untold->amount - (double)minutes * (double)per_minute;
        untold->amount = left > 0 ? (int64_t)left : 0;
        untold->since_ms = left > 0 ? untold->since_ms + minutes * MINUTE_MS : now_ms;
    }
}

void untold_add(struct untold *untold, int64_t per_minute, int64_t amount, int64_t now_ms)
{
    age_untold(untold, per_minute, now_ms);
    untold->amount += amount;
}

struct spending_news untold_take(struct untold *untold, int64_t per_minute, int64_t now_ms)
{
    age_untold(untold, per_minute, now_ms);
    struct spending_news news = {untold->since_ms, untold->amount};
    untold->amount = 0;
    return news;
}

void allotment_hear(struct allotment *allotment, int64_t per_minute,
                    const struct spending_news *news, int64_t now_ms)
{
    double before = allotment->whole_at_ms;
    double empty = (double)(now_ms + MINUTE_MS);
    double most = before > empty ? before : empty;
    allotment_take(allotment, per_minute, news->amount, news->at_ms);
    if (now_ms - news->at_ms > OLD_NEWS_MS && allotment->whole_at_ms > most)
        allotment->whole_at_ms = most;
}

static bool is_same_second(int64_t a_ms, int64_t b_ms)
{
    return a_ms / 1000 == b_ms / 1000;
}

bool minute_tell(const struct minute *minute, struct minute *known, int64_t now_ms,
                 struct spending_news *news)
{
    for (size_t i = 0; i < COUNT_OF(minute->seconds); i++) {
        struct second second = minute->seconds[i];
        struct second before = known->seconds[i];
        known->seconds[i] = second;
        int64_t change =
            second.amount - (is_same_second(second.last_ms, before.last_ms) ? before.amount : 0);
        if (change != 0 && now_ms - second.last_ms < MINUTE_MS) {
            *news = (struct spending_news){second.last_ms, change};
            return true;
        }
    }
    return false;
}

/* Returns how much of the change it made. */
static int64_t change_second(struct minute *minute, struct minute *known, int64_t change,
                             int64_t at_ms)
{
    size_t index = (size_t)(at_ms / 1000) % COUNT_OF(minute->seconds);
    struct second *second = &minute->seconds[index];
    struct second *known_part = &known->seconds[index];
    if (!is_same_second(second->last_ms, at_ms)) {
        if (change < 0)
            return 0;
        *second = (struct second){at_ms, 0};
    }
    if (!is_same_second(known_part->last_ms, at_ms))
        *known_part = (struct second){at_ms, 0};
    change = later(change, -later(earlier(second->amount, known_part->amount), 0));
    if (change > 0)
        second->last_ms = later(second->last_ms, at_ms);
    second->amount += change;
    known_part->amount += change;
    return change;
}

void minute_hear(struct minute *minute, struct minute *known, const struct spending_news *news,
                 int64_t now_ms)
{
    int64_t at_ms = later(news->at_ms, 0);
    if (now_ms - news->at_ms >= MINUTE_MS)
        return;
    int64_t left = news->amount - change_second(minute, known, news->amount, at_ms);
    /* Two replicas' seconds do not line up, so what is given back may be in the one before. */
    if (left < 0 && at_ms >= 1000)
        change_second(minute, known, left, at_ms - 1000);
}
