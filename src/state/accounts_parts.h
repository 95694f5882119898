/* accounts_parts.h: the insides of struct accounts, for the files that keep it and share it. */
#pragma once
#include "policy/stake.h"
#include "state/accounts.h"

#include <pthread.h>
#include <search.h>

/* Replicas tell each other these numbers. */
enum rate { RATE_REQUESTS = 0, RATE_TOKENS = 1, RATE_RETRIES = 2, RATE_ALL_TOKENS = 3 };

struct account_share {
    struct untold rates[RATE_ALL_TOKENS];
    int64_t writer;
    int64_t day; /* of the next two */
    struct stake tokens;
    struct reservations reservations;
    bool retell;
    bool queued;
    TAILQ_ENTRY(account) link;
};

struct account {
    char name[NAME_SIZE];
    /* In the latest config. A tenant that is no longer there keeps what it had. */
    struct tenant limits; /* only its numbers */
    bool listed;
    struct tenant_spending spending;
    int64_t tabs;
    int64_t running;
    int64_t waiting; /* for a rate or a slot */
    TAILQ_HEAD(, tab) queue;
    TAILQ_ENTRY(account) link; /* unless it is listed */
    struct account_share share;
};

struct accounts {
    pthread_mutex_t lock;        /* for all of it, and for every open tab's slot and link */
    const struct config *config; /* the latest */
    struct store *store;         /* optional */
    struct allotment all_tokens;
    int64_t spent_wall_ms; /* when daily tokens were last counted */
    void *by_name;         /* a search tree; that of "*" is for those who find no room */
    TAILQ_HEAD(, account) unlisted;
    size_t unlisted_count;

    struct bell *bell;      /* the fleet's, if there is one */
    int64_t wall_offset_ms; /* Redis's clock less the monotonic one; 0 until it is known */
    int64_t writers;
    struct untold all_tokens_untold;
    TAILQ_HEAD(, account) untold;
};

/* All of these need the lock. account is NULL for RATE_ALL_TOKENS. */

struct rate_view {
    struct allotment *allotment;
    struct untold *untold;
    int64_t per_minute;
};

struct rate_view account_rate(struct accounts *accounts, struct account *account, enum rate which);

/* NULL for a name that the config does not allow, or for which there is no room. */
struct account *accounts_obtain(struct accounts *accounts, const char *name, int64_t now_ms,
                                int64_t wall_ms);

void account_has_news(struct accounts *accounts, struct account *account);
void account_has_no_news(struct accounts *accounts, struct account *account);
