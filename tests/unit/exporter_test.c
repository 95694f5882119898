/* The real stages and the real exporter, with a scripted collector on virtual time. */
#include "admin/exporter.h"
#include "admin/webhook.h"
#include "base/scan.h"
#include "observe/span_queue.h"
#include "support/config_text.h"
#include "support/rig.h"
#include "support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

#define TOOL                                                                                       \
    "upstreams: {a: {url: 'http://a.test', api: http, operations: [{match: POST /x, name: x}]}}\n" \
    "routes: [{path: /, to: [a]}]\n"

enum { SPANS_A_CALL = 2, MOST_POSTS = 256 };

static struct rig *rig;
static struct admin admin;
static struct exporter *exporter;
static int log_fd;

static struct collector {
    struct play play;
    int posts;
    int64_t posted_ms[MOST_POSTS];
    char url[64];
    bool fresh_connection;
} collector;

static struct bytes first_of(struct bytes object, const char *name)
{
    return scan_first_item(scan_member(object, name));
}

static struct play choose(struct rig *unused, const struct transfer_request *request)
{
    (void)unused;
    if (strcmp(request->upstream->name, "otlp") != 0)
        return (struct play){.status = 200, .pieces = {"{}"}};
    struct bytes json;
    assert_int_equal(scan_document(request->body, &json), SCAN_OK);
    struct bytes scope = first_of(first_of(json, "resourceSpans"), "scopeSpans");
    struct scan_cursor cursor = scan_array(scan_member(scope, "spans"));
    int spans = 0;
    for (struct bytes span; scan_next_item(&cursor, &span);)
        spans++;
    assert_in_range(spans, 1, BATCH_MAX_SPANS);
    assert_in_range(json.len, 1, BATCH_MAX_BYTES);
    assert_true(collector.posts < MOST_POSTS);
    collector.posted_ms[collector.posts++] = rig->time.now_ms;
    collector.fresh_connection = request->fresh_connection;
    bytes_store(collector.url, sizeof collector.url, bytes_of(request->url));
    return collector.play;
}

static void begin(struct play play)
{
    collector = (struct collector){.play = play};
    rig = rig_new(TOOL "otlp: {url: 'http://first.test'}");
    rig->choose = choose;
    log_fd = memfd_create("log", MFD_CLOEXEC);
    dup2(log_fd, rig->log_fd);
    observer_set_level(rig->observer, LOG_WARN);
    admin = (struct admin){.config = config_retain(rig->desk.commons->config),
                           .observer = rig->observer};
    exporter = exporter_new(&admin, &rig->desk.runtime);
}

static void pass(int64_t ms)
{
    virtual_clock_advance(&rig->time, ms);
}

static void make_calls(int count, struct header header)
{
    for (int i = 0; i < count; i++) {
        struct client *client = rig_send_with(rig, "/x", "{}", header);
        pass(0);
        assert_true(client->ended && client->status == 200);
        client_free(client);
    }
}

static void call(int count)
{
    make_calls(count, (struct header){0});
}

static struct span_counts counts(void)
{
    return span_queue_counts(observer_spans(rig->observer));
}

static void reload(const char *yaml)
{
    const struct config *old = admin.config;
    admin.config = config_text_load(yaml, NULL);
    exporter_reconfigure(exporter);
    config_release(old);
}

/* said is what the log must hold: each line's state and reason. */
static void finish(const char *said)
{
    exporter_free(exporter);
    config_release(admin.config);
    rig_free(rig);
    char log[4096];
    struct buffer states = {0};
    for (struct bytes rest = {log, (size_t)pread(log_fd, log, sizeof log, 0)}; rest.len > 0;) {
        struct bytes line = bytes_split(&rest, '\n');
        buffer_printf(&states, "%.*s(%.*s)", BYTES_ARG(scan_string_raw(scan_member(line, "state"))),
                      BYTES_ARG(scan_string_raw(scan_member(line, "reason"))));
    }
    assert_string_equal(buffer_text(&states), said);
    buffer_free(&states);
    close(log_fd);
}

static void stop_and_finish(const char *said)
{
    exporter_stop(exporter);
    pass(EXPORT_FLUSH_MS);
    finish(said);
}

static const struct play ACCEPT = {.status = 200, .pieces = {"{}"}};

TEST(a_batch_goes_when_it_has_lingered_or_is_full)
{
    begin(ACCEPT);
    call(3);
    pass(BATCH_LINGER_MS - 1);
    assert_int_equal(collector.posts, 0);
    pass(1);
    assert_int_equal(counts().exported, 3 * SPANS_A_CALL);
    assert_int_equal(rig->time.clock.count, 0);

    call(BATCH_MAX_SPANS / SPANS_A_CALL + 1);
    assert_int_equal(counts().exported, 3 * SPANS_A_CALL + BATCH_MAX_SPANS);

    char label[128] = "";
    memset(label, '\x80', sizeof label - 1); /* each becomes an escape of six bytes */
    pass(BATCH_LINGER_MS);
    int posts = collector.posts;
    make_calls(BATCH_MAX_SPANS / SPANS_A_CALL,
               (struct header){BYTES("breakwater-session"), bytes_of(label)});
    assert_int_equal(collector.posts, posts + 1);
    stop_and_finish("");
}

TEST(only_what_the_protocol_calls_retryable_is_sent_again)
{
    static const int statuses[] = {429, 502, 503, 504, 0, 301, 400, 401, 404, 408, 413, 500};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        bool retried = i < 5;
        begin((struct play){.status = statuses[i], .fault = statuses[i] ? 0 : FAULT_REFUSED});
        call(1);
        pass(BATCH_LINGER_MS);
        collector.play = ACCEPT;
        pass(1000);
        assert_int_equal(collector.posts, retried ? 2 : 1);
        assert_int_equal(counts().exported, retried ? SPANS_A_CALL : 0);
        assert_int_equal(counts().dropped[LOSS_REFUSED], retried ? 0 : SPANS_A_CALL);
        stop_and_finish(retried ? "retrying()" : "dropping(refused)");
    }
}

TEST(a_partial_success_is_counted_and_not_sent_again)
{
    static const struct {
        const char *count;
        int lost;
    } cases[] = {{"\"1\"", 1}, {"3", 3}, {"\"99\"", 4}, {"-1", 0}, {"null", 0}, {"[", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin((struct play){
            .status = 200,
            .pieces = {"{\"partialSuccess\":{\"rejectedSpans\":", cases[i].count, "}}"}});
        call(2);
        pass(EXPORT_GIVE_UP_MS);
        assert_int_equal(collector.posts, 1);
        assert_int_equal(counts().dropped[LOSS_REFUSED], cases[i].lost);
        assert_int_equal(counts().exported, 2 * SPANS_A_CALL - cases[i].lost);
        stop_and_finish(cases[i].lost ? "dropping(refused)" : "");
    }
}

TEST(retry_after_is_honoured_even_past_a_batchs_life)
{
    begin((struct play){.status = 429, .retry_after = "90"});
    call(1);
    pass(BATCH_LINGER_MS);
    collector.play = ACCEPT;
    pass(70000);
    assert_int_equal(counts().dropped[LOSS_EXPIRED], SPANS_A_CALL);
    call(1);
    pass(30000);
    assert_int_equal(collector.posted_ms[1] - collector.posted_ms[0], 90000);
    assert_int_equal(counts().exported, SPANS_A_CALL);
    stop_and_finish("retrying()dropping(expired)exporting()");
}

TEST(a_long_outage_is_backed_off_from_and_said_once)
{
    begin((struct play){.fault = FAULT_REFUSED});
    for (int second = 0; second < 600; second++) {
        call(1);
        pass(1000);
    }
    assert_in_range(collector.posts, 600 / 15, 600 / 7);
    collector.play = ACCEPT;
    for (int second = 0; second < 60; second++) {
        call(1);
        pass(1000);
    }
    assert_in_range(counts().exported, 100 * SPANS_A_CALL, 120 * SPANS_A_CALL);
    assert_int_equal(counts().exported + counts().dropped[LOSS_EXPIRED], 660 * SPANS_A_CALL);
    stop_and_finish("retrying()dropping(expired)exporting()");
}

TEST(behind_a_hanging_collector_the_queue_is_bounded)
{
    enum { CALLS = 9000 };
    begin((struct play){.hangs = true});
    call(CALLS);
    assert_in_range(counts().queued_bytes, SPAN_QUEUE_MAX_BYTES - 4096, SPAN_QUEUE_MAX_BYTES);
    assert_int_equal(collector.posts, 1);
    collector.play = ACCEPT;
    pass(WEBHOOK_PATIENCE_MS + 1000);
    assert_int_equal(counts().queued_bytes, 0);
    assert_int_equal(counts().exported + counts().dropped[LOSS_QUEUE_FULL], CALLS * SPANS_A_CALL);
    stop_and_finish("dropping(queue_full)");
}

TEST(a_dead_pooled_connection_is_replaced_at_once_and_once)
{
    begin((struct play){.fault = FAULT_STALE_CONNECTION});
    call(1);
    pass(BATCH_LINGER_MS);
    assert_int_equal(collector.posts, 2);
    assert_true(collector.fresh_connection);
    collector.play = ACCEPT;
    stop_and_finish("retrying()");
}

TEST(what_waits_follows_a_reload)
{
    begin((struct play){.status = 503, .retry_after = "50"});
    call(1);
    pass(BATCH_LINGER_MS);
    collector.play = (struct play){.hangs = true};
    reload(TOOL "otlp: {url: 'http://first.test', sample: 50%}");
    assert_int_equal(collector.posts, 1);
    reload(TOOL "otlp: {url: 'http://second.test'}");
    collector.play = ACCEPT;
    reload(TOOL "otlp: {url: 'http://third.test/?a=b'}");
    pass(0);
    assert_string_equal(collector.url, "http://third.test/v1/traces?a=b");
    assert_int_equal(counts().exported, SPANS_A_CALL);

    call(1);
    reload(TOOL);
    call(1); /* the rig's calls stay on the first config, like those under way */
    pass(EXPORT_GIVE_UP_MS);
    assert_int_equal(collector.posts, 3);
    assert_int_equal(counts().dropped[LOSS_DISABLED], 2 * SPANS_A_CALL);
    stop_and_finish("retrying()dropping(disabled)");
}

/* finish checks that no timer and no transfer is left. */
TEST(the_last_flush_is_bounded)
{
    static const struct {
        struct play play;
        int64_t takes_ms;
        int exported;
    } cases[] = {
        {{.status = 200}, 0, 1200},
        {{.status = 200, .gap_ms = 600}, EXPORT_FLUSH_MS, BATCH_MAX_SPANS},
        {{.hangs = true}, EXPORT_FLUSH_MS, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin(cases[i].play);
        call(600);
        exporter_stop(exporter);
        pass(cases[i].takes_ms);
        assert_int_equal(counts().exported, cases[i].exported);
        assert_int_equal(counts().dropped[LOSS_SHUTDOWN], 1200 - cases[i].exported);
        finish(cases[i].exported < 1200 ? "dropping(shutdown)" : "");
    }
    begin((struct play){.fault = FAULT_REFUSED});
    call(1);
    exporter_stop(exporter);
    pass(0);
    finish("dropping(shutdown)");
}

RUN_TESTS(cmocka_unit_test(a_batch_goes_when_it_has_lingered_or_is_full),
          cmocka_unit_test(only_what_the_protocol_calls_retryable_is_sent_again),
          cmocka_unit_test(a_partial_success_is_counted_and_not_sent_again),
          cmocka_unit_test(retry_after_is_honoured_even_past_a_batchs_life),
          cmocka_unit_test(a_long_outage_is_backed_off_from_and_said_once),
          cmocka_unit_test(behind_a_hanging_collector_the_queue_is_bounded),
          cmocka_unit_test(a_dead_pooled_connection_is_replaced_at_once_and_once),
          cmocka_unit_test(what_waits_follows_a_reload),
          cmocka_unit_test(the_last_flush_is_bounded))
