#include "admin/pages.h"
#include "admin/reloader.h"
#include "base/alloc.h"
#include "observe/prometheus.h"
#include "state/health_troubles.h"

#include <stdlib.h>

void page_metrics(struct admin *admin, const struct page_request *request, struct page *page)
{
    (void)request;
    const struct config *config = admin->config;
    int64_t now_ms = clock_now_ms(admin->clock);
    struct upstream_report *reports = alloc_zeroed(config->upstream_count, sizeof *reports);
    for (size_t i = 0; i < config->upstream_count; i++)
        reports[i] = health_report(admin->health, &config->upstreams[i], now_ms);
    struct tally sum;
    metrics_sum(observer_metrics(admin->observer), config, &sum);

    struct scrape scrape = {
        .config = config,
        .sum = &sum,
        .reports = reports,
        .troubles = health_troubles(admin->health, config, now_ms),
        .now_ms = now_ms,
        .store = store_report(admin->store),
        .sessions = sessions_report(admin->sessions, now_ms),
        .fleet = fleet_report(admin->fleet),
        .reloads = reloader_report(admin->reloader),
        .spans = span_queue_counts(observer_spans(admin->observer)),
        .memory_used = admin->budget->used,
        .dropped_log_lines = observer_dropped_log_lines(admin->observer),
    };
    page->content_type = "text/plain; version=0.0.4; charset=utf-8";
    prometheus_write(&scrape, &page->body);

    free(scrape.troubles.items);
    tally_free(&sum);
    for (size_t i = 0; i < config->upstream_count; i++)
        upstream_report_free(&reports[i]);
    free(reports);
}
