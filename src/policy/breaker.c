#include "policy/breaker.h"

#include <assert.h>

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

static int64_t bucket_number(const struct breaker_policy *policy, int64_t at_ms)
{
    return at_ms / ((policy->window_ms + BREAKER_BUCKETS - 1) / BREAKER_BUCKETS);
}

struct breaker_bucket breaker_window(const struct breaker *breaker,
                                     const struct breaker_policy *policy, int64_t now_ms)
{
    struct breaker_bucket sum = {0};
    int64_t too_old = bucket_number(policy, now_ms) - BREAKER_BUCKETS;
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

static void change_state(struct breaker *breaker, enum breaker_state state, const char *why,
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
    breaker->state = state;
    breaker->why = why;
    breaker->successes = 0;
    breaker->probe_passed = false;
}

static void open_breaker(struct breaker *breaker, const struct breaker_policy *policy,
                         const char *why, int64_t now_ms)
{
    change_state(breaker, BREAKER_OPEN, why, now_ms);
    breaker->trial_at_ms = now_ms + policy->cooldown_ms;
}

void breaker_reset(struct breaker *breaker, const char *why, int64_t now_ms)
{
    change_state(breaker, BREAKER_CLOSED, why, now_ms);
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

    int64_t number = bucket_number(policy, now_ms);
    struct breaker_bucket *bucket = &breaker->buckets[number % BREAKER_BUCKETS];
    if (bucket->number != number)
        *bucket = (struct breaker_bucket){.number = number};
    bucket->started++;
}

void breaker_enter(struct breaker *breaker, const struct breaker_policy *policy,
                   struct breaker_ticket *ticket, int64_t now_ms)
{
    enum admission admission = breaker_admission(breaker, policy, now_ms);
    assert(admission != ADMIT_NONE && now_ms >= 0);
    if (admission == ADMIT_TRIAL && breaker->state == BREAKER_OPEN)
        change_state(breaker, BREAKER_HALF_OPEN, "the cooldown has passed", now_ms);
    link_ticket(breaker, policy, ticket, admission, now_ms);
    if (admission == ADMIT_TRIAL) {
        ticket->trial = ++breaker->trials;
        /* So that a trial that hangs cannot keep the breaker from ever closing. */
        breaker->trial_at_ms = now_ms + policy->cooldown_ms;
    }
}

static void end_trial(struct breaker *breaker, const struct breaker_policy *policy,
                      struct breaker_ticket *ticket, bool passed, int64_t now_ms)
{
    if (ticket->trial == breaker->trials)
        breaker->trial_at_ms = now_ms;
    ticket->trial = 0;
    if (passed && ++breaker->successes >= policy->successes)
        change_state(breaker, BREAKER_CLOSED, "its trial calls succeeded", now_ms);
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
    int64_t number = bucket_number(policy, started_ms);
    struct breaker_bucket *bucket = &breaker->buckets[number % BREAKER_BUCKETS];
    if (bucket->number != number)
        return;
    if (result == HEALTH_SUCCESS)
        bucket->succeeded++;
    else if (result == HEALTH_FAILURE)
        bucket->failed++;
    else
        bucket->started--;
}

static bool rate_is_too_high(const struct breaker *breaker, const struct breaker_policy *policy,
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
    bool failed = result == HEALTH_FAILURE;
    bool run_is_too_long =
        run.count >= policy->failures && run.last_ms - run.first_ms >= BREAKER_RUN_SPAN_MS;
    if (run_is_too_long)
        breaker->by_rate_alone = false;

    if (ticket->admission == ADMIT_TRIAL && failed) {
        open_breaker(breaker, policy, "a trial call failed", now_ms);
    } else if (ticket->trial != 0) {
        end_trial(breaker, policy, ticket, result == HEALTH_SUCCESS, now_ms);
    } else if (breaker->state == BREAKER_CLOSED && run_is_too_long) {
        open_breaker(breaker, policy, "too many attempts in a row failed", now_ms);
    } else if (breaker->state == BREAKER_CLOSED && failed &&
               rate_is_too_high(breaker, policy, now_ms)) {
        breaker->by_rate_alone = true;
        open_breaker(breaker, policy, "too large a share of attempts failed", now_ms);
    }
}
