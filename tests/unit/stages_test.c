/* Whole calls under the default policy, whose minutes only virtual time can afford. */
#include "state/bulkhead.h"
#include "state/health.h"
#include "support/rig.h"
#include "support/unit.h"

#define UPSTREAMS                                                   \
    "upstreams:\n"                                                  \
    "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: aaaa}\n" \
    "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb}\n" \
    "  c: {url: 'http://127.0.0.1:3', api: http}\n"                 \
    "  d: {url: 'http://127.0.0.1:4', api: http}\n"
#define ROUTES                       \
    "routes:\n"                      \
    "  - {path: /one, to: [a]}\n"    \
    "  - {path: /two, to: [a, b]}\n" \
    "  - {path: /tool, to: [c, d]}\n"

#define ONE "/one/chat/completions"
#define TWO "/two/chat/completions"
#define ASK "{\"model\":\"m\",\"messages\":[]}"
#define ASK_STREAM "{\"model\":\"m\",\"stream\":true,\"messages\":[]}"
#define ANSWER "{\"choices\":[{\"message\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}"
#define WORD "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n"
#define STOP "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n"

#define SECONDS(count) ((int64_t)(count)*1000)
#define MINUTES(count) (SECONDS(count) * 60)

enum { A, B, C, D };

static const struct play answers = {.status = 200, .pieces = {ANSWER}};
static const struct play hangs = {.hangs = true};
static const struct play refuses = {.fault = FAULT_REFUSED, .unsent = true};

/* Returns how long it took. */
static int64_t assert_call(struct rig *rig, const char *path, const char *body, int status,
                           const char *upstream)
{
    struct client *client = client_wait(rig_send(rig, "POST", path, body));
    assert_int_equal(client->status, status);
    if (upstream)
        assert_bytes(headers_get(&client->headers, "breakwater-upstream"), upstream);
    int64_t took_ms = client->took_ms;
    client_free(client);
    return took_ms;
}

TEST(a_hang_is_left_before_clients_give_up_only_when_there_is_a_fallback)
{
    struct rig *rig = rig_new(UPSTREAMS ROUTES);
    rig->plays[A] = hangs;
    rig->plays[B] = answers;
    assert_int_equal(assert_call(rig, TWO, ASK, 200, "b"), MINUTES(4));
    rig->plays[A] = answers;
    rig->plays[A].gap_ms = MINUTES(3);
    assert_int_equal(assert_call(rig, ONE, ASK, 200, "a"), MINUTES(9));
    rig->plays[C] = hangs;
    assert_int_equal(assert_call(rig, "/tool/pay", "{}", 424, NULL), SECONDS(60));
    assert_int_equal(rig->requests[C] + rig->requests[D], 1);
    rig_free(rig);
}

TEST(a_failed_look_up_is_tried_once_more_after_five_seconds)
{
    struct rig *rig = rig_new(UPSTREAMS ROUTES);
    rig->plays[A] = (struct play){.fault = FAULT_DNS, .unsent = true};
    rig->plays[B] = answers;
    assert_int_equal(assert_call(rig, ONE, ASK, 503, NULL), SECONDS(5));
    assert_int_equal(rig->requests[A], 2);
    assert_int_equal(assert_call(rig, TWO, ASK, 200, "b"), 0);
    rig_free(rig);
}

TEST(an_outage_costs_no_wait_once_known_and_ends_within_a_cooldown)
{
    struct rig *rig = rig_new(UPSTREAMS ROUTES);
    rig->plays[A] = refuses;
    rig->plays[B] = answers;
    for (int second = 0; second < 60; second++) {
        int64_t took_ms = assert_call(rig, TWO, ASK, 200, "b");
        assert_true(took_ms <= (second < 5 ? SECONDS(3) : 0));
        virtual_clock_advance(&rig->time, SECONDS(1));
    }
    assert_in_range(rig->requests[A], 5, 8);
    assert_int_equal(assert_call(rig, ONE, ASK, 503, NULL), 0);
    rig->plays[A] = answers;
    virtual_clock_advance(&rig->time, SECONDS(30));
    for (int i = 0; i < 5; i++)
        assert_call(rig, TWO, ASK, 200, "a");
    rig_free(rig);
}

TEST(a_client_that_leaves_blames_the_upstream_only_after_four_silent_minutes)
{
    struct rig *rig = rig_new(UPSTREAMS ROUTES);
    rig->plays[A] = hangs;
    for (int blamed = 0; blamed < 2; blamed++) {
        struct client *client = rig_send(rig, "POST", ONE, ASK);
        virtual_clock_advance(&rig->time, MINUTES(4) - 1 + blamed);
        client_leave(client);
        client_free(client);
        assert_int_equal(rig->open_transfers, 0);
        assert_int_equal(rig_failures(rig, A), blamed);
    }
    rig_free(rig);
}

TEST(a_slow_stream_never_leaves_the_client_in_silence)
{
    struct rig *rig = rig_new(UPSTREAMS ROUTES);
    rig->plays[A] =
        (struct play){.gap_ms = SECONDS(85), .status = 200, .pieces = {WORD, WORD, STOP}};
    struct client *client = client_wait(rig_send(rig, "POST", ONE, ASK_STREAM));
    assert_true(bytes_ends_with(buffer_bytes(&client->body), STOP));
    assert_in_range(client->longest_silence_ms, SECONDS(10), SECONDS(20));
    client_free(client);
    rig_free(rig);
}

enum { CALLS = 20000, CALLS_AT_ONCE = 16, DEADLINE_MS = 300000 };

static struct random chaos;
static int effects[CALLS];

/* A tool's body is its call's number. */
static struct play choose_any(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    static const struct play faults[] = {
        {.fault = FAULT_REFUSED, .unsent = true},
        {.fault = FAULT_STALE_CONNECTION},
        {.fault = FAULT_RESET},
        {.hangs = true},
        {.status = 200},
        {.status = 200, .pieces = {WORD}},
        {.status = 200, .pieces = {WORD, "data: {\"cho"}, .fault = FAULT_SHORT_BODY},
        {.status = 200, .pieces = {WORD, "data: {\"error\":{\"code\":503}}\n\n"}},
        {.status = 200, .pieces = {WORD}, .hangs = true},
        {.status = 400},
        {.status = 401},
        {.status = 429, .retry_after = "2"},
        {.status = 500, .pieces = {"oops"}},
        {.status = 503},
    };
    struct play play = faults[random_next(&chaos) % COUNT_OF(faults)];
    if (random_next(&chaos) % 4 != 0)
        play = bytes_is(request->body, ASK_STREAM)
                   ? (struct play){.status = 200, .pieces = {WORD, WORD, STOP}}
                   : answers;
    play.gap_ms = random_between(&chaos, 0, INT64_C(1) << random_between(&chaos, 1, 14));
    int64_t number = 0;
    if (bytes_to_int(request->body, &number)) {
        assert_int_equal(effects[number], 0);
        effects[number] += !play.unsent && play.status != 401 && play.status != 429;
    }
    return play;
}

/* Returns whether the client got a model's whole answer. */
static bool check_ending(struct client *client)
{
    struct bytes body = buffer_bytes(&client->body);
    assert_true(client->took_ms <= DEADLINE_MS);
    bool is_model = bytes_is(client->exchange.request.path, TWO);
    bool whole = bytes_is(body, ANSWER) || bytes_ends_with(body, STOP);
    if (is_model && client->status == 200 && !client->broken && !whole)
        assert_non_null(bytes_find(body, BYTES("data: {\"error\":")));
    client_free(client);
    return is_model && whole;
}

#define CHAOS_ROUTES                               \
    "routes:\n"                                    \
    "  - {path: /two, to: [a, b], deadline: 5m}\n" \
    "  - {path: /tool, to: [c, d], deadline: 5m}\n"

/* Returns how many whole answers came from models. */
static int run_chaos(struct rig *rig)
{
    memset(effects, 0, sizeof effects);
    struct client *clients[CALLS_AT_ONCE] = {0};
    int whole = 0;
    chaos.state = 8;
    rig->choose = choose_any;
    for (int number = 0; number < CALLS + CALLS_AT_ONCE; number++) {
        struct client **slot = &clients[number % CALLS_AT_ONCE];
        if (*slot && random_next(&chaos) % 3 == 0)
            client_leave(*slot);
        whole += *slot && check_ending(client_wait(*slot));
        if (number >= CALLS)
            continue;
        struct buffer body = {0};
        buffer_append_int(&body, number);
        *slot = number % 3 == 0 ? rig_send(rig, "POST", "/tool/pay", buffer_text(&body))
                                : rig_send(rig, "POST", TWO, number % 3 == 1 ? ASK : ASK_STREAM);
        buffer_free(&body);
        virtual_clock_advance(&rig->time, random_between(&chaos, 0, 500));
    }
    for (size_t upstream = A; upstream <= D; upstream++)
        assert_true(rig_failures(rig, upstream) > 0);
    return whole;
}

TEST(under_seeded_faults_no_half_passes_no_effect_repeats_and_nothing_leaks)
{
    struct rig *rig = rig_new(UPSTREAMS CHAOS_ROUTES);
    assert_in_range(run_chaos(rig), CALLS / 2, CALLS * 2 / 3 - 100);
    rig_free(rig);
}

TEST(under_seeded_faults_every_slot_and_turn_comes_back)
{
    struct rig *rig =
        rig_new(UPSTREAMS CHAOS_ROUTES "defaults:\n"
                                       "  bulkhead: {concurrency: 1, queue: 3, wait: 20s}\n"
                                       "  throttle: {rpm: 6}\n");
    assert_in_range(run_chaos(rig), CALLS / 20, CALLS / 2);
    struct commons *commons = rig->desk.commons;
    for (size_t upstream = A; upstream <= D; upstream++)
        assert_false(
            bulkhead_load(health_bulkhead(commons->health, &commons->config->upstreams[upstream]))
                .full);
    rig_free(rig);
}

static struct play answer_as_hinted(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    assert_int_equal(request->streamed, bytes_is(request->body, ASK_STREAM));
    return request->streamed ? (struct play){.status = 200, .pieces = {WORD, STOP}} : answers;
}

TEST(only_a_stream_asks_the_transport_for_small_buffers)
{
    struct rig *rig = rig_new(UPSTREAMS ROUTES);
    rig->choose = answer_as_hinted;
    assert_call(rig, ONE, ASK, 200, "a");
    assert_call(rig, ONE, ASK_STREAM, 200, "a");
    rig_free(rig);
}

RUN_TESTS(cmocka_unit_test(only_a_stream_asks_the_transport_for_small_buffers),
          cmocka_unit_test(a_hang_is_left_before_clients_give_up_only_when_there_is_a_fallback),
          cmocka_unit_test(a_failed_look_up_is_tried_once_more_after_five_seconds),
          cmocka_unit_test(an_outage_costs_no_wait_once_known_and_ends_within_a_cooldown),
          cmocka_unit_test(a_client_that_leaves_blames_the_upstream_only_after_four_silent_minutes),
          cmocka_unit_test(a_slow_stream_never_leaves_the_client_in_silence),
          cmocka_unit_test(under_seeded_faults_every_slot_and_turn_comes_back),
          cmocka_unit_test(under_seeded_faults_no_half_passes_no_effect_repeats_and_nothing_leaks))
