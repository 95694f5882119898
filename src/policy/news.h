/* news.h: what the replicas of a fleet tell each other, and its form as a line of text:
 *
 *   KIND subject/model/id/scope number...
 *
 * In a struct, times are on this replica's monotonic clock; in a line, on Redis's. 0 is no time. */
#pragma once
#include "base/buffer.h"
#include "policy/ledger.h"

enum { NEWS_COUNTS = 5, NEWS_NUMBERS = 7 + 3 * NEWS_COUNTS };

enum news_kind {
    /* Standing facts: Redis keeps the latest of each name. Hearing one twice changes nothing. */
    NEWS_BREAKER = 'B',
    NEWS_HOLD = 'H',
    /* Sums: a replica tells its own part, and hears the whole. The same goes for these. */
    NEWS_DAY = 'D',
    NEWS_SESSION = 'S',
    /* Events, each of which must be heard once, and not by the replica that told it. */
    NEWS_ATTEMPTS = 'a',
    NEWS_STREAK = 's',
    NEWS_TRIAL = 't',
    NEWS_THROTTLE = 'm',
    NEWS_RATE = 'r',
};

/* Each of these is all numbers, the times first. state/fleet_script.c knows the first three. */
struct breaker_news {
    int64_t at_ms, keep_until_ms, trial_at_ms;
    int64_t open, by_rate_alone;
};

struct hold_news {
    int64_t at_ms, keep_until_ms;
    int64_t lifted, cause, own_key; /* unless lifted, it holds until keep_until_ms */
};

struct sum_news {
    int64_t used_ms, keep_until_ms, began_ms, ended_ms;
    /* Told: which of this replica's stakes of that name it is. Heard: who used it last. */
    int64_t writer;
    int64_t outcome, reserved;
    int64_t counts[NEWS_COUNTS];
    int64_t told_before[NEWS_COUNTS], others[NEWS_COUNTS]; /* only told */
};

struct attempts_news {
    int64_t at_ms;
    int64_t started, failed, succeeded;
};

struct streak_news {
    int64_t success_ms, first_ms, last_ms;
    int64_t failures;
};

struct trial_news {
    int64_t at_ms, next_at_ms;
    int64_t successes;
};

struct spending_news {
    int64_t at_ms;
    int64_t amount; /* negative when given back */
};

struct news {
    enum news_kind kind;
    char subject[NAME_SIZE]; /* an upstream or a tenant */
    char model[MODEL_SIZE];
    uint64_t id; /* what these two mean is up to the kind */
    uint64_t scope;
    union {
        int64_t numbers[NEWS_NUMBERS];
        struct breaker_news breaker;
        struct hold_news hold;
        struct sum_news sum;
        struct attempts_news attempts;
        struct streak_news streak;
        struct trial_news trial;
        struct spending_news spending;
    };
};

static inline bool news_is_event(const struct news *news)
{
    return news->kind >= 'a';
}

/* Lines on their way out. A teller asks for room before each thing that it tells, which may be a
 * few lines, and leaves the rest for the next bulletin. */
struct bulletin {
    struct buffer text;
    int64_t now_ms;
    int64_t offset_ms; /* Redis's clock less ours */
    int64_t room;      /* in lines */
};

void bulletin_add(struct bulletin *bulletin, const struct news *news);

/* False for a line that no replica would write. */
bool news_read(struct bytes line, int64_t offset_ms, int64_t now_ms, struct news *news);

/* The offset after an exchange in which Redis read its clock. The estimate moves only as far as it
 * must to be possible, so a slow exchange does not spoil what a quick one showed. */
int64_t offset_after(int64_t offset_ms, int64_t sent_ms, int64_t redis_ms, int64_t received_ms);

/* The other replicas, and the last batch heard from each. Zero it to start. */
enum { PEERS_MAX = 1024, PEER_SILENT_MS = 3500 };

struct peers {
    struct peer {
        int64_t id;
        int64_t batch;
        int64_t told_ms;
    } all[PEERS_MAX];
    size_t count;
};

/* Whether the batch is new. One whose reply was lost is sent again, and after a reconnection the
 * log is read again. Past PEERS_MAX, the peer that has been silent longest makes room. */
bool peers_note(struct peers *peers, int64_t id, int64_t batch, int64_t told_ms);
int64_t peers_alive(const struct peers *peers, int64_t now_ms);
