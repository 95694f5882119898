/* budget.h: what tenants, sessions and single calls may spend, and what a refusal says. */
#pragma once
#include "policy/ending.h"

enum { DAY_MS = 24 * 3600 * 1000 };

/* So much a minute, of which a minute's worth may be spent at once. Zero it to start. A per_minute
 * of 0 is no limit. */
struct allotment {
    double whole_at_ms; /* when all that was taken has come back */
};

/* How long until amount can be taken. More than a minute's worth waits until all of it is there. */
int64_t allotment_wait_ms(struct allotment allotment, int64_t per_minute, int64_t amount,
                          int64_t now_ms);

/* Takes it whether or not it is there. A negative amount gives back. */
void allotment_take(struct allotment *allotment, int64_t per_minute, int64_t amount,
                    int64_t now_ms);

enum budget {
    BUDGET_NONE,
    BUDGET_REQUEST_TOKENS,
    BUDGET_SESSION_TOKENS,
    BUDGET_SESSION_RETRIES,
    BUDGET_SESSION_TIME,
    BUDGET_TPM,
    BUDGET_TENANT_CONCURRENCY,
    BUDGET_TENANT_RPM,
    BUDGET_TENANT_TPM,
    BUDGET_TENANT_DAY,
    BUDGET_TENANT_RETRIES,
};

/* A budget that stands in the way. Zeroed, none does. */
struct overrun {
    enum budget budget;
    int64_t limit;
    int64_t renews_in_ms; /* or NO_HINT: never */
};

/* What one attempt needs, or has used. */
struct draw {
    int64_t tokens; /* 0 for a request that runs no model */
    int64_t retries;
};

struct tenant_spending {
    struct allotment requests;
    struct allotment tokens;
    struct allotment retries;
    int64_t day; /* since 1970, in UTC */
    int64_t tokens_that_day;
    int64_t tokens_reserved;
};

struct session_spending {
    int64_t began_ms;
    int64_t tokens;
    int64_t tokens_reserved;
    int64_t retries; /* reserved ones included */
};

/* All that counts against a budget, cut off at what no real answer reaches. */
int64_t budget_tokens_of(const struct usage *usage);

/* The rate that makes a new call wait longest, and for how long. tenant is optional, and then so
 * is spending. */
struct overrun budget_pace(const struct budgets *budgets, struct allotment all_tokens,
                           const struct tenant *tenant, const struct tenant_spending *spending,
                           int64_t tokens, int64_t now_ms);

/* These three: whether one more attempt may be made. */
struct overrun budget_check_call(const struct budgets *budgets, int64_t tokens_so_far,
                                 struct draw draw);
struct overrun budget_check_session(const struct budgets *budgets,
                                    const struct session_spending *spending, struct draw draw,
                                    int64_t now_ms);
struct overrun budget_check_tenant(const struct tenant *tenant,
                                   const struct tenant_spending *spending, struct draw draw,
                                   int64_t now_ms, int64_t wall_ms);

void budget_spend_daily(struct tenant_spending *spending, int64_t tokens, int64_t wall_ms);

/* Whether forgetting it would change no decision. */
bool budget_is_untouched(const struct tenant_spending *spending, int64_t now_ms, int64_t wall_ms);

/* Whether a refusal may be said in place of the ending that the attempts so far would get. */
bool overrun_may_replace(const struct ending *ending, const struct ledger *ledger);

struct ending overrun_ending(const struct overrun *overrun);

/* Static words for the ledger. */
const char *overrun_conclusion(const struct overrun *overrun);

/* For the client: names the budget, and says when it renews. */
void overrun_write(const struct overrun *overrun, const char *tenant, struct buffer *out);
