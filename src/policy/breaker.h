/* breaker.h: stops calls to a failing upstream. No I/O, no clock, no lock.
 *
 * Model calls fail in milliseconds and succeed in tens of seconds, so the attempts that have
 * finished always look worse than the upstream is. Both rules therefore go by when attempts
 * started, and one still under way counts as not failed. */
#pragma once
#include "policy/news.h"

enum { BREAKER_BUCKETS = 20, BREAKER_RUN_SPAN_MS = 1000 };

/* How long a probe may take, ahead of a request that may take response_ms. */
int64_t breaker_probe_ms(int64_t connect_ms, int64_t response_ms);

enum admission {
    ADMIT_FREELY,
    ADMIT_TRIAL,       /* one call, to see whether it has recovered */
    ADMIT_LAST_RESORT, /* open, but it still answers some: for a call with no other target */
    ADMIT_NONE,
};

struct failure_run {
    int64_t count;
    int64_t first_ms; /* when its first and last attempts started */
    int64_t last_ms;
};

/* All that matters of consecutive finished attempts. With no success, both runs are the same. */
struct results {
    struct failure_run leading;
    struct failure_run trailing;
    bool has_success;
};

/* An attempt under way. The breaker links to it, so it must not move until it is settled. */
struct breaker_ticket {
    struct breaker_ticket *older;
    struct breaker_ticket *newer;
    struct results after; /* of those that started between it and the next one under way */
    uint64_t generation;
    uint64_t trial; /* not 0 while it stands for the trial */
    enum admission admission;
    int64_t started_ms;
};

struct breaker_bucket {
    int64_t number;
    int64_t started;
    int64_t failed;
    int64_t succeeded;
    struct attempts_news untold; /* of these; at_ms is when its first own attempt started */
};

/* The failures of attempts that started after the latest success did, on any replica. */
struct streak {
    int64_t success_ms;
    struct failure_run run;
};

/* What only a fleet needs. */
struct breaker_share {
    int64_t turned_ms; /* when it last opened or closed; 0 if never */
    bool turn_untold;
    bool suspect; /* there has been a failure since breaker_judge */
    bool trying;  /* this replica's trial is under way */
    struct streak streak;
    struct streak streak_untold;
    struct trial_news trial_untold;
};

/* Zero it to start closed. It must not move while it has tickets. */
struct breaker {
    enum breaker_state state;
    const char *why;     /* static words on the latest change of state */
    uint64_t generation; /* of the state; tickets from an earlier one change nothing */
    struct results before_oldest;
    struct breaker_ticket *newest;
    struct breaker_bucket buckets[BREAKER_BUCKETS];
    bool by_rate_alone;
    bool probe_passed;
    int64_t trial_at_ms; /* when the next trial may start */
    uint64_t trials;
    int64_t successes;
    int64_t left_closed_ms;
    int64_t earlier_open_ms;
    struct breaker_share share;
};

enum admission breaker_admission(const struct breaker *breaker, const struct breaker_policy *policy,
                                 int64_t now_ms);

/* Starts an attempt. breaker_admission must allow it. */
void breaker_enter(struct breaker *breaker, const struct breaker_policy *policy,
                   struct breaker_ticket *ticket, int64_t now_ms);

/* The attempt has real content. A trial counts as passed now, so that a long stream does not keep
 * others out; it can still fail later. */
void breaker_note_content(struct breaker *breaker, const struct breaker_policy *policy,
                          struct breaker_ticket *ticket, int64_t now_ms);

/* Ends the attempt. Anything but HEALTH_SUCCESS and HEALTH_FAILURE is as if it had not started. */
void breaker_settle(struct breaker *breaker, const struct breaker_policy *policy,
                    struct breaker_ticket *ticket, enum health_effect result, int64_t now_ms);

/* Closes it and forgets its failures. Attempts under way no longer count. */
void breaker_reset(struct breaker *breaker, const char *why, int64_t now_ms);

/* From here on it is used with the policy `to`. */
void breaker_change_policy(struct breaker *breaker, const struct breaker_policy *from,
                           const struct breaker_policy *to);

/* The sums over the window; number means nothing. */
struct breaker_bucket breaker_window(const struct breaker *breaker,
                                     const struct breaker_policy *policy, int64_t now_ms);

/* Time spent open or half-open since it was made. */
int64_t breaker_open_ms(const struct breaker *breaker, int64_t now_ms);

/* In a fleet, the window holds every replica's attempts. */

/* Adds what the others have yet to hear. news has the breaker's name, and its numbers are lost. */
void breaker_tell(struct breaker *breaker, const struct breaker_policy *policy, struct news *news,
                  struct bulletin *bulletin);

/* Has it say again whether it is open, for a Redis that may have forgotten. */
void breaker_retell(struct breaker *breaker);

/* Of two openings or closings, the later stands. Counts open nothing until breaker_judge. */
void breaker_hear(struct breaker *breaker, const struct breaker_policy *policy,
                  const struct news *news, int64_t now_ms);

/* Applies both rules to the whole fleet's attempts. Call it once all the news has been heard. */
void breaker_judge(struct breaker *breaker, const struct breaker_policy *policy, int64_t now_ms);
