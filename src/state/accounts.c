#include "state/accounts.h"

#include "base/alloc.h"
#include "state/store.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

enum { SWEEP_STEP = 4 };

struct account {
    char name[NAME_SIZE];
    const struct tenant *tenant;
    struct tenant_spending spending;
    int64_t tabs;
    int64_t running;
    int64_t waiting; /* for a rate or a slot */
    TAILQ_HEAD(, tab) queue;
    TAILQ_ENTRY(account) link;
};

struct accounts {
    const struct config *config;
    struct store *store; /* optional */

    pthread_mutex_t lock; /* for the rest, and for every open tab's slot and link */
    struct allotment all_tokens;
    void *by_name; /* a search tree of the unlisted */
    TAILQ_HEAD(, account) unlisted;
    size_t unlisted_count;
    struct account listed[]; /* that of "*" is for those who find no room */
};

static void account_start(struct account *account, const struct tenant *tenant, const char *name)
{
    bytes_store(account->name, sizeof account->name, bytes_of(name));
    account->tenant = tenant;
    TAILQ_INIT(&account->queue);
}

struct accounts *accounts_new(const struct config *config)
{
    struct accounts *accounts =
        alloc_zeroed(1, sizeof *accounts + config->tenant_count * sizeof(struct account));
    accounts->config = config;
    pthread_mutex_init(&accounts->lock, NULL);
    TAILQ_INIT(&accounts->unlisted);
    for (size_t i = 0; i < config->tenant_count; i++)
        account_start(&accounts->listed[i], &config->tenants[i], config->tenants[i].name);
    return accounts;
}

void accounts_free(struct accounts *accounts)
{
    tdestroy(accounts->by_name, free);
    pthread_mutex_destroy(&accounts->lock);
    free(accounts);
}

/* An account begins with its name. */
static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Looks at a few for each that is added, and so gets round to all. */
static void sweep(struct accounts *accounts, struct clock *clock)
{
    int64_t now_ms = clock_now_ms(clock);
    int64_t wall_ms = clock_wall_ms(clock);
    struct account *next = TAILQ_FIRST(&accounts->unlisted);
    for (int i = 0; i < SWEEP_STEP && next; i++) {
        struct account *account = next;
        next = TAILQ_NEXT(account, link);
        TAILQ_REMOVE(&accounts->unlisted, account, link);
        if (account->tabs > 0 || !budget_is_untouched(&account->spending, now_ms, wall_ms)) {
            TAILQ_INSERT_TAIL(&accounts->unlisted, account, link);
            continue;
        }
        tdelete(account, &accounts->by_name, compare_names);
        accounts->unlisted_count--;
        free(account);
    }
}

static struct account *account_of(struct accounts *accounts, const struct tenant *tenant,
                                  const char *name, struct clock *clock)
{
    struct account *listed = &accounts->listed[tenant->number];
    if (strcmp(name, listed->name) == 0)
        return listed;
    struct account **found = tfind(name, &accounts->by_name, compare_names);
    if (found)
        return *found;
    sweep(accounts, clock);
    if (accounts->unlisted_count == MAX_UNLISTED_ACCOUNTS)
        return listed;
    struct account *account = alloc_zeroed(1, sizeof *account);
    account_start(account, tenant, name);
    alloc_checked(tsearch(account, &accounts->by_name, compare_names));
    TAILQ_INSERT_TAIL(&accounts->unlisted, account, link);
    accounts->unlisted_count++;
    return account;
}

void accounts_attach(struct accounts *accounts, struct store *store, struct clock *clock)
{
    const struct config *config = accounts->config;
    for (size_t i = 0; i < config->tenant_count; i++)
        if (config->tenants[i].tokens_per_day > 0)
            accounts->store = store;
    if (!accounts->store)
        return;
    int64_t wall_ms = clock_wall_ms(clock);
    size_t count = 0;
    struct daily_tokens *rows = store_read_daily_tokens(store, wall_ms / DAY_MS, &count);
    for (size_t i = 0; rows && i < count; i++) {
        const struct tenant *tenant = config_tenant(config, bytes_of(rows[i].tenant));
        if (!tenant || tenant->tokens_per_day == 0)
            continue;
        const char *name = tenant == config->any_tenant ? rows[i].tenant : tenant->name;
        budget_spend_daily(&account_of(accounts, tenant, name, clock)->spending, rows[i].tokens,
                           wall_ms);
    }
    free(rows);
}

static void take_rate_tokens(struct tab *tab, int64_t tokens, int64_t now_ms)
{
    struct accounts *accounts = tab->accounts;
    allotment_take(&accounts->all_tokens, accounts->config->budgets.tpm, tokens, now_ms);
    if (tab->account)
        allotment_take(&tab->account->spending.tokens, tab->account->tenant->tpm, tokens, now_ms);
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
    struct overrun pace = budget_pace(&accounts->config->budgets, accounts->all_tokens, tenant,
                                      account ? &account->spending : NULL, tokens, now_ms);
    bool has_room = !account || account->waiting < accounts->config->waiting_room.queue;
    tab->account = account;
    tab->counted = pace.budget == BUDGET_NONE || (has_room && pace.renews_in_ms <= patience_ms);
    if (account) {
        account->tabs++;
        allotment_take(&account->spending.requests, tenant->rpm, tab->counted, now_ms);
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
    if (account->tenant->concurrency == 0 || account->running < account->tenant->concurrency) {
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
    allotment_take(&spending->retries, tab->account->tenant->retries_per_minute,
                   draw.retries - tab->reserved.retries, now_ms);
    tab->reserved = draw;
}

struct overrun tab_reserve(struct tab *tab, struct draw draw)
{
    if (!tab->account)
        return (struct overrun){0};
    int64_t now_ms = clock_now_ms(tab->clock);
    int64_t wall_ms = clock_wall_ms(tab->clock);
    pthread_mutex_lock(&tab->accounts->lock);
    set_reserved(tab, (struct draw){0}, now_ms);
    struct overrun overrun =
        budget_check_tenant(tab->account->tenant, &tab->account->spending, draw, now_ms, wall_ms);
    if (overrun.budget == BUDGET_NONE)
        set_reserved(tab, draw, now_ms);
    pthread_mutex_unlock(&tab->accounts->lock);
    return overrun;
}

void tab_spend(struct tab *tab, int64_t tokens)
{
    struct account *account = tab->account;
    bool daily = account && account->tenant->tokens_per_day > 0 && tokens > 0;
    int64_t now_ms = clock_now_ms(tab->clock);
    int64_t wall_ms = clock_wall_ms(tab->clock);
    tab->reserved.retries = 0;
    pthread_mutex_lock(&tab->accounts->lock);
    if (account)
        set_reserved(tab, (struct draw){0}, now_ms);
    if (daily)
        budget_spend_daily(&account->spending, tokens, wall_ms);
    if (tokens > 0) {
        take_rate_tokens(tab, tokens - tab->rate_tokens, now_ms);
        tab->rate_tokens = 0;
    }
    pthread_mutex_unlock(&tab->accounts->lock);
    if (daily && tab->accounts->store)
        store_add_daily_tokens(tab->accounts->store, account->name, wall_ms / DAY_MS, tokens);
}

/* Returns the tab that has left the queue, if one has. */
static struct tab *leave(struct tab *tab, int64_t now_ms)
{
    struct account *account = tab->account;
    set_paced(tab, false);
    set_reserved(tab, (struct draw){0}, now_ms);
    account->tabs--;
    if (tab->counted && tab->slot != SLOT_HELD)
        allotment_take(&account->spending.requests, account->tenant->rpm, -1, now_ms);
    struct tab *next = tab->slot == SLOT_QUEUED ? tab
                       : tab->slot == SLOT_HELD ? TAILQ_FIRST(&account->queue)
                                                : NULL;
    if (next) {
        TAILQ_REMOVE(&account->queue, next, link);
        account->waiting--;
        next->slot = SLOT_HELD;
    } else if (tab->slot == SLOT_HELD) {
        account->running--;
    }
    tab->slot = SLOT_NONE;
    return next;
}

void tab_close(struct tab *tab)
{
    int64_t now_ms = clock_now_ms(tab->clock);
    pthread_mutex_lock(&tab->accounts->lock);
    take_rate_tokens(tab, -tab->rate_tokens, now_ms);
    struct tab *woken = tab->account ? leave(tab, now_ms) : NULL;
    pthread_mutex_unlock(&tab->accounts->lock);
    if (woken)
        woken->home->hand_back(&woken->woken);
}

size_t accounts_count_unlisted(struct accounts *accounts)
{
    pthread_mutex_lock(&accounts->lock);
    size_t count = accounts->unlisted_count;
    pthread_mutex_unlock(&accounts->lock);
    return count;
}
