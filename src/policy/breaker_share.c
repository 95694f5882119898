/* One breaker, kept by several replicas. */
#include "base/clock.h"
#include "policy/breaker_parts.h"

enum {
    TURN_KEPT_MS = 3600 * 1000, /* beyond its cooldown */
    TELLING_TAKES_MS = 1000,
    SAME_TURN_MS = 50, /* the same one, heard again through another estimate of Redis's clock */
};

static void tell_turn(struct breaker *breaker, const struct breaker_policy *policy,
                      struct news *news, struct bulletin *bulletin)
{
    int64_t turned_ms = breaker->share.turned_ms;
    bool open = breaker->state != BREAKER_CLOSED;
    int64_t age_ms = bulletin->now_ms - turned_ms;
    /* An opening that has outlived its cooldown untold says nothing of the upstream now. */
    if (age_ms > policy->cooldown_ms + (open ? TELLING_TAKES_MS : TURN_KEPT_MS))
        return;
    news->kind = NEWS_BREAKER;
    news->breaker = (struct breaker_news){
        .at_ms = turned_ms,
        .keep_until_ms = turned_ms + policy->cooldown_ms + TURN_KEPT_MS,
        .trial_at_ms = open ? breaker->trial_at_ms : 0,
        .open = open,
        .by_rate_alone = breaker->by_rate_alone,
    };
    bulletin_add(bulletin, news);
}

void breaker_tell(struct breaker *breaker, const struct breaker_policy *policy, struct news *news,
                  struct bulletin *bulletin)
{
    struct breaker_share *share = &breaker->share;
    if (share->turn_untold && share->turned_ms != 0)
        tell_turn(breaker, policy, news, bulletin);
    if (share->trial_untold.at_ms != 0) {
        news->kind = NEWS_TRIAL;
        news->trial = share->trial_untold;
        news->trial.successes = breaker->successes;
        bulletin_add(bulletin, news);
    }
    for (size_t i = 0; i < BREAKER_BUCKETS; i++) {
        struct attempts_news *untold = &breaker->buckets[i].untold;
        if (untold->started == 0 && untold->failed == 0 && untold->succeeded == 0)
            continue;
        news->kind = NEWS_ATTEMPTS;
        news->attempts = *untold;
        bulletin_add(bulletin, news);
        *untold = (struct attempts_news){.at_ms = untold->at_ms};
    }
    struct streak streak = share->streak_untold;
    if (streak.success_ms != 0 || streak.run.count > 0) {
        news->kind = NEWS_STREAK;
        news->streak = (struct streak_news){streak.success_ms, streak.run.first_ms,
                                            streak.run.last_ms, streak.run.count};
        bulletin_add(bulletin, news);
    }
    share->turn_untold = false;
    share->trial_untold = (struct trial_news){0};
    share->streak_untold = (struct streak){0};
}

void breaker_retell(struct breaker *breaker)
{
    breaker->share.turn_untold = true;
}

static bool is_before_turn(const struct breaker *breaker, int64_t at_ms)
{
    return breaker->share.turned_ms != 0 && at_ms < breaker->share.turned_ms;
}

static bool has_answered_after(const struct breaker *breaker, const struct breaker_policy *policy,
                               int64_t at_ms)
{
    for (size_t i = 0; i < BREAKER_BUCKETS; i++)
        if (breaker->buckets[i].number > breaker_bucket_number(policy, at_ms) &&
            breaker->buckets[i].succeeded > 0)
            return true;
    return false;
}

static void hear_turn(struct breaker *breaker, const struct breaker_policy *policy,
                      const struct breaker_news *news, int64_t now_ms)
{
    enum breaker_state state = news->open ? BREAKER_OPEN : BREAKER_CLOSED;
    bool may_be_same = (breaker->state != BREAKER_CLOSED) == (news->open != 0);
    if (is_before_turn(breaker, news->at_ms - (may_be_same ? SAME_TURN_MS : 1)))
        return;
    /* One that was cut off has in effect made the trials. Its word replaces the opening in Redis.
     */
    if (news->open && breaker->state == BREAKER_CLOSED &&
        has_answered_after(breaker, policy, news->trial_at_ms)) {
        breaker->share.turned_ms = news->trial_at_ms;
        breaker->share.turn_untold = true;
        return;
    }
    breaker_change_state(breaker, state,
                         news->open ? "another replica opened it" : "another replica closed it",
                         now_ms);
    breaker->share = (struct breaker_share){.turned_ms = news->at_ms, .streak.success_ms = now_ms};
    breaker->by_rate_alone = news->by_rate_alone;
    breaker->trial_at_ms = earlier(news->trial_at_ms, now_ms + policy->cooldown_ms);
}

/* Whoever starts a trial keeps the others from theirs, and its success counts for all. */
static void hear_trial(struct breaker *breaker, const struct breaker_policy *policy,
                       const struct trial_news *news, int64_t now_ms)
{
    if (breaker->state == BREAKER_CLOSED || is_before_turn(breaker, news->at_ms))
        return;
    if (breaker->state == BREAKER_OPEN)
        breaker_change_state(breaker, BREAKER_HALF_OPEN, "another replica began a trial", now_ms);
    breaker->successes = later(breaker->successes, news->successes);
    if (!breaker->share.trying)
        breaker->trial_at_ms = earlier(news->next_at_ms, now_ms + policy->cooldown_ms);
}

static void hear_attempts(struct breaker *breaker, const struct breaker_policy *policy,
                          const struct attempts_news *news)
{
    if (news->at_ms < 0 ||
        (breaker->state == BREAKER_CLOSED && is_before_turn(breaker, news->at_ms)))
        return;
    int64_t number = breaker_bucket_number(policy, news->at_ms);
    struct breaker_bucket *bucket = &breaker->buckets[number % BREAKER_BUCKETS];
    if (bucket->number > number)
        return;
    if (bucket->number < number)
        *bucket = (struct breaker_bucket){.number = number};
    bucket->failed += later(news->failed, 0);
    bucket->succeeded += later(news->succeeded, 0);
    /* A replica that has just joined hears of ends whose starts it missed. */
    bucket->started = later(bucket->started + news->started, bucket->failed + bucket->succeeded);
    breaker->share.suspect |= news->failed > 0;
}

void breaker_hear(struct breaker *breaker, const struct breaker_policy *policy,
                  const struct news *news, int64_t now_ms)
{
    if (news->kind == NEWS_BREAKER) {
        hear_turn(breaker, policy, &news->breaker, now_ms);
    } else if (news->kind == NEWS_TRIAL) {
        hear_trial(breaker, policy, &news->trial, now_ms);
    } else if (news->kind == NEWS_ATTEMPTS) {
        hear_attempts(breaker, policy, &news->attempts);
    } else if (news->kind == NEWS_STREAK) {
        const struct streak_news *streak = &news->streak;
        struct streak heard = {streak->success_ms,
                               {streak->failures, streak->first_ms, streak->last_ms}};
        breaker->share.streak = streak_join(breaker->share.streak, heard);
        breaker->share.suspect |= streak->failures > 0;
    }
}

/* Any of them may yet succeed, and break the run. */
static bool has_attempts_under_way(const struct breaker *breaker,
                                   const struct breaker_policy *policy, int64_t since_ms,
                                   int64_t now_ms)
{
    /* Another replica's attempts go by the first in their bucket, and so may be one early. */
    int64_t oldest = later(breaker_bucket_number(policy, since_ms) - 1,
                           breaker_bucket_number(policy, now_ms) - BREAKER_BUCKETS + 1);
    for (size_t i = 0; i < BREAKER_BUCKETS; i++) {
        const struct breaker_bucket *bucket = &breaker->buckets[i];
        if (bucket->number >= oldest && bucket->started > bucket->failed + bucket->succeeded)
            return true;
    }
    return false;
}

void breaker_judge(struct breaker *breaker, const struct breaker_policy *policy, int64_t now_ms)
{
    bool suspect = breaker->share.suspect;
    breaker->share.suspect = false;
    if (!suspect || breaker->state != BREAKER_CLOSED)
        return;
    struct failure_run run = breaker->share.streak.run;
    if (breaker_run_is_too_long(policy, run) &&
        !has_attempts_under_way(breaker, policy, run.first_ms, now_ms)) {
        breaker->by_rate_alone = false;
        breaker_open(breaker, policy, "too many of the fleet's attempts in a row failed", now_ms);
    } else if (breaker_rate_is_too_high(breaker, policy, now_ms)) {
        breaker->by_rate_alone = true;
        breaker_open(breaker, policy, "too large a share of the fleet's attempts failed", now_ms);
    }
}
