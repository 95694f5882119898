/* hint.h: how long an upstream asks us to wait. Each function returns milliseconds, or NO_HINT. */
#pragma once
#include "policy/classify.h"
#include "policy/error_body.h"

/* Dates are by the upstream's clock, which its Date header shows if ours is wrong. Never NO_HINT.
 */
int64_t hint_upstream_now_ms(const struct headers *headers, int64_t wall_ms);

/* A length of time, or a moment in any form. */
int64_t hint_read_wait(struct bytes value, int64_t now_ms);

/* retry-after-ms, else Retry-After. */
int64_t hint_from_retry_after(const struct headers *headers, int64_t wall_ms);

/* Google's RetryInfo, a retry_after field, or words such as "try again in 4.7s". */
int64_t hint_from_body(const struct error_body *error, struct bytes words);
