#include "base/alloc.h"
#include "state/accounts_parts.h"
#include "state/store.h"

#include <stdlib.h>

enum { SWEEP_STEP = 4 };

struct accounts *accounts_new(const struct config *config)
{
    struct accounts *accounts = alloc_zeroed(1, sizeof *accounts);
    pthread_mutex_init(&accounts->lock, NULL);
    TAILQ_INIT(&accounts->unlisted);
    TAILQ_INIT(&accounts->untold);
    accounts_reconfigure(accounts, config, 0);
    return accounts;
}

void accounts_free(struct accounts *accounts)
{
    tdestroy(accounts->by_name, free);
    config_release(accounts->config);
    pthread_mutex_destroy(&accounts->lock);
    free(accounts);
}

/* An account begins with its name. */
static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Looks at a few for each that is added, and so gets round to all. */
static void sweep(struct accounts *accounts, int64_t now_ms, int64_t wall_ms)
{
    struct account *next = TAILQ_FIRST(&accounts->unlisted);
    for (int i = 0; i < SWEEP_STEP && next; i++) {
        struct account *account = next;
        next = TAILQ_NEXT(account, link);
        TAILQ_REMOVE(&accounts->unlisted, account, link);
        if (account->tabs > 0 || !budget_is_untouched(&account->spending, now_ms, wall_ms)) {
            TAILQ_INSERT_TAIL(&accounts->unlisted, account, link);
            continue;
        }
        account_has_no_news(accounts, account);
        tdelete(account, &accounts->by_name, compare_names);
        accounts->unlisted_count--;
        free(account);
    }
}

static struct account *find(const struct accounts *accounts, const char *name)
{
    struct account **found = tfind(name, &accounts->by_name, compare_names);
    return found ? *found : NULL;
}

static void set_listed(struct accounts *accounts, struct account *account, bool listed)
{
    if (listed == account->listed)
        return;
    account->listed = listed;
    if (listed) {
        TAILQ_REMOVE(&accounts->unlisted, account, link);
        accounts->unlisted_count--;
    } else {
        TAILQ_INSERT_TAIL(&accounts->unlisted, account, link);
        accounts->unlisted_count++;
    }
}

static struct account *add(struct accounts *accounts, const char *name)
{
    struct account *account = alloc_zeroed(1, sizeof *account);
    bytes_store(account->name, sizeof account->name, bytes_of(name));
    TAILQ_INIT(&account->queue);
    account->share.writer = ++accounts->writers;
    alloc_checked(tsearch(account, &accounts->by_name, compare_names));
    TAILQ_INSERT_TAIL(&accounts->unlisted, account, link);
    accounts->unlisted_count++;
    return account;
}

/* What is owed is kept as a time. Under a higher rate, the same amount comes back sooner; under a
 * lower one, the same share is gone, or a cut could shut a tenant out for an hour. */
static void change_rate(struct allotment *allotment, int64_t from, int64_t to, int64_t now_ms)
{
    double owed_ms = allotment->whole_at_ms - (double)now_ms;
    if (to <= 0)
        *allotment = (struct allotment){0};
    else if (to > from && from > 0 && owed_ms > 0)
        allotment->whole_at_ms = (double)now_ms + owed_ms * (double)from / (double)to;
}

static bool has_free_slot(const struct account *account)
{
    return account->limits.concurrency == 0 || account->running < account->limits.concurrency;
}

static void dequeue(struct tab *tab)
{
    TAILQ_REMOVE(&tab->account->queue, tab, link);
    tab->account->waiting--;
    tab->home->hand_back(&tab->woken);
}

static void fill_free_slots(struct account *account)
{
    for (struct tab *next; (next = TAILQ_FIRST(&account->queue)) && has_free_slot(account);) {
        next->slot = SLOT_HELD;
        account->running++;
        dequeue(next);
    }
}

static void set_limits(struct account *account, const struct tenant *to, int64_t now_ms)
{
    const struct tenant *from = &account->limits;
    change_rate(&account->spending.requests, from->rpm, to->rpm, now_ms);
    change_rate(&account->spending.tokens, from->tpm, to->tpm, now_ms);
    change_rate(&account->spending.retries, from->retries_per_minute, to->retries_per_minute,
                now_ms);
    account->limits = *to;
    account->limits.name = account->limits.key = NULL;
    account->limits.routes = (struct string_list){0};
    fill_free_slots(account);
}

/* Queues and sessions know a tenant by its number, which a newcomer must not take from it. */
static void number_tenants(const struct accounts *accounts, const struct config *config)
{
    bool taken[MAX_TENANTS] = {0};
    for (size_t i = 0; i < config->tenant_count; i++) {
        const struct account *account = find(accounts, config->tenants[i].name);
        bool stays = account && account->listed;
        config->tenants[i].number = stays ? account->limits.number : MAX_TENANTS;
        if (stays)
            taken[account->limits.number] = true;
    }
    size_t next = 0;
    for (size_t i = 0; i < config->tenant_count; i++) {
        if (config->tenants[i].number < MAX_TENANTS)
            continue;
        while (taken[next])
            next++;
        config->tenants[i].number = next++;
    }
}

void accounts_reconfigure(struct accounts *accounts, const struct config *config, int64_t now_ms)
{
    pthread_mutex_lock(&accounts->lock);
    const struct config *old = accounts->config;
    accounts->config = config_retain(config);
    number_tenants(accounts, config);
    change_rate(&accounts->all_tokens, old ? old->budgets.tpm : 0, config->budgets.tpm, now_ms);
    for (size_t i = 0; old && i < old->tenant_count; i++)
        set_listed(accounts, find(accounts, old->tenants[i].name), false);
    for (size_t i = 0; i < config->tenant_count; i++) {
        struct account *account = find(accounts, config->tenants[i].name);
        account = account ? account : add(accounts, config->tenants[i].name);
        set_listed(accounts, account, true);
        set_limits(account, &config->tenants[i], now_ms);
    }
    /* Those who have left are swept too where no call ever adds an account. */
    for (size_t i = 0; old && i < old->tenant_count; i++)
        sweep(accounts, now_ms, accounts->spent_wall_ms);
    for (struct account *at = TAILQ_FIRST(&accounts->unlisted); at && config->any_tenant;
         at = TAILQ_NEXT(at, link))
        set_limits(at, config->any_tenant, now_ms);
    pthread_mutex_unlock(&accounts->lock);
    config_release(old);
}

/* Replicas' own clocks may disagree on when a day ends. */
static int64_t wall_of(const struct accounts *accounts, struct clock *clock)
{
    return accounts->wall_offset_ms != 0 ? clock_now_ms(clock) + accounts->wall_offset_ms
                                         : clock_wall_ms(clock);
}

struct account *accounts_obtain(struct accounts *accounts, const char *name, int64_t now_ms,
                                int64_t wall_ms)
{
    struct account *account = find(accounts, name);
    if (account || !accounts->config->any_tenant)
        return account;
    sweep(accounts, now_ms, wall_ms);
    if (accounts->unlisted_count >= MAX_UNLISTED_ACCOUNTS)
        return NULL;
    account = add(accounts, name);
    set_limits(account, accounts->config->any_tenant, now_ms);
    return account;
}

/* tenant may be of an earlier config. */
static struct account *account_of(struct accounts *accounts, const struct tenant *tenant,
                                  const char *name, struct clock *clock)
{
    struct account *account = find(accounts, name);
    if (account)
        return account;
    int64_t now_ms = clock_now_ms(clock);
    const struct tenant *any = accounts->config->any_tenant;
    if (any) {
        account = accounts_obtain(accounts, name, now_ms, wall_of(accounts, clock));
        return account ? account : find(accounts, any->name);
    }
    sweep(accounts, now_ms, wall_of(accounts, clock));
    account = add(accounts, name);
    set_limits(account, tenant, now_ms);
    return account;
}

void accounts_attach(struct accounts *accounts, const struct config *config, struct store *store,
                     struct clock *clock)
{
    bool needed = false;
    for (size_t i = 0; i < config->tenant_count; i++)
        needed |= config->tenants[i].tokens_per_day > 0;
    pthread_mutex_lock(&accounts->lock);
    needed &= !accounts->store;
    pthread_mutex_unlock(&accounts->lock);
    if (!needed)
        return;
    int64_t wall_ms = clock_wall_ms(clock);
    size_t count = 0;
    struct daily_tokens *rows = store_read_daily_tokens(store, wall_ms / DAY_MS, &count);
    pthread_mutex_lock(&accounts->lock);
    accounts->store = store;
    accounts->spent_wall_ms = wall_ms;
    for (size_t i = 0; rows && i < count; i++) {
        /* One that is not there now may be back later in the day. */
        const struct tenant *tenant = config_tenant(config, bytes_of(rows[i].tenant));
        const char *name = tenant && tenant != config->any_tenant ? tenant->name : rows[i].tenant;
        struct account *account = find(accounts, name);
        if (!account && accounts->unlisted_count < MAX_UNLISTED_ACCOUNTS)
            account = account_of(accounts, &(struct tenant){0}, name, clock);
        if (account)
            budget_spend_daily(&account->spending, rows[i].tokens, wall_ms);
    }
    pthread_mutex_unlock(&accounts->lock);
    free(rows);
}

struct rate_view account_rate(struct accounts *accounts, struct account *account, enum rate which)
{
    if (which == RATE_ALL_TOKENS)
        return (struct rate_view){&accounts->all_tokens, &accounts->all_tokens_untold,
                                  accounts->config->budgets.tpm};
    struct untold *untold = &account->share.rates[which];
    if (which == RATE_REQUESTS)
        return (struct rate_view){&account->spending.requests, untold, account->limits.rpm};
    if (which == RATE_TOKENS)
        return (struct rate_view){&account->spending.tokens, untold, account->limits.tpm};
    return (struct rate_view){&account->spending.retries, untold,
                              account->limits.retries_per_minute};
}

/* A negative amount gives back. */
static void take(struct tab *tab, enum rate which, int64_t amount, int64_t now_ms)
{
    struct rate_view rate = account_rate(tab->accounts, tab->account, which);
    if (rate.per_minute <= 0 || amount == 0)
        return;
    allotment_take(rate.allotment, rate.per_minute, amount, now_ms);
    untold_add(rate.untold, rate.per_minute, amount, now_ms);
    account_has_news(tab->accounts, tab->account);
}

static void take_rate_tokens(struct tab *tab, int64_t tokens, int64_t now_ms)
{
    take(tab, RATE_ALL_TOKENS, tokens, now_ms);
    if (tab->account)
        take(tab, RATE_TOKENS, tokens, now_ms);
}

static void set_paced(struct tab *tab, bool paced)
{
    if (tab->account)
        tab->account->waiting += paced - tab->paced;
    tab->paced = paced;
}

struct overrun tab_open(struct tab *tab, const struct tenant *tenant, const char *name,
                        int64_t tokens, int64_t patience_ms)
{
    struct accounts *accounts = tab->accounts;
    int64_t now_ms = clock_now_ms(tab->clock);
    pthread_mutex_lock(&accounts->lock);
    struct account *account = tenant ? account_of(accounts, tenant, name, tab->clock) : NULL;
    struct overrun pace = budget_pace(&accounts->config->budgets, accounts->all_tokens,
                                      account ? &account->limits : NULL,
                                      account ? &account->spending : NULL, tokens, now_ms);
    bool has_room = !account || account->waiting < accounts->config->waiting_room.queue;
    tab->account = account;
    tab->counted = pace.budget == BUDGET_NONE || (has_room && pace.renews_in_ms <= patience_ms);
    if (account) {
        account->tabs++;
        take(tab, RATE_REQUESTS, tab->counted, now_ms);
    }
    if (tab->counted) {
        set_paced(tab, pace.budget != BUDGET_NONE);
        take_rate_tokens(tab, tokens, now_ms);
        tab->rate_tokens = tokens;
    }
    pthread_mutex_unlock(&accounts->lock);
    return pace;
}

int tab_take_slot(struct tab *tab)
{
    struct account *account = tab->account;
    if (!account)
        return tab->slot = SLOT_HELD;
    pthread_mutex_lock(&tab->accounts->lock);
    set_paced(tab, false);
    if (has_free_slot(account)) {
        account->running++;
        tab->slot = SLOT_HELD;
    } else if (account->waiting < tab->accounts->config->waiting_room.queue) {
        account->waiting++;
        tab->home->expect(tab->home, &tab->woken);
        TAILQ_INSERT_TAIL(&account->queue, tab, link);
        tab->slot = SLOT_QUEUED;
    } else {
        tab->slot = SLOT_REFUSED;
    }
    int slot = (int)tab->slot;
    pthread_mutex_unlock(&tab->accounts->lock);
    return slot;
}

static void set_reserved(struct tab *tab, struct draw draw, int64_t now_ms)
{
    struct tenant_spending *spending = &tab->account->spending;
    spending->tokens_reserved += draw.tokens - tab->reserved.tokens;
    if (tab->account->limits.tokens_per_day > 0)
        account_has_news(tab->accounts, tab->account);
    take(tab, RATE_RETRIES, draw.retries - tab->reserved.retries, now_ms);
    tab->reserved = draw;
}

struct overrun tab_reserve(struct tab *tab, struct draw draw)
{
    if (!tab->account)
        return (struct overrun){0};
    int64_t now_ms = clock_now_ms(tab->clock);
    pthread_mutex_lock(&tab->accounts->lock);
    set_reserved(tab, (struct draw){0}, now_ms);
    struct tenant_spending spending = tab->account->spending;
    spending.tokens_reserved += reserved_by_others(&tab->account->share.reservations, now_ms);
    struct overrun overrun = budget_check_tenant(&tab->account->limits, &spending, draw, now_ms,
                                                 wall_of(tab->accounts, tab->clock));
    if (overrun.budget == BUDGET_NONE)
        set_reserved(tab, draw, now_ms);
    pthread_mutex_unlock(&tab->accounts->lock);
    return overrun;
}

void tab_spend(struct tab *tab, int64_t tokens)
{
    struct account *account = tab->account;
    int64_t now_ms = clock_now_ms(tab->clock);
    tab->reserved.retries = 0;
    pthread_mutex_lock(&tab->accounts->lock);
    int64_t wall_ms = wall_of(tab->accounts, tab->clock);
    bool daily = account && account->limits.tokens_per_day > 0 && tokens > 0;
    struct store *store = tab->accounts->store;
    if (account)
        set_reserved(tab, (struct draw){0}, now_ms);
    if (daily) {
        budget_spend_daily(&account->spending, tokens, wall_ms);
        tab->accounts->spent_wall_ms = wall_ms;
    }
    if (tokens > 0) {
        take_rate_tokens(tab, tokens - tab->rate_tokens, now_ms);
        tab->rate_tokens = 0;
    }
    pthread_mutex_unlock(&tab->accounts->lock);
    if (daily && store)
        store_add_daily_tokens(store, account->name, wall_ms / DAY_MS, tokens);
}

static void leave(struct tab *tab, int64_t now_ms)
{
    struct account *account = tab->account;
    set_paced(tab, false);
    set_reserved(tab, (struct draw){0}, now_ms);
    account->tabs--;
    if (tab->counted && tab->slot != SLOT_HELD)
        take(tab, RATE_REQUESTS, -1, now_ms);
    if (tab->slot == SLOT_QUEUED)
        dequeue(tab);
    account->running -= tab->slot == SLOT_HELD;
    tab->slot = SLOT_NONE;
    fill_free_slots(account);
}

void tab_close(struct tab *tab)
{
    int64_t now_ms = clock_now_ms(tab->clock);
    pthread_mutex_lock(&tab->accounts->lock);
    take_rate_tokens(tab, -tab->rate_tokens, now_ms);
    if (tab->account)
        leave(tab, now_ms);
    pthread_mutex_unlock(&tab->accounts->lock);
}

size_t accounts_count_unlisted(struct accounts *accounts)
{
    pthread_mutex_lock(&accounts->lock);
    size_t count = accounts->unlisted_count;
    pthread_mutex_unlock(&accounts->lock);
    return count;
}
