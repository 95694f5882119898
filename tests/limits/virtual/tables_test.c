/* How much each table in memory keeps of what clients and upstreams can make up. */
#include "../../unit/support/observe_ledgers.h"
#include "calls.h"
#include "observe/alert_post.h"
#include "observe/metrics.h"
#include "observe/recent.h"
#include "observe/span_queue.h"
#include "state/accounts.h"
#include "state/catalog.h"
#include "state/holds.h"
#include "state/pins.h"
#include "state/report.h"
#include "state/sessions.h"
#include "state/throttles.h"
#include "translate/store.h"

#include <stdio.h>

enum { KIB = 1024 };

static struct bytes key_of(const int64_t *number)
{
    return (struct bytes){(const char *)number, sizeof *number};
}

/* Valid until the next call. */
static const char *name_of(const char *before, int64_t number, const char *after)
{
    static char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s%lld%s", before, (long long)number, after);
    return name;
}

static const struct config *config_of(const struct rig *rig)
{
    return rig->desk.commons->config;
}

/* Makes a call for each model, or as each tenant. */
static struct rig *call_under_names(int64_t count, bool as_tenants)
{
    struct rig *rig = rig_with(as_tenants ? "tenants: {'*': {}}" : "");
    rig->plays[0] = (struct play){.status = 200, .pieces = {ANSWER}};
    for (int64_t i = 0; i < count; i++) {
        struct header tenant = {BYTES("breakwater-tenant"), bytes_of(name_of("t", i, ""))};
        struct client *client = as_tenants
                                    ? rig_send_with(rig, CHAT, ASK, tenant)
                                    : call_now(rig, CHAT, name_of("{\"model\":\"m", i, "\"}"));
        assert_int_equal(client_wait(client)->status, 200);
        client_free(client);
    }
    return rig;
}

static int64_t offer_breakers(const struct limit *limit, int64_t count)
{
    (void)limit;
    struct rig *rig = call_under_names(count, false);
    struct upstream_report report =
        health_report(rig->desk.commons->health, config_of(rig)->upstreams, rig->time.now_ms);
    int64_t named = 0;
    for (size_t i = 0; i < report.model_count; i++)
        named += strcmp(report.models[i].model, "other") != 0;
    assert_int_equal(report.model_count, named + (count > named));
    upstream_report_free(&report);
    rig_free(rig);
    return named;
}

/* detail is set for tenants. Every call must be counted, under its name or as "other". */
static int64_t offer_labels(const struct limit *limit, int64_t count)
{
    struct rig *rig = call_under_names(count, limit->detail);
    struct tally sum;
    metrics_sum(observer_metrics(rig->observer), config_of(rig), &sum);
    int64_t named = 0;
    int64_t input = 0;
    for (const struct counter_row *row = sum.tables[TABLE_USAGE].head; row; row = row->next) {
        named += !strstr(row->first, "other") && !strstr(row->second, "other");
        input += (int64_t)counter_get(row, USAGE_INPUT);
    }
    assert_int_equal(input, 10 * count);
    tally_free(&sum);
    rig_free(rig);
    return named;
}

static int64_t offer_retired_rows(const struct limit *limit, int64_t count)
{
    (void)limit;
    struct rig *rig = rig_with("");
    struct metrics *metrics = observer_metrics(rig->observer);
    for (int64_t i = 0; i < count; i++) {
        struct step step = {.kind = STEP_ATTEMPT};
        bytes_store(step.upstream, sizeof step.upstream, bytes_of(name_of("gone", i, "")));
        metrics_count_attempt(metrics, 0, &step);
    }
    struct tally tally;
    metrics_retire(metrics, config_of(rig), &tally);
    tally_free(&tally);
    metrics_sum(metrics, config_of(rig), &tally);
    size_t kept = tally.tables[TABLE_UPSTREAMS].row_count - config_of(rig)->upstream_count;
    tally_free(&tally);
    rig_free(rig);
    return (int64_t)kept;
}

static void count_ledger(const struct ledger *ledger, void *count)
{
    (void)ledger;
    ++*(int64_t *)count;
}

static int64_t offer_recent_calls(const struct limit *limit, int64_t count)
{
    (void)limit;
    struct recent *recent = recent_new();
    for (int i = 0; i < count; i++)
        recent_add(recent, sample_ledger(i, OUTCOME_OK));
    int64_t kept = 0;
    recent_visit(recent, count_ledger, &kept);
    recent_free(recent);
    return kept;
}

static int64_t offer_holds(const struct limit *limit, int64_t count)
{
    (void)limit;
    struct holds holds = {0};
    for (int64_t i = 0; i < count; i++)
        holds_obtain(&holds, &(struct hold_key){.key_id = (uint64_t)i}, false, 0)->until_ms = i + 1;
    int64_t kept = 0;
    while (holds_find(&holds, &(struct hold_key){.key_id = (uint64_t)(count - 1 - kept)}, 0))
        kept++;
    holds_free(&holds);
    return kept;
}

/* Each lets one request through, and so does the one that the rest share. */
static int64_t offer_throttles(const struct limit *limit, int64_t count)
{
    (void)limit;
    struct throttles *throttles = throttles_new(&(struct throttle_policy){.rpm = 1});
    int64_t sent = 0;
    for (int64_t i = 0; i <= count; i++) {
        struct pass pass = {.id = (uint64_t)i};
        if (!throttles_send(throttles, &pass, 1000))
            continue;
        throttles_settle(throttles, &pass, &(struct usage){0}, 1000);
        sent++;
    }
    throttles_free(throttles);
    return sent - 1;
}

/* detail is set for the ids of first targets. Counts those of the latest that are found. */
static int64_t offer_pins(const struct limit *limit, int64_t count)
{
    struct rig *rig = rig_with("");
    const struct route *route = config_of(rig)->routes;
    struct pins *pins = pins_new(1);
    for (int64_t i = 0; i < count; i++)
        if (limit->detail)
            pins_remember_first(pins, key_of(&i), route->targets->upstream);
        else
            pins_remember(pins, key_of(&i), route->targets->upstream, 0);
    int64_t found = 0;
    for (int64_t i = count - limit->size; i < count; i++)
        found += pins_find(pins, key_of(&i), route, NULL) != NULL;
    pins_free(pins);
    rig_free(rig);
    return found;
}

/* The tenants that open the sessions in turn. 0 stands for none, and listed ones follow. */
struct openers {
    size_t first;
    size_t count;
};

static int64_t offer_sessions(const struct limit *limit, int64_t count)
{
    const struct openers *openers = limit->detail;
    struct sessions *sessions = sessions_new(&(struct budgets){.session_idle_ms = 1000}, 1);
    for (int64_t i = 0; i < count; i++) {
        size_t tenant = openers->first + (size_t)i % openers->count;
        struct visit visit = visit_begin(sessions, "", tenant, key_of(&i), 0);
        visit_end(&visit, false, 0);
    }
    struct sessions_report report = sessions_report(sessions, 0);
    assert_int_equal(report.untracked_calls, count - report.open);
    sessions_free(sessions);
    return report.open;
}

static int64_t offer_accounts(const struct limit *limit, int64_t count)
{
    (void)limit;
    struct rig *rig = rig_with("tenants: {'*': {tokens_per_day: 10}}");
    struct accounts *accounts = rig->desk.commons->accounts;
    for (int64_t i = 0; i < count; i++) {
        struct tab tab = {.accounts = accounts, .clock = &rig->time.clock};
        tab_open(&tab, config_of(rig)->any_tenant, name_of("t", i, ""), 10, 0);
        assert_int_equal(tab_take_slot(&tab), SLOT_HELD);
        if (tab_reserve(&tab, (struct draw){.tokens = 10}).budget == BUDGET_NONE)
            tab_spend(&tab, 10);
        tab_close(&tab);
    }
    int64_t kept = (int64_t)accounts_count_unlisted(accounts);
    rig_free(rig);
    return kept;
}

/* detail is set for alerts about models. */
static void raise_alerts(const struct limit *limit, int64_t count, struct alerts *alerts)
{
    struct sightings sightings = {0};
    for (int64_t i = 0; i < count; i++) {
        struct sighting sighting = {.trouble = {.kind = TROUBLE_KEY_REFUSED}};
        if (limit->detail)
            sighting.trouble = (struct trouble){.kind = TROUBLE_MODEL_RETIRED, .model = "m"};
        bytes_store(sighting.upstream, sizeof sighting.upstream, bytes_of(name_of("u", i, "")));
        sightings_add(&sightings, &sighting);
    }
    alerts_review(alerts, &sightings, 0, MINUTES(60));
    free(sightings.items);
}

static int64_t offer_alerts(const struct limit *limit, int64_t count)
{
    struct alerts alerts = {0};
    raise_alerts(limit, count, &alerts);
    int64_t kept = (int64_t)alerts.count;
    alerts_free(&alerts);
    return kept;
}

static int64_t count_in_post(const struct limit *limit, int64_t count, const char *words)
{
    struct alerts alerts = {0};
    raise_alerts(limit, count, &alerts);
    struct alert_list due = alerts_due(&alerts, MINUTES(60));
    struct buffer post = {0};
    alert_post_write(&due, MINUTES(60), MINUTES(60), &post);
    int64_t found = 0;
    for (const char *at = buffer_text(&post); (at = strstr(at, words)); at++)
        found++;
    buffer_free(&post);
    free(due.items);
    alerts_free(&alerts);
    return found;
}

static int64_t offer_alert_lines(const struct limit *limit, int64_t count)
{
    return count_in_post(limit, count, "Breakwater alert");
}

static int64_t offer_alert_members(const struct limit *limit, int64_t count)
{
    return count_in_post(limit, count, "\"alert\":");
}

/* Calls of one span each, of that many bytes. */
static struct span_queue *queue_spans(int64_t count, size_t size)
{
    struct span_queue *queue = span_queue_new();
    struct buffer span = {0};
    buffer_printf(&span, "%0*d", (int)size - 1, 0); /* a comma is added */
    for (int64_t i = 0; i < count; i++)
        span_queue_add(queue, buffer_bytes(&span), 1, 0);
    buffer_free(&span);
    return queue;
}

static int64_t offer_queued_spans(const struct limit *limit, int64_t count)
{
    (void)limit;
    struct span_queue *queue = queue_spans(count, (size_t)16 * KIB);
    int64_t kept = count - span_queue_counts(queue).dropped[LOSS_QUEUE_FULL];
    span_queue_free(queue);
    return kept;
}

/* detail is the size of a span. */
static int64_t offer_batched_spans(const struct limit *limit, int64_t count)
{
    struct span_queue *queue = queue_spans(count, *(const size_t *)limit->detail);
    struct span_batch *batch = span_queue_take(queue, SECONDS(1), &(int64_t){0});
    int64_t taken = (int64_t)batch->spans;
    span_queue_settle(queue, batch, 0, LOSS_REFUSED);
    span_queue_free(queue);
    return taken;
}

static int64_t offer_tool_lists(const struct limit *limit, int64_t count)
{
    (void)limit;
    struct catalog *catalog = catalog_new(1);
    struct buffer list = {0};
    buffer_printf(&list,
                  "{\"tools\":[{\"name\":\"a\",\"annotations\":{\"readOnlyHint\":true},"
                  "\"inputSchema\":{\"title\":\"%0*d\"}}]}",
                  128 * KIB, 0);
    for (int64_t i = 0; i < count; i++)
        catalog_learn(catalog, (uint64_t)i, buffer_bytes(&list), 0);
    /* The oldest that is known. To find more would compile their schemas, which takes room. */
    int64_t oldest = -1;
    struct listed_tool tool = {.repeat = REPEAT_NEVER};
    while (tool.repeat != REPEAT_SAFE && ++oldest < count)
        tool = catalog_find(catalog, (uint64_t)oldest, BYTES("a"), 0);
    schema_release(tool.input);
    buffer_free(&list);
    catalog_free(catalog);
    return count - oldest;
}

/* detail is set for the copies of Responses items. */
static int64_t offer_reasoning(const struct limit *limit, int64_t count)
{
    static const char value[128 * KIB];
    struct reasoning_store *store = reasoning_store_new(1);
    for (int64_t i = 0; i < count; i++)
        (limit->detail ? store_put_spare : store_put)(store, key_of(&i),
                                                      (struct bytes){value, sizeof value});
    struct buffer found = {0};
    int64_t oldest = 0;
    while (oldest < count &&
           !(limit->detail ? store_get_spare : store_get)(store, key_of(&oldest), &found))
        oldest++;
    buffer_free(&found);
    reasoning_store_free(store);
    return count - oldest;
}

#define OPENERS(first, count)                        \
    .offer = offer_sessions, &(const struct openers) \
    {                                                \
        first, count                                 \
    }

static const struct limit limits[] = {
    {"models with a breaker of their own", 100, .offer = offer_breakers},
    {"models in the metrics", 100, .offer = offer_labels},
    {"unlisted tenants in the metrics", 100, .offer = offer_labels, "tenants"},
    {"rows of metrics under removed names", 1000, .offer = offer_retired_rows,
     .all_or_nothing = true},
    {"recent calls of one outcome", 1000, .offer = offer_recent_calls},
    {"holds", 1024, .offer = offer_holds},
    {"throttles", 1024, .offer = offer_throttles},
    {"ids from fallbacks", 262144, .offer = offer_pins},
    {"ids from first targets", 65536, .offer = offer_pins, "first"},
    {"sessions", 100000, OPENERS(0, 1)},
    {"sessions of one tenant", 75000, OPENERS(1, 1)},
    {"sessions of unlisted tenants", 87500, OPENERS(MAX_TENANTS + 1, 1000)},
    {"unlisted tenants with limits of their own", 20000, .offer = offer_accounts},
    {"alerts", 4096, .offer = offer_alerts},
    {"alerts about models", 3072, .offer = offer_alerts, "models"},
    {"alerts in a post's text", 15, .offer = offer_alert_lines},
    {"alerts in a post's list", 500, .offer = offer_alert_members},
    {"spans in a batch", 512, .offer = offer_batched_spans, &(const size_t){100}},
    /* An entry's own overhead takes the room of the last. */
    {"a batch of spans, in spans of 4 KiB", 128, .offer = offer_batched_spans,
     &(const size_t){4096}, .slack = 1},
    {"the queue of spans, in spans of 16 KiB", 512, .offer = offer_queued_spans, .slack = 1},
    {"MCP tool lists, in lists of 128 KiB", 256, .offer = offer_tool_lists, .slack = 1},
    {"reasoning and summaries, in pieces of 128 KiB", 256, .offer = offer_reasoning, .slack = 1},
    {"copies of Responses items, in pieces of 128 KiB", 128, .offer = offer_reasoning, "copies",
     .slack = 1},
};

int main(int count, char **arguments)
{
    (void)count;
    return limits_try(limits, COUNT_OF(limits), arguments);
}
