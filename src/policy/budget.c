#include "policy/budget.h"

#include "base/clock.h"
#include "base/duration.h"
#include "policy/meter.h"

#include <inttypes.h>

enum {
    /* So that one absurd usage report cannot shut a tenant out for good. */
    MOST_DEBT_MS = 60 * MINUTE_MS,
    MOST_TOKENS = 1000 * 1000 * 1000,
    /* When it is calls under way that stand in the way. */
    SOON_MS = 1000,
};

static double whole_at_after(struct allotment allotment, int64_t per_minute, int64_t amount,
                             int64_t now_ms)
{
    double from = allotment.whole_at_ms > (double)now_ms ? allotment.whole_at_ms : (double)now_ms;
    return from + (double)amount * MINUTE_MS / (double)per_minute;
}

int64_t allotment_wait_ms(struct allotment allotment, int64_t per_minute, int64_t amount,
                          int64_t now_ms)
{
    if (per_minute <= 0 || amount == 0)
        return 0;
    double at = whole_at_after(allotment, per_minute, earlier(amount, per_minute), now_ms);
    /* Rounds up, but not for what is only the error of a sum of fractions. */
    return later((int64_t)(at - (double)(now_ms + MINUTE_MS) + 0.99), 0);
}

void allotment_take(struct allotment *allotment, int64_t per_minute, int64_t amount, int64_t now_ms)
{
    if (per_minute <= 0)
        return;
    double at = whole_at_after(*allotment, per_minute, amount, now_ms);
    double latest = (double)(now_ms + MOST_DEBT_MS);
    allotment->whole_at_ms = at < latest ? at : latest;
}

int64_t budget_tokens_of(const struct usage *usage)
{
    double sum = (double)usage->input + (double)usage->cached_input + (double)usage->cache_write +
                 (double)usage->output;
    return sum < 0 ? 0 : sum > MOST_TOKENS ? MOST_TOKENS : (int64_t)sum;
}

static void keep_longer(struct overrun *longest, enum budget budget, struct allotment allotment,
                        int64_t per_minute, int64_t amount, int64_t now_ms)
{
    int64_t wait_ms = allotment_wait_ms(allotment, per_minute, amount, now_ms);
    if (wait_ms > longest->renews_in_ms)
        *longest = (struct overrun){budget, per_minute, wait_ms};
}

struct overrun budget_pace(const struct budgets *budgets, struct allotment all_tokens,
                           const struct tenant *tenant, const struct tenant_spending *spending,
                           int64_t tokens, int64_t now_ms)
{
    struct overrun longest = {0};
    keep_longer(&longest, BUDGET_TPM, all_tokens, budgets->tpm, tokens, now_ms);
    if (tenant) {
        keep_longer(&longest, BUDGET_TENANT_RPM, spending->requests, tenant->rpm, 1, now_ms);
        keep_longer(&longest, BUDGET_TENANT_TPM, spending->tokens, tenant->tpm, tokens, now_ms);
    }
    return longest;
}

struct overrun budget_check_call(const struct budgets *budgets, int64_t tokens_so_far,
                                 struct draw draw)
{
    if (budgets->request_tokens > 0 && tokens_so_far + draw.tokens > budgets->request_tokens)
        return (struct overrun){BUDGET_REQUEST_TOKENS, budgets->request_tokens, NO_HINT};
    return (struct overrun){0};
}

struct overrun budget_check_session(const struct budgets *budgets,
                                    const struct session_spending *spending, struct draw draw,
                                    int64_t now_ms)
{
    int64_t most = budgets->session_tokens;
    if (budgets->session_time_ms > 0 && now_ms - spending->began_ms >= budgets->session_time_ms)
        return (struct overrun){BUDGET_SESSION_TIME, budgets->session_time_ms, NO_HINT};
    if (most > 0 && draw.tokens > 0 && spending->tokens + spending->tokens_reserved >= most)
        return (struct overrun){BUDGET_SESSION_TOKENS, most,
                                spending->tokens >= most ? NO_HINT : SOON_MS};
    if (draw.retries > 0 && budgets->session_retries != ANY_RETRIES &&
        spending->retries >= budgets->session_retries)
        return (struct overrun){BUDGET_SESSION_RETRIES, budgets->session_retries, NO_HINT};
    return (struct overrun){0};
}

/* A clock that is set back begins no new day. */
static int64_t tokens_today(const struct tenant_spending *spending, int64_t wall_ms)
{
    return spending->day >= wall_ms / DAY_MS ? spending->tokens_that_day : 0;
}

struct overrun budget_check_tenant(const struct tenant *tenant,
                                   const struct tenant_spending *spending, struct draw draw,
                                   int64_t now_ms, int64_t wall_ms)
{
    int64_t most = tenant->tokens_per_day;
    int64_t spent = tokens_today(spending, wall_ms);
    if (most > 0 && draw.tokens > 0 && spent + spending->tokens_reserved >= most)
        return (struct overrun){BUDGET_TENANT_DAY, most,
                                spent >= most ? (spending->day + 1) * DAY_MS - wall_ms : SOON_MS};
    if (draw.retries > 0 && tenant->retries_per_minute == 0)
        return (struct overrun){BUDGET_TENANT_RETRIES, 0, NO_HINT};
    struct overrun overrun = {0};
    keep_longer(&overrun, BUDGET_TENANT_RETRIES, spending->retries, tenant->retries_per_minute,
                draw.retries, now_ms);
    return overrun;
}

void budget_spend_daily(struct tenant_spending *spending, int64_t tokens, int64_t wall_ms)
{
    spending->tokens_that_day = tokens_today(spending, wall_ms) + tokens;
    spending->day = later(spending->day, wall_ms / DAY_MS);
}

bool budget_is_untouched(const struct tenant_spending *spending, int64_t now_ms, int64_t wall_ms)
{
    double now = (double)now_ms;
    return spending->requests.whole_at_ms <= now && spending->tokens.whole_at_ms <= now &&
           spending->retries.whole_at_ms <= now && tokens_today(spending, wall_ms) == 0;
}

bool overrun_may_replace(const struct ending *ending, const struct ledger *ledger)
{
    if (ledger->repeat != REPEAT_SAFE && ledger->effect == EFFECT_UNKNOWN)
        return false;
    return !ending->verbatim || !ending_is_verdict(ending);
}

static const struct {
    const char *key;
    enum error_code code;
    const char *conclusion;
} rules[] = {
#define RULE(key, code)                            \
    {                                              \
        key, code, "the limit " key " was reached" \
    }
    [BUDGET_REQUEST_TOKENS] = RULE("budget.request_tokens", ERROR_BUDGET_EXHAUSTED),
    [BUDGET_SESSION_TOKENS] = RULE("budget.session_tokens", ERROR_BUDGET_EXHAUSTED),
    [BUDGET_SESSION_RETRIES] = RULE("budget.session_retries", ERROR_BUDGET_EXHAUSTED),
    [BUDGET_SESSION_TIME] = RULE("budget.session_time", ERROR_BUDGET_EXHAUSTED),
    [BUDGET_TPM] = RULE("budget.tpm", ERROR_BUDGET_EXHAUSTED),
    [BUDGET_TENANT_CONCURRENCY] = RULE("concurrency", ERROR_OVERLOADED),
    [BUDGET_TENANT_RPM] = RULE("rpm", ERROR_RATE_LIMITED),
    [BUDGET_TENANT_TPM] = RULE("tpm", ERROR_RATE_LIMITED),
    [BUDGET_TENANT_DAY] = RULE("tokens_per_day", ERROR_BUDGET_EXHAUSTED),
    [BUDGET_TENANT_RETRIES] = RULE("retries_per_minute", ERROR_RATE_LIMITED),
};

struct ending overrun_ending(const struct overrun *overrun)
{
    int64_t wait_ms = overrun->renews_in_ms;
    return (struct ending){.code = rules[overrun->budget].code,
                           .retryable = wait_ms != NO_HINT && wait_ms <= MOST_DEBT_MS,
                           .over_budget = true,
                           .retry_after_ms = wait_ms};
}

const char *overrun_conclusion(const struct overrun *overrun)
{
    return rules[overrun->budget].conclusion;
}

static void write_renewal(const struct overrun *overrun, struct buffer *out)
{
    enum budget budget = overrun->budget;
    struct duration_text wait =
        duration_text((later(overrun->renews_in_ms, 0) + 999) / 1000 * 1000);
    bool is_total = budget == BUDGET_TENANT_DAY || budget == BUDGET_SESSION_TOKENS;
    if (budget == BUDGET_TENANT_CONCURRENCY || (is_total && overrun->renews_in_ms == SOON_MS))
        buffer_append_text(out, "Calls under way hold what is left; try again when one has ended.");
    else if (budget == BUDGET_TENANT_DAY)
        buffer_printf(out, "It renews at 00:00 UTC, in %s.", wait.text);
    else if (overrun->renews_in_ms != NO_HINT)
        buffer_printf(out, "It renews in %s.", wait.text);
    else if (budget == BUDGET_REQUEST_TOKENS)
        buffer_append_text(out, "It renews with each call, whose prompt must fit in it.");
    else if (budget == BUDGET_TENANT_RETRIES)
        buffer_append_text(out, "It does not renew.");
    else
        buffer_append_text(out, "It renews only with a new session.");
}

void overrun_write(const struct overrun *overrun, const char *tenant, struct buffer *out)
{
    enum budget budget = overrun->budget;
    if (budget >= BUDGET_TENANT_CONCURRENCY)
        buffer_printf(out, "Tenant %s has reached its limit ", tenant);
    else if (budget == BUDGET_REQUEST_TOKENS)
        buffer_append_text(out, "This call would exceed ");
    else
        buffer_printf(out, "%s reached ",
                      budget == BUDGET_TPM ? "All calls together have" : "This session has");
    if (budget == BUDGET_SESSION_TIME)
        buffer_printf(out, "%s (%s). ", rules[budget].key, duration_text(overrun->limit).text);
    else
        buffer_printf(out, "%s (%" PRId64 "). ", rules[budget].key, overrun->limit);
    write_renewal(overrun, out);
}
