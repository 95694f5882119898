#include "policy/retry_budget.h"

void retry_budget_count(struct retry_budget *budget, bool is_retry, int64_t now_ms)
{
    int64_t number = now_ms / 1000;
    int64_t slot = number % RETRY_BUDGET_SECONDS;
    if (budget->seconds[slot].number != number) {
        budget->seconds[slot].number = number;
        budget->seconds[slot].calls = 0;
        budget->seconds[slot].retries = 0;
    }
    if (is_retry)
        budget->seconds[slot].retries++;
    else
        budget->seconds[slot].calls++;
}

bool retry_budget_allows(const struct retry_budget *budget, double share, int64_t now_ms)
{
    int64_t number = now_ms / 1000;
    int64_t calls = 0;
    int64_t retries = 0;
    int64_t retries_this_second = 0;
    for (int i = 0; i < RETRY_BUDGET_SECONDS; i++) {
        if (budget->seconds[i].number <= number - RETRY_BUDGET_SECONDS)
            continue;
        calls += budget->seconds[i].calls;
        retries += budget->seconds[i].retries;
        if (budget->seconds[i].number == number)
            retries_this_second = budget->seconds[i].retries;
    }
    return retries_this_second < RETRIES_ALWAYS_ALLOWED_PER_SECOND ||
           retries < (int64_t)RETRIES_ALWAYS_ALLOWED_PER_SECOND * RETRY_BUDGET_SECONDS ||
           (double)retries < share * (double)calls;
}
