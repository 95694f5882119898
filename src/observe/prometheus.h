/* prometheus.h: the metrics in Prometheus's text format. */
#pragma once
#include "observe/metrics.h"
#include "observe/reload_report.h"
#include "observe/span_queue.h"
#include "policy/trouble.h"
#include "state/fleet.h"
#include "state/report.h"
#include "state/sessions.h"
#include "state/store.h"

struct scrape {
    const struct config *config;
    const struct tally *sum;
    const struct upstream_report *reports; /* one for each of config's upstreams */
    struct sightings troubles;
    int64_t now_ms; /* monotonic */
    struct store_report store;
    struct fleet_report fleet;
    struct sessions_report sessions;
    struct reload_report reloads;
    struct span_counts spans;
    size_t memory_used;
    int64_t dropped_log_lines;
};

void prometheus_write(const struct scrape *scrape, struct buffer *out);
