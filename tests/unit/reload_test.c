/* What carries over from one config to the next, with calls under way on both. */
#include "state/accounts.h"
#include "state/health.h"
#include "state/pins.h"
#include "support/config_text.h"
#include "support/rig.h"
#include "support/unit.h"

#include <stdio.h>

/* The settings of upstream a, and more of the file. */
#define WITH(settings, more) AT("1", settings, more)
#define AT(port, settings, more)                                              \
    "defaults: {retry: {attempts: 1}}\n"                                      \
    "routes: [{path: /one, to: [a]}, {path: /two, to: [a, b]}]\n"             \
    "upstreams:\n"                                                            \
    "  a: {url: 'http://127.0.0.1:" port "/v1', api: openai, " settings "}\n" \
    "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb}\n" more
#define PLAIN WITH("key: aaaa", "")
#define TOUCHY "key: aaaa, breaker: {failures: 1, cooldown: 1h}"
#define WITHOUT_A "upstreams: {c: {url: 'http://127.0.0.1:3', api: http}}"

#define ONE "/one/chat/completions"
#define TWO "/two/chat/completions"
#define ASK "{\"model\":\"m\",\"messages\":[]}"
#define ANSWER                                                                                 \
    "{\"choices\":[{\"message\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}],\"usage\":{" \
    "\"prompt_tokens\":90,\"completion_tokens\":10}}"

enum { A, B, MINUTE = 60000 };

static const struct play answers = {.status = 200, .pieces = {ANSWER}};
static const struct play slowly = {.status = 200, .pieces = {ANSWER}, .gap_ms = 1000};
static const struct play fails = {.status = 503};

static struct rig *start(const char *yaml, struct play play)
{
    struct rig *rig = rig_new(yaml);
    rig->plays[A] = play;
    rig->plays[B] = answers;
    return rig;
}

/* The rig releases the config that is in force when it is freed. */
static void reload(struct rig *rig, const char *yaml)
{
    const struct config *old = rig->desk.commons->config;
    commons_reconfigure(rig->desk.commons, config_text_load(yaml, NULL), rig->time.now_ms);
    config_release(old);
    virtual_clock_advance(&rig->time, 0);
}

static struct client *begin(struct rig *rig, const char *path, const char *header,
                            const char *value)
{
    struct client *client =
        rig_send_with(rig, path, ASK, (struct header){bytes_of(header), bytes_of(value)});
    virtual_clock_advance(&rig->time, 0);
    return client;
}

static struct client *begin_as(struct rig *rig, const char *tenant)
{
    return begin(rig, ONE, "breakwater-tenant", tenant);
}

static int status_of(struct client *client)
{
    int status = client_wait(client)->status;
    client_free(client);
    return status;
}

/* How many attempts one more call makes at a. */
static int attempts_at_a(struct rig *rig)
{
    int before = rig->requests[A];
    assert_int_equal(status_of(rig_send(rig, "POST", TWO, ASK)), 200);
    return rig->requests[A] - before;
}

static void set_disabled(struct rig *rig, bool disabled)
{
    struct commons *commons = rig->desk.commons;
    health_set_disabled(commons->health, &commons->config->upstreams[A], disabled,
                        rig->time.now_ms);
}

/* Without its lists. */
static struct upstream_report report_on(struct rig *rig, size_t upstream)
{
    struct commons *commons = rig->desk.commons;
    struct upstream_report report =
        health_report(commons->health, &commons->config->upstreams[upstream], rig->time.now_ms);
    free(report.models);
    free(report.holds);
    return report;
}

TEST(a_call_on_the_old_config_opens_the_breaker_for_those_on_the_new)
{
    struct rig *rig = start(WITH(TOUCHY, ""), (struct play){.status = 503, .gap_ms = 1000});
    struct client *old = begin(rig, TWO, "x", "y");
    reload(rig, WITH(TOUCHY, "drain: 1s"));
    assert_int_equal(report_on(rig, A).in_flight, 1);
    assert_int_equal(status_of(old), 200);
    assert_int_equal(attempts_at_a(rig), 0);

    virtual_clock_advance(&rig->time, MINUTE);
    reload(rig, WITH("key: aaaa, breaker: {cooldown: 30s}", ""));
    assert_int_equal(attempts_at_a(rig), 1);
    rig_free(rig);
}

TEST(a_new_url_or_a_return_starts_afresh_whatever_befalls_calls_to_the_old_one)
{
    struct rig *rig = start(WITH(TOUCHY, ""), (struct play){.status = 503, .gap_ms = 1000});
    struct client *old = begin(rig, TWO, "x", "y");
    reload(rig, AT("9", TOUCHY, ""));
    assert_int_equal(status_of(old), 200);
    assert_int_equal(attempts_at_a(rig), 1);
    assert_int_equal(attempts_at_a(rig), 0);
    reload(rig, WITHOUT_A);
    reload(rig, AT("9", TOUCHY, ""));
    assert_int_equal(attempts_at_a(rig), 1);
    rig_free(rig);
}

TEST(failures_counted_under_a_short_window_do_not_haunt_a_long_one)
{
    struct rig *rig = start(WITH("key: aaaa, breaker: {window: 1s}", ""), fails);
    virtual_clock_advance(&rig->time, 60 * MINUTE);
    for (int i = 0; i < 4; i++)
        attempts_at_a(rig);
    rig->plays[A] = answers;
    attempts_at_a(rig);
    reload(rig, WITH("key: aaaa, breaker: {window: 10m}", ""));
    virtual_clock_advance(&rig->time, 31 * MINUTE);
    rig->plays[A] = fails;
    attempts_at_a(rig);
    assert_int_equal(report_on(rig, A).state, BREAKER_CLOSED);
    rig_free(rig);
}

TEST(a_disabled_upstream_stays_out_until_it_is_enabled_with_a_clean_slate)
{
    struct rig *rig = start(WITH(TOUCHY, ""), (struct play){.status = 503, .retry_after = "50"});
    attempts_at_a(rig);
    assert_int_equal(report_on(rig, A).state, BREAKER_OPEN);
    assert_int_equal(report_on(rig, A).hold_count, 1);
    rig->plays[A] = answers;
    set_disabled(rig, false);
    assert_int_equal(report_on(rig, A).hold_count, 0);
    assert_int_equal(attempts_at_a(rig), 1);

    set_disabled(rig, true);
    reload(rig, AT("9", TOUCHY, ""));
    assert_true(report_on(rig, A).disabled);
    assert_int_equal(attempts_at_a(rig), 0);
    assert_int_equal(status_of(rig_send(rig, "POST", ONE, ASK)), 503);
    set_disabled(rig, false);
    assert_int_equal(attempts_at_a(rig), 1);
    rig_free(rig);
}

static struct play refuse_bad_key(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    bool bad = bytes_is(headers_get(request->headers, "authorization"), "Bearer bad1");
    return bad ? (struct play){.status = 401} : answers;
}

TEST(a_bench_follows_its_key_through_the_pool_and_leaves_with_it)
{
    struct rig *rig = start(WITH("key: bad1", ""), answers);
    rig->choose = refuse_bad_key;
    attempts_at_a(rig);
    const char *const orders[] = {WITH("keys: [good, bad1]", ""), WITH("keys: [bad1, good]", "")};
    for (size_t order = 0; order < COUNT_OF(orders); order++) {
        reload(rig, orders[order]);
        for (int i = 0; i < 20; i++)
            assert_int_equal(attempts_at_a(rig), 1);
    }
    assert_int_equal(rig->requests[B], 1);
    assert_int_equal(report_on(rig, A).hold_count, 1);
    reload(rig, WITH("key: mended", ""));
    assert_int_equal(report_on(rig, A).hold_count, 0);
    assert_int_equal(attempts_at_a(rig), 1);
    rig_free(rig);
}

TEST(a_pin_follows_its_key_through_the_pool)
{
    struct rig *rig = start(WITH("keys: [k111, k222, k333]", ""), answers);
    struct commons *commons = rig->desk.commons;
    pins_remember(commons->pins, BYTES("resp_1"), &commons->config->upstreams[A], 2);
    int key = -1;
    reload(rig, WITH("keys: [k333, k111, k222]", ""));
    assert_ptr_equal(pins_find(commons->pins, BYTES("resp_1"), commons->config->routes, &key),
                     &commons->config->upstreams[A]);
    assert_int_equal(key, 3);
    reload(rig, WITH("keys: [k333, k111]", ""));
    assert_non_null(pins_find(commons->pins, BYTES("resp_1"), commons->config->routes, &key));
    assert_int_equal(key, 0);
    rig_free(rig);
}

/* The configs allow 2, 1, 4 and any number of calls at once. */
static void assert_slots_are_shared(const char *const configs[4])
{
    struct rig *rig = start(configs[0], slowly);
    struct client *clients[8];
    for (size_t i = 0; i < 4; i++)
        clients[i] = begin_as(rig, "acme");
    assert_int_equal(rig->open_transfers, 2);
    reload(rig, configs[1]);
    for (size_t i = 4; i < COUNT_OF(clients); i++)
        clients[i] = begin_as(rig, "acme");
    assert_int_equal(rig->open_transfers, 2);
    virtual_clock_advance(&rig->time, 3500);
    assert_int_equal(rig->open_transfers, 1);
    reload(rig, configs[2]);
    assert_int_equal(rig->open_transfers, 4);
    reload(rig, configs[3]);
    assert_int_equal(rig->open_transfers, 6);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assert_int_equal(status_of(clients[i]), 200);
    rig_free(rig);
}

TEST(a_changed_limit_holds_for_calls_that_are_queued_already)
{
#define BULKHEAD(slots) WITH("key: aaaa, bulkhead: {concurrency: " #slots "}", "")
#define TENANT(limits) WITH("key: aaaa", "tenants: {acme: {" limits "}}")
#define ANYONE(limits) WITH("key: aaaa", "tenants: {'*': {" limits "}}")
    assert_slots_are_shared((const char *[]){BULKHEAD(2), BULKHEAD(1), BULKHEAD(4), PLAIN});
    assert_slots_are_shared((const char *[]){TENANT("concurrency: 2"), ANYONE("concurrency: 1"),
                                             TENANT("concurrency: 4"), ANYONE("")});
}

TEST(a_throttle_can_be_added_and_then_counts_across_reloads)
{
    struct rig *rig = start(PLAIN, slowly);
    struct client *old = begin(rig, ONE, "x", "y");
    reload(rig, WITH("key: aaaa, throttle: {rpm: 2}", ""));
    assert_int_equal(status_of(old), 200);
    assert_int_equal(attempts_at_a(rig) + attempts_at_a(rig) + attempts_at_a(rig), 2);
    reload(rig, WITH("key: aaaa, throttle: {rpm: 3}", ""));
    assert_int_equal(attempts_at_a(rig) + attempts_at_a(rig), 1);
    reload(rig, PLAIN);
    assert_int_equal(attempts_at_a(rig), 1);
    rig_free(rig);
}

TEST(what_a_tenant_has_spent_stays_spent_even_if_it_leaves_and_returns)
{
    struct rig *rig = start(TENANT("tokens_per_day: 100"), answers);
    assert_int_equal(status_of(begin_as(rig, "acme")), 200);
    reload(rig, PLAIN);
    reload(rig, ANYONE("tokens_per_day: 100"));
    assert_int_equal(status_of(begin_as(rig, "acme")), 429);
    reload(rig, TENANT("tokens_per_day: 200"));
    assert_int_equal(status_of(begin_as(rig, "acme")), 200);
    assert_int_equal(status_of(begin_as(rig, "acme")), 429);
    rig_free(rig);
}

TEST(a_raised_rate_has_its_new_room_at_once)
{
    struct rig *rig = start(TENANT("rpm: 2"), answers);
    for (int i = 0; i < 3; i++)
        assert_int_equal(status_of(begin_as(rig, "acme")), i < 2 ? 200 : 429);
    reload(rig, TENANT("rpm: 4"));
    int64_t then_ms = rig->time.now_ms;
    for (int i = 0; i < 3; i++)
        assert_int_equal(status_of(begin_as(rig, "acme")), i < 2 ? 200 : 429);
    assert_in_range(rig->time.now_ms - then_ms, 0, 100);
    rig_free(rig);
}

TEST(an_open_session_is_held_to_the_new_budget)
{
    struct rig *rig = start(WITH("key: aaaa", "budget: {session_tokens: 1000}"), answers);
    assert_int_equal(status_of(begin(rig, ONE, "breakwater-session", "s")), 200);
    reload(rig, WITH("key: aaaa", "budget: {session_tokens: 100}"));
    assert_int_equal(status_of(begin(rig, ONE, "breakwater-session", "s")), 429);
    assert_int_equal(status_of(begin(rig, ONE, "breakwater-session", "t")), 200);
    rig_free(rig);
}

TEST(tenants_that_come_and_go_leave_no_account_and_take_nobodys_number)
{
    struct rig *rig = start(WITH("key: aaaa", "tenants: {x: {}, y: {}, acme: {}}"), answers);
    struct commons *commons = rig->desk.commons;
    for (int i = 0; i < 300; i++) {
        char yaml[512];
        snprintf(yaml, sizeof yaml,
                 WITH("key: aaaa", "tenants: {acme: {}, t%d: {}, u%d: {}, v%d: {}}"), i, i, i);
        reload(rig, yaml);
        const struct tenant *tenants = commons->config->tenants;
        assert_int_equal(tenants[0].number, 2);
        assert_int_equal(1 << tenants[1].number | 1 << tenants[2].number | 1 << tenants[3].number,
                         1 | 2 | 8);
        assert_int_equal(accounts_count_unlisted(commons->accounts), 0);
    }
    rig_free(rig);
}

TEST(under_seeded_reloads_every_call_ends_and_every_slot_comes_back)
{
    static const char *const configs[] = {
        PLAIN,
        BULKHEAD(1),
        BULKHEAD(3),
        TENANT("concurrency: 1, rpm: 30"),
        ANYONE("concurrency: 2, tpm: 900"),
        AT("9", TOUCHY, ""),
        WITH("keys: [k111, k222], throttle: {rpm: 20}", ""),
        WITH("keys: [k222, k111], throttle: {tpm: 900, learn: false}, breaker: {scope: upstream, "
             "window: 2s}",
             ""),
    };
    const struct play plays[] = {
        answers, slowly, fails, {.hangs = true}, {.status = 429, .retry_after = "2"}};
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct random random = {seed};
        struct rig *rig = start(PLAIN, answers);
        struct client *clients[150];
        for (size_t i = 0; i < COUNT_OF(clients); i++) {
            rig->plays[A] = plays[random_next(&random) % COUNT_OF(plays)];
            clients[i] = begin(rig, i % 2 ? ONE : TWO, "breakwater-tenant", "acme");
            uint64_t roll = random_next(&random) % 16;
            if (roll < 4)
                reload(rig, configs[random_next(&random) % COUNT_OF(configs)]);
            else if (roll < 7)
                set_disabled(rig, roll == 4);
            else if (roll == 7)
                client_leave(clients[random_next(&random) % (i + 1)]);
            virtual_clock_advance(&rig->time, (int64_t)(random_next(&random) % 500));
        }
        for (size_t i = 0; i < COUNT_OF(clients); i++)
            status_of(clients[i]);
        virtual_clock_advance(&rig->time, 0);
        struct upstream_report report = report_on(rig, A);
        assert_int_equal(report.in_flight + report.queued + report.paced, 0);
        assert_int_equal(report_on(rig, B).attempts, rig->requests[B]);
        rig_free(rig);
    }
}

RUN_TESTS(
    cmocka_unit_test(a_call_on_the_old_config_opens_the_breaker_for_those_on_the_new),
    cmocka_unit_test(a_new_url_or_a_return_starts_afresh_whatever_befalls_calls_to_the_old_one),
    cmocka_unit_test(failures_counted_under_a_short_window_do_not_haunt_a_long_one),
    cmocka_unit_test(a_disabled_upstream_stays_out_until_it_is_enabled_with_a_clean_slate),
    cmocka_unit_test(a_bench_follows_its_key_through_the_pool_and_leaves_with_it),
    cmocka_unit_test(a_pin_follows_its_key_through_the_pool),
    cmocka_unit_test(a_changed_limit_holds_for_calls_that_are_queued_already),
    cmocka_unit_test(a_throttle_can_be_added_and_then_counts_across_reloads),
    cmocka_unit_test(what_a_tenant_has_spent_stays_spent_even_if_it_leaves_and_returns),
    cmocka_unit_test(a_raised_rate_has_its_new_room_at_once),
    cmocka_unit_test(an_open_session_is_held_to_the_new_budget),
    cmocka_unit_test(tenants_that_come_and_go_leave_no_account_and_take_nobodys_number),
    cmocka_unit_test(under_seeded_reloads_every_call_ends_and_every_slot_comes_back))
