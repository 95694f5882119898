#include "base/clock.h"
#include "policy/breaker_parts.h"

#include <assert.h>

enum { PROBE_ANSWER_MS = 5000 }; /* on top of the time to connect */

int64_t breaker_probe_ms(int64_t connect_ms, int64_t response_ms)
{
    return earlier(connect_ms + PROBE_ANSWER_MS, response_ms);
}

static struct failure_run join_runs(struct failure_run older, struct failure_run newer)
{
    if (older.count == 0)
        return newer;
    if (newer.count == 0)
        return older;
    return (struct failure_run){older.count + newer.count, older.first_ms, newer.last_ms};
}

static struct results join_results(struct results older, struct results newer)
{
    struct failure_run middle = join_runs(older.trailing, newer.leading);
    return (struct results){
        .leading = older.has_success ? older.leading : middle,
        .trailing = newer.has_success ? newer.trailing : middle,
        .has_success = older.has_success || newer.has_success,
    };
}

struct streak streak_join(struct streak a, struct streak b)
{
    struct streak joined = {.success_ms = later(a.success_ms, b.success_ms)};
    const struct failure_run runs[] = {a.run, b.run};
    for (size_t i = 0; i < 2; i++) {
        /* With a success somewhere inside it, how much of a run came after is not known. */
        if (runs[i].count <= 0 || runs[i].first_ms <= joined.success_ms)
            continue;
        struct failure_run *run = &joined.run;
        run->first_ms = run->count ? earlier(run->first_ms, runs[i].first_ms) : runs[i].first_ms;
        run->last_ms = later(run->last_ms, runs[i].last_ms);
        run->count += runs[i].count;
    }
    return joined;
}

int64_t breaker_bucket_number(const struct breaker_policy *policy, int64_t at_ms)
{
    return at_ms / ((policy->window_ms + BREAKER_BUCKETS - 1) / BREAKER_BUCKETS);
}

struct breaker_bucket breaker_window(const struct breaker *breaker,
                                     const struct breaker_policy *policy, int64_t now_ms)
{
    struct breaker_bucket sum = {0};
    int64_t too_old = breaker_bucket_number(policy, now_ms) - BREAKER_BUCKETS;
    for (size_t i = 0; i < BREAKER_BUCKETS; i++) {
        const struct breaker_bucket *bucket = &breaker->buckets[i];
        if (bucket->number > too_old) {
            sum.started += bucket->started;
            sum.failed += bucket->failed;
            sum.succeeded += bucket->succeeded;
        }
    }
    return sum;
}

int64_t breaker_open_ms(const struct breaker *breaker, int64_t now_ms)
{
    bool counting = breaker->state != BREAKER_CLOSED && now_ms > breaker->left_closed_ms;
    return breaker->earlier_open_ms + (counting ? now_ms - breaker->left_closed_ms : 0);
}

void breaker_change_state(struct breaker *breaker, enum breaker_state state, const char *why,
                          int64_t now_ms)
{
    if (breaker->state == BREAKER_CLOSED)
        breaker->left_closed_ms = now_ms;
    if (state == BREAKER_CLOSED) {
        breaker->earlier_open_ms = breaker_open_ms(breaker, now_ms);
        memset(breaker->buckets, 0, sizeof breaker->buckets);
    }
    /* The latest failures still count toward shutting a breaker that is open by rate alone. */
    struct results latest = breaker->newest ? breaker->newest->after : breaker->before_oldest;
    struct failure_run run = state == BREAKER_CLOSED ? (struct failure_run){0} : latest.trailing;
    breaker->before_oldest = (struct results){.leading = run, .trailing = run};
    breaker->newest = NULL;
    breaker->generation++;
    if (state != BREAKER_HALF_OPEN)
        breaker->share = (struct breaker_share){
            .turned_ms = now_ms, .turn_untold = true, .streak.success_ms = now_ms};
    breaker->state = state;
    breaker->why = why;
    breaker->successes = 0;
    breaker->probe_passed = false;
}

void breaker_open(struct breaker *breaker, const struct breaker_policy *policy, const char *why,
                  int64_t now_ms)
{
    breaker_change_state(breaker, BREAKER_OPEN, why, now_ms);
    breaker->trial_at_ms = now_ms + policy->cooldown_ms;
}

void breaker_reset(struct breaker *breaker, const char *why, int64_t now_ms)
{
    breaker_change_state(breaker, BREAKER_CLOSED, why, now_ms);
}

void breaker_change_policy(struct breaker *breaker, const struct breaker_policy *from,
                           const struct breaker_policy *to)
{
    /* A bucket's number means another time under another window. */
    if (from->window_ms != to->window_ms)
        memset(breaker->buckets, 0, sizeof breaker->buckets);
    if (breaker->state == BREAKER_OPEN)
        breaker->trial_at_ms += to->cooldown_ms - from->cooldown_ms;
}

enum admission breaker_admission(const struct breaker *breaker, const struct breaker_policy *policy,
                                 int64_t now_ms)
{
    if (breaker->state == BREAKER_CLOSED)
        return ADMIT_FREELY;
    if (now_ms >= breaker->trial_at_ms)
        return ADMIT_TRIAL;
    if (breaker->by_rate_alone && breaker_window(breaker, policy, now_ms).succeeded > 0)
        return ADMIT_LAST_RESORT;
    return ADMIT_NONE;
}

static void link_ticket(struct breaker *breaker, const struct breaker_policy *policy,
                        struct breaker_ticket *ticket, enum admission admission, int64_t now_ms)
{
    *ticket = (struct breaker_ticket){
        .older = breaker->newest,
        .generation = breaker->generation,
        .admission = admission,
        .started_ms = now_ms,
    };
    if (breaker->newest)
        breaker->newest->newer = ticket;
    breaker->newest = ticket;

    int64_t number = breaker_bucket_number(policy, now_ms);
    struct breaker_bucket *bucket = &breaker->buckets[number % BREAKER_BUCKETS];
    if (bucket->number != number)
        *bucket = (struct breaker_bucket){.number = number};
    bucket->started++;
    bucket->untold.started++;
    if (bucket->untold.at_ms == 0)
        bucket->untold.at_ms = now_ms;
}

static void set_next_trial(struct breaker *breaker, bool trying, int64_t at_ms, int64_t now_ms)
{
    breaker->trial_at_ms = at_ms;
    breaker->share.trying = trying;
    breaker->share.trial_untold = (struct trial_news){.at_ms = now_ms, .next_at_ms = at_ms};
}

void breaker_enter(struct breaker *breaker, const struct breaker_policy *policy,
                   struct breaker_ticket *ticket, int64_t now_ms)
{
    enum admission admission = breaker_admission(breaker, policy, now_ms);
    assert(admission != ADMIT_NONE && now_ms >= 0);
    if (admission == ADMIT_TRIAL && breaker->state == BREAKER_OPEN)
        breaker_change_state(breaker, BREAKER_HALF_OPEN, "the cooldown has passed", now_ms);
    link_ticket(breaker, policy, ticket, admission, now_ms);
    if (admission == ADMIT_TRIAL) {
        ticket->trial = ++breaker->trials;
        /* So that a trial that hangs cannot keep the breaker from ever closing. */
        set_next_trial(breaker, true, now_ms + policy->cooldown_ms, now_ms);
    }
}

static void end_trial(struct breaker *breaker, const struct breaker_policy *policy,
                      struct breaker_ticket *ticket, bool passed, int64_t now_ms)
{
    if (ticket->trial == breaker->trials)
        set_next_trial(breaker, false, now_ms, now_ms);
    ticket->trial = 0;
    if (passed && ++breaker->successes >= policy->successes)
        breaker_change_state(breaker, BREAKER_CLOSED, "its trial calls succeeded", now_ms);
}

void breaker_note_content(struct breaker *breaker, const struct breaker_policy *policy,
                          struct breaker_ticket *ticket, int64_t now_ms)
{
    if (ticket->generation != breaker->generation || ticket->trial == 0)
        return;
    end_trial(breaker, policy, ticket, true, now_ms);
    if (breaker->state == BREAKER_CLOSED)
        link_ticket(breaker, policy, ticket, ADMIT_FREELY, now_ms);
}

/* Takes the ticket out of the list, and returns the run of failures at its place. */
static struct failure_run unlink_ticket(struct breaker *breaker, struct breaker_ticket *ticket,
                                        enum health_effect result)
{
    struct results own = {.has_success = result == HEALTH_SUCCESS};
    if (result == HEALTH_FAILURE)
        own.leading = own.trailing =
            (struct failure_run){1, ticket->started_ms, ticket->started_ms};
    struct results *before = ticket->older ? &ticket->older->after : &breaker->before_oldest;
    struct failure_run run =
        join_runs(join_runs(before->trailing, own.leading), ticket->after.leading);
    *before = join_results(join_results(*before, own), ticket->after);

    if (ticket->older)
        ticket->older->newer = ticket->newer;
    if (ticket->newer)
        ticket->newer->older = ticket->older;
    else
        breaker->newest = ticket->older;
    return own.has_success ? (struct failure_run){0} : run;
}

static void count_in_window(struct breaker *breaker, const struct breaker_policy *policy,
                            int64_t started_ms, enum health_effect result)
{
    int64_t number = breaker_bucket_number(policy, started_ms);
    struct breaker_bucket *bucket = &breaker->buckets[number % BREAKER_BUCKETS];
    if (bucket->number != number)
        return;
    if (result == HEALTH_SUCCESS) {
        bucket->succeeded++;
        bucket->untold.succeeded++;
    } else if (result == HEALTH_FAILURE) {
        bucket->failed++;
        bucket->untold.failed++;
    } else {
        bucket->started--;
        bucket->untold.started--;
    }
}

static void count_in_streak(struct breaker_share *share, int64_t started_ms,
                            enum health_effect result)
{
    struct streak own = {
        .success_ms = result == HEALTH_SUCCESS ? started_ms : 0,
        .run = {result == HEALTH_FAILURE, started_ms, started_ms},
    };
    share->streak = streak_join(share->streak, own);
    share->streak_untold = streak_join(share->streak_untold, own);
    share->suspect |= result == HEALTH_FAILURE;
}

bool breaker_run_is_too_long(const struct breaker_policy *policy, struct failure_run run)
{
    return run.count >= policy->failures && run.last_ms - run.first_ms >= BREAKER_RUN_SPAN_MS;
}

bool breaker_rate_is_too_high(const struct breaker *breaker, const struct breaker_policy *policy,
                              int64_t now_ms)
{
    struct breaker_bucket window = breaker_window(breaker, policy, now_ms);
    return window.failed >= policy->failures &&
           (double)window.failed >= policy->failure_rate * (double)window.started - 1e-9;
}

void breaker_settle(struct breaker *breaker, const struct breaker_policy *policy,
                    struct breaker_ticket *ticket, enum health_effect result, int64_t now_ms)
{
    if (ticket->generation != breaker->generation)
        return;
    struct failure_run run = unlink_ticket(breaker, ticket, result);
    count_in_window(breaker, policy, ticket->started_ms, result);
    count_in_streak(&breaker->share, ticket->started_ms, result);
    bool failed = result == HEALTH_FAILURE;
    bool run_is_too_long = breaker_run_is_too_long(policy, run);
    if (run_is_too_long)
        breaker->by_rate_alone = false;

    if (ticket->admission == ADMIT_TRIAL && failed) {
        breaker_open(breaker, policy, "a trial call failed", now_ms);
    } else if (ticket->trial != 0) {
        end_trial(breaker, policy, ticket, result == HEALTH_SUCCESS, now_ms);
    } else if (breaker->state == BREAKER_CLOSED && run_is_too_long) {
        breaker_open(breaker, policy, "too many attempts in a row failed", now_ms);
    } else if (breaker->state == BREAKER_CLOSED && failed &&
               breaker_rate_is_too_high(breaker, policy, now_ms)) {
        breaker->by_rate_alone = true;
        breaker_open(breaker, policy, "too large a share of attempts failed", now_ms);
    }
}
