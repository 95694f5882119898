#include "policy/latency.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static const double bucket_growth = 1.05;

static void begin_period_if_due(struct latencies *latencies, int64_t now_ms)
{
    if (now_ms - latencies->period_started_ms >= LATENCY_PERIOD_MS) {
        latencies->period_started_ms = now_ms;
        latencies->current = !latencies->current;
        memset(latencies->counts[latencies->current], 0, sizeof latencies->counts[0]);
        latencies->timeouts[latencies->current] = 0;
    }
}

void latencies_add_timeout(struct latencies *latencies, int64_t now_ms)
{
    begin_period_if_due(latencies, now_ms);
    latencies->timeouts[latencies->current]++;
}

void latencies_add(struct latencies *latencies, int64_t sample_ms, int64_t now_ms)
{
    begin_period_if_due(latencies, now_ms);
    double bucket = sample_ms > 1 ? round(log((double)sample_ms) / log(bucket_growth)) : 0;
    latencies->counts[latencies->current][(int)fmin(bucket, LATENCY_BUCKETS - 1)]++;
}

static int64_t in_bucket(const struct latencies *latencies, int bucket)
{
    return (int64_t)latencies->counts[0][bucket] + latencies->counts[1][bucket];
}

int64_t latencies_count(const struct latencies *latencies)
{
    int64_t count = 0;
    for (int bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        count += in_bucket(latencies, bucket);
    return count;
}

/* -1 when there are no samples. */
static int quantile_bucket(const struct latencies *latencies, double share)
{
    assert(share <= 1);
    int64_t left = (int64_t)ceil(share * (double)latencies_count(latencies));
    int bucket = -1;
    while (left > 0)
        left -= in_bucket(latencies, ++bucket);
    return bucket;
}

int64_t latencies_quantile(const struct latencies *latencies, double share)
{
    int bucket = quantile_bucket(latencies, share);
    return bucket < 0 ? 0 : llround(pow(bucket_growth, bucket));
}

int64_t latencies_above_quantile(const struct latencies *latencies, double share)
{
    return (int64_t)pow(bucket_growth, quantile_bucket(latencies, share) + 0.5) + 1;
}
