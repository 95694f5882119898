/* Tenants' rates and daily tokens, and the tokens of all calls, as a fleet shares them. */
#include "state/accounts_parts.h"
#include "state/sharing.h"

/* After its end, for clocks that are a little out. */
enum { DAY_KEPT_MS = 3600 * 1000 };

void accounts_join(struct accounts *accounts, struct bell *bell)
{
    accounts->bell = bell;
}

static void queue(struct accounts *accounts, struct account *account)
{
    if (!account->share.queued)
        TAILQ_INSERT_TAIL(&accounts->untold, account, share.link);
    account->share.queued = true;
}

void account_has_news(struct accounts *accounts, struct account *account)
{
    if (!accounts->bell)
        return;
    if (account)
        queue(accounts, account);
    bell_ring(accounts->bell);
}

void account_has_no_news(struct accounts *accounts, struct account *account)
{
    if (account->share.queued)
        TAILQ_REMOVE(&accounts->untold, account, share.link);
    account->share.queued = false;
}

struct day_change {
    int64_t from;
    int64_t to;
};

static void move_day(const void *node, VISIT visit, void *context)
{
    struct account *account = *(struct account *const *)node;
    const struct day_change *change = context;
    if ((visit == postorder || visit == leaf) && account->spending.day == change->from)
        account->spending.day = change->to;
}

void accounts_set_time(struct accounts *accounts, int64_t offset_ms, const struct hearing *hearing)
{
    pthread_mutex_lock(&accounts->lock);
    /* What was spent before Redis was first reached was spent today, whatever day we took it for.
     */
    if (accounts->wall_offset_ms == 0) {
        accounts->spent_wall_ms = hearing->now_ms + offset_ms;
        twalk_r(accounts->by_name, move_day,
                &(struct day_change){hearing->wall_ms / DAY_MS, accounts->spent_wall_ms / DAY_MS});
    }
    accounts->wall_offset_ms = offset_ms;
    pthread_mutex_unlock(&accounts->lock);
}

static void turn_day(struct account *account, int64_t wall_ms)
{
    budget_spend_daily(&account->spending, 0, wall_ms);
    if (account->share.day == account->spending.day)
        return;
    account->share.day = account->spending.day;
    account->share.tokens = (struct stake){0};
    account->share.reservations = (struct reservations){0};
}

static void tell_day(const struct accounts *accounts, struct account *account,
                     struct bulletin *bulletin)
{
    struct account_share *share = &account->share;
    const struct tenant_spending *spending = &account->spending;
    turn_day(account, bulletin->now_ms + accounts->wall_offset_ms);
    bool has_changed = stake_untold(&share->tokens, spending->tokens_that_day) > 0 ||
                       share->reservations.told != spending->tokens_reserved;
    if (!has_changed && !(share->retell && spending->tokens_that_day > 0))
        return;
    struct news news = {.kind = NEWS_DAY, .id = (uint64_t)share->day};
    memcpy(news.subject, account->name, sizeof news.subject);
    news.sum = (struct sum_news){
        .used_ms = bulletin->now_ms,
        .keep_until_ms = (share->day + 1) * DAY_MS + DAY_KEPT_MS - accounts->wall_offset_ms,
        .writer = share->writer,
        .reserved = spending->tokens_reserved,
    };
    share->reservations.told = spending->tokens_reserved;
    stake_tell(&share->tokens, spending->tokens_that_day, &news.sum, 0);
    bulletin_add(bulletin, &news);
}

static void tell_rate(struct accounts *accounts, struct account *account, enum rate which,
                      struct bulletin *bulletin)
{
    struct rate_view rate = account_rate(accounts, account, which);
    struct news news = {.kind = NEWS_RATE, .id = which};
    news.spending = untold_take(rate.untold, rate.per_minute, bulletin->now_ms);
    if (news.spending.amount == 0)
        return;
    if (account)
        memcpy(news.subject, account->name, sizeof news.subject);
    bulletin_add(bulletin, &news);
}

void accounts_tell(struct accounts *accounts, struct bulletin *bulletin)
{
    pthread_mutex_lock(&accounts->lock);
    tell_rate(accounts, NULL, RATE_ALL_TOKENS, bulletin);
    for (struct account *next; bulletin->room > 0 && (next = TAILQ_FIRST(&accounts->untold));) {
        account_has_no_news(accounts, next);
        for (enum rate which = 0; which < RATE_ALL_TOKENS; which++)
            tell_rate(accounts, next, which, bulletin);
        if (next->limits.tokens_per_day > 0)
            tell_day(accounts, next, bulletin);
        next->share.retell = false;
    }
    pthread_mutex_unlock(&accounts->lock);
}

static void retell(const void *node, VISIT visit, void *accounts)
{
    struct account *account = *(struct account *const *)node;
    if ((visit == postorder || visit == leaf) && account->spending.tokens_that_day > 0) {
        account->share.retell = true;
        queue(accounts, account);
    }
}

void accounts_retell(struct accounts *accounts)
{
    pthread_mutex_lock(&accounts->lock);
    twalk_r(accounts->by_name, retell, accounts);
    pthread_mutex_unlock(&accounts->lock);
}

static void hear_of_day(struct account *account, const struct news *news, int64_t wall_ms)
{
    turn_day(account, wall_ms);
    if (news->id != (uint64_t)account->share.day)
        return;
    account->spending.tokens_that_day += stake_hear(&account->share.tokens, news->sum.counts[0]);
    reservations_hear(&account->share.reservations, &news->sum);
}

void accounts_hear(struct accounts *accounts, const struct news *news, int64_t now_ms)
{
    pthread_mutex_lock(&accounts->lock);
    int64_t wall_ms = now_ms + accounts->wall_offset_ms;
    bool is_of_all = news->kind == NEWS_RATE && news->id == RATE_ALL_TOKENS;
    struct account *account =
        is_of_all ? NULL : accounts_obtain(accounts, news->subject, now_ms, wall_ms);
    if (account && news->kind == NEWS_DAY) {
        hear_of_day(account, news, wall_ms);
    } else if (is_of_all || (account && news->id < RATE_ALL_TOKENS)) {
        struct rate_view rate = account_rate(accounts, account, (enum rate)news->id);
        allotment_hear(rate.allotment, rate.per_minute, &news->spending, now_ms);
    }
    pthread_mutex_unlock(&accounts->lock);
}
