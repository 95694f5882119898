/* retry_budget.h: keeps retries from multiplying the load on an upstream that is in trouble. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { RETRY_BUDGET_SECONDS = 10, RETRIES_ALWAYS_ALLOWED_PER_SECOND = 10 };

/* Zero it to start. */
struct retry_budget {
    struct {
        int64_t number;
        int64_t calls;
        int64_t retries;
    } seconds[RETRY_BUDGET_SECONDS];
};

void retry_budget_count(struct retry_budget *budget, bool is_retry, int64_t now_ms);

/* Whether one more retry keeps them within share of the last ten seconds' calls, or within what
 * is always allowed. A quiet upstream can spend those ten seconds' allowance in one burst. */
bool retry_budget_allows(const struct retry_budget *budget, double share, int64_t now_ms);
