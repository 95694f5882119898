/* latency.h: recent response times in fixed memory, for percentiles. */
#pragma once
#include <stdint.h>

/* Each bucket is 5% wider than the last, from a millisecond to over an hour. */
enum { LATENCY_BUCKETS = 320, LATENCY_PERIOD_MS = 10 * 60 * 1000 };

/* Zero it to start. It holds the current period and the one before it that had samples. */
struct latencies {
    int64_t period_started_ms;
    uint32_t counts[2][LATENCY_BUCKETS];
    uint32_t timeouts[2]; /* attempts that gave no sample because they ran into the limit */
    int current;
};

void latencies_add(struct latencies *latencies, int64_t sample_ms, int64_t now_ms);
void latencies_add_timeout(struct latencies *latencies, int64_t now_ms);
int64_t latencies_count(const struct latencies *latencies);

/* The time within which that share of the samples fell, to within 5%; 0 when there are none. */
int64_t latencies_quantile(const struct latencies *latencies, double share);

/* The least time that is surely longer than that. */
int64_t latencies_above_quantile(const struct latencies *latencies, double share);
