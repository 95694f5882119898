/* observer.h: where calls report what happened. It feeds the log, the metrics and the list of
 * recent calls, and never blocks the thread that reports. */
#pragma once
#include "policy/breaker_change.h"

/* Starts the thread that writes log lines to log_fd. */
struct observer *observer_new(size_t workers, enum log_level level, int log_fd);

/* Writes out the log, for at most a second. */
void observer_free(struct observer *observer);

/* From any thread. */
void observer_set_level(struct observer *observer, enum log_level level);

/* One worker's way in; only that worker's thread uses it. */
struct reporter *observer_reporter(struct observer *observer, size_t worker);

/* An attempt or probe has ended and is in the ledger. Its usage and `delivered` are counted later,
 * by report_call. */
void report_attempt(struct reporter *reporter, const struct ledger *ledger,
                    const struct step *step);

/* The call has ended. Takes the ledger. */
void report_call(struct reporter *reporter, struct ledger *ledger);

/* ledger is of the call that caused it. */
void report_breaker(struct reporter *reporter, const struct ledger *ledger,
                    const struct breaker_change *change);

/* The fleet's news has changed a breaker. From any thread. */
void report_fleet_breaker(struct observer *observer, const struct breaker_change *change);

/* Sharing with the fleet has begun (problem is NULL) or stopped. From any thread. */
void report_sharing(struct observer *observer, const char *problem, int64_t wall_ms);

/* An operator took an upstream out, or put it back. From any thread. */
void report_upstream_switch(struct observer *observer, const char *upstream, bool disabled,
                            int64_t wall_ms);

/* An injected fault began or ended. members, which may be empty, is JSON without its braces. */
void report_fault(struct observer *observer, const char *upstream, const char *state,
                  struct bytes members, int64_t wall_ms);

/* A reload has ended. errors has a line for each problem, and is empty when it was applied. */
void report_reload(struct observer *observer, const char *trigger, struct bytes errors,
                   int64_t wall_ms);

/* An escalation was opened or closed. From any thread. */
struct escalation_record;
void report_escalation(struct observer *observer, const struct escalation_record *record);

/* A post to notify.url was not accepted. From any thread. */
struct failed_notice {
    const struct escalation_record *record; /* NULL for a post of alerts */
    int status;                             /* 0 with no answer */
    const char *fault;                      /* optional: static words */
    int64_t delay_ms;                       /* before the next; -1 when there will be none */
    int64_t wall_ms;
    size_t alerts;
};

void report_failed_notice(struct observer *observer, const struct failed_notice *notice);

/* A traced call has ended. Before report_call. */
struct traced_call;
void report_trace(struct reporter *reporter, const struct traced_call *call);

/* The export of spans has run into trouble, or out of it. From any thread. */
enum export_state { EXPORT_WORKING, EXPORT_RETRYING, EXPORT_DROPPING };

struct export_news {
    enum export_state state;
    const char *reason; /* optional: why spans are dropped */
    int status;         /* of the post that failed; 0 for none */
    const char *fault;  /* optional: static words */
    int64_t dropped;    /* since the start */
    int64_t wall_ms;
};

void report_export(struct observer *observer, const struct export_news *news);

/* For the admin port; any thread may read these. */
struct metrics *observer_metrics(const struct observer *observer);
struct recent *observer_recent(const struct observer *observer);
struct span_queue *observer_spans(const struct observer *observer);
int64_t observer_dropped_log_lines(const struct observer *observer);
