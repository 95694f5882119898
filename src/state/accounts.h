/* accounts.h: what each tenant has under way and has spent, and the tokens of all calls together.
 * Any thread may ask. */
#pragma once
#include "base/clock.h"
#include "net/offload.h"
#include "policy/budget.h"

#include <sys/queue.h>

/* Of tenants under "*". Further ones share one account, so none that is live is ever forgotten. */
enum { MAX_UNLISTED_ACCOUNTS = 20000 };

struct accounts *accounts_new(const struct config *config);
void accounts_free(struct accounts *accounts);

/* Accounts go by name, and calls of any config are held to the latest limits. Gives config's
 * tenants their numbers. */
void accounts_reconfigure(struct accounts *accounts, const struct config *config, int64_t now_ms);

/* For the first config that has a daily limit, before it is in force: takes today's tokens from the
 * store, and from now on tells it of more. Waits for the disk, so it is not for a loop. */
struct store;
void accounts_attach(struct accounts *accounts, const struct config *config, struct store *store,
                     struct clock *clock);

/* One call's dealings. Set the first four and zero the rest. */
struct tab {
    struct accounts *accounts;
    struct clock *clock;
    struct offload *home;
    struct job woken; /* its done runs once after each SLOT_QUEUED, even if the tab is closed */

    struct account *account; /* NULL without a tenant */
    enum { SLOT_NONE, SLOT_QUEUED, SLOT_HELD, SLOT_REFUSED } slot;
    bool counted;         /* against rpm */
    bool paced;           /* it waits for a rate, and so takes a place in the queue */
    int64_t rate_tokens;  /* taken from the rates ahead of use */
    struct draw reserved; /* for the next attempt */
    TAILQ_ENTRY(tab) link;
};

/* tenant is optional. A result that names a rate says how long the call has to wait for it; with
 * counted set, its place is then kept, and otherwise it is refused. Always close the tab. */
struct overrun tab_open(struct tab *tab, const struct tenant *tenant, const char *name,
                        int64_t tokens, int64_t patience_ms);

/* Returns SLOT_HELD, SLOT_QUEUED or SLOT_REFUSED. */
int tab_take_slot(struct tab *tab);

/* In place of whatever it had reserved. */
struct overrun tab_reserve(struct tab *tab, struct draw draw);

/* The attempt was made. */
void tab_spend(struct tab *tab, int64_t tokens);

/* Gives back its slot or its place in the queue, and all that it has not used. */
void tab_close(struct tab *tab);

size_t accounts_count_unlisted(struct accounts *accounts);
