/* breaker_parts.h: what breaker_share.c needs of breaker.c. */
#pragma once
#include "policy/breaker.h"

struct streak streak_join(struct streak a, struct streak b);
int64_t breaker_bucket_number(const struct breaker_policy *policy, int64_t at_ms);
bool breaker_run_is_too_long(const struct breaker_policy *policy, struct failure_run run);
bool breaker_rate_is_too_high(const struct breaker *breaker, const struct breaker_policy *policy,
                              int64_t now_ms);
void breaker_change_state(struct breaker *breaker, enum breaker_state state, const char *why,
                          int64_t now_ms);
void breaker_open(struct breaker *breaker, const struct breaker_policy *policy, const char *why,
                  int64_t now_ms);
