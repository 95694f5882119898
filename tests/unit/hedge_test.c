/* Hedges through the real stages, on virtual time. */
#include "support/rig.h"
#include "support/unit.h"

#define CONFIG_WITH(hedge, a, b)                                                          \
    "upstreams:\n"                                                                        \
    "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: aaaa, " a "}\n"                \
    "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb, " b "}\n"                \
    "  c: {url: 'http://127.0.0.1:3/v1', api: openai, key: cccc}\n"                       \
    "  d: {url: 'http://127.0.0.1:4', api: http}\n"                                       \
    "routes:\n"                                                                           \
    "  - {path: /one, to: [a], hedge: " hedge "}\n"                                       \
    "  - {path: /two, to: [a, b], hedge: " hedge ", deadline: 1m}\n"                      \
    "  - {path: /three, to: [a, b, c], hedge: " hedge ", deadline: 1m}\n"                 \
    "  - {path: /last, to: [a, b, {upstream: c, last_resort: true}], hedge: " hedge "}\n" \
    "  - {path: /tool, to: [d], hedge: " hedge "}\n"                                      \
    "  - {path: /plain, to: [a, b]}\n"                                                    \
    "  - {path: /b, to: [b]}\n"
#define CONFIG CONFIG_WITH("1s", "", "")

#define ONE "/one/chat/completions"
#define TWO "/two/chat/completions"
#define THREE "/three/chat/completions"
#define ASK "{\"model\":\"m\",\"messages\":[]}"
#define ASK_STREAM "{\"model\":\"m\",\"stream\":true,\"messages\":[]}"
#define ANSWER "{\"choices\":[{\"message\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}"
#define ROLE "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\"}}]}\n\n"
#define WORD(text) "data: {\"choices\":[{\"delta\":{\"content\":\"" text "\"}}]}\n\n"
#define STOP "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n"
#define STREAM(text) ROLE WORD(text) WORD(text) STOP

enum { A, B, C, D };

static const struct play hangs = {.hangs = true};

/* ms is a multiple of 3. */
static struct play answers_in(int64_t ms)
{
    return (struct play){.gap_ms = ms / 3, .status = 200, .pieces = {ANSWER}};
}

static struct play fails_in(int64_t ms, int status)
{
    return (struct play){.gap_ms = ms / 2, .status = status};
}

/* Its first content comes after three gaps. */
#define STREAMS(gap, text) \
    ((struct play){.gap_ms = (gap), .status = 200, .pieces = {ROLE, WORD(text), WORD(text), STOP}})

static struct rig *rig_with(const char *yaml, struct play a, struct play b)
{
    struct rig *rig = rig_new(yaml);
    rig->plays[A] = a;
    rig->plays[B] = b;
    rig->plays[C] = answers_in(300);
    return rig;
}

/* Returns how long it took. */
static int64_t assert_served(struct client *client, const char *upstream, const char *body)
{
    assert_int_equal(client_wait(client)->status, 200);
    assert_bytes(headers_get(&client->headers, "breakwater-upstream"), upstream);
    assert_bytes(buffer_bytes(&client->body), body);
    int64_t took_ms = client->took_ms;
    client_free(client);
    return took_ms;
}

static int64_t time_to_answer(struct rig *rig, const char *path, const char *upstream)
{
    return assert_served(rig_send(rig, "POST", path, ASK), upstream, ANSWER);
}

TEST(the_first_answer_wins_and_the_loser_is_no_failure)
{
    struct rig *rig = rig_with(CONFIG, answers_in(999), answers_in(300));
    assert_int_equal(time_to_answer(rig, TWO, "a"), 999);
    assert_int_equal(rig->requests[B], 0);
    rig->plays[A] = answers_in(1200);
    assert_int_equal(time_to_answer(rig, TWO, "a"), 1200);
    assert_int_equal(rig->requests[B], 1);
    rig->plays[A] = hangs;
    for (int i = 0; i < 20; i++)
        assert_int_equal(time_to_answer(rig, TWO, "b"), 1300);
    assert_int_equal(rig->requests[A], 22);
    assert_int_equal(rig_failures(rig, A) + rig_failures(rig, B), 0);
    rig_free(rig);
}

TEST(a_stream_wins_by_its_first_content_whether_or_not_it_is_buffered)
{
    const char *const configs[] = {CONFIG, CONFIG "defaults: {stream: {buffer: true}}\n"};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        struct rig *rig = rig_with(configs[i], STREAMS(300, "a"), STREAMS(10, "b"));
        assert_served(rig_send(rig, "POST", TWO, ASK_STREAM), "a", STREAM("a"));
        assert_int_equal(rig->requests[B], 0);
        rig->plays[A] = STREAMS(400, "a");
        assert_served(rig_send(rig, "POST", TWO, ASK_STREAM), "b", STREAM("b"));
        /* The hedge would have ended first. */
        rig->plays[B] = STREAMS(100, "b");
        struct client *client = rig_send(rig, "POST", TWO, ASK_STREAM);
        virtual_clock_advance(&rig->time, 1199);
        assert_int_equal(rig->open_transfers, 2);
        virtual_clock_advance(&rig->time, 1);
        assert_int_equal(rig->open_transfers, 1);
        assert_served(client, "a", STREAM("a"));
        rig_free(rig);
    }
}

TEST(a_loser_is_still_there_when_a_buffered_winner_is_cut)
{
    struct play cut = {.gap_ms = 10, .status = 200, .pieces = {WORD("b")}, .fault = FAULT_RESET};
    struct rig *rig = rig_with(CONFIG "defaults: {stream: {buffer: true}, retry: {attempts: 1}}\n",
                               STREAMS(400, "a"), cut);
    assert_served(rig_send(rig, "POST", TWO, ASK_STREAM), "a", STREAM("a"));
    assert_int_equal(rig->requests[A], 2);
    assert_int_equal(rig->requests[B], 1);
    rig_free(rig);
}

TEST(when_one_of_the_two_fails_the_other_runs_on)
{
    struct rig *rig = rig_with(CONFIG, fails_in(1100, 503), answers_in(600));
    assert_int_equal(time_to_answer(rig, TWO, "b"), 1600);
    assert_int_equal(rig->requests[A], 1);
    rig->plays[B] = hangs;
    assert_int_equal(time_to_answer(rig, THREE, "c"), 2300);
    assert_int_equal(rig_failures(rig, A), 2);

    rig->plays[A] = answers_in(3000);
    rig->plays[B] = fails_in(100, 400);
    assert_int_equal(time_to_answer(rig, TWO, "a"), 3000);
    assert_int_equal(time_to_answer(rig, THREE, "c"), 1400);
    assert_int_equal(time_to_answer(rig, "/last/chat/completions", "a"), 3000);
    assert_int_equal(rig->requests[C], 2);
    rig_free(rig);
}

TEST(a_refusal_of_the_request_is_not_overruled_by_a_hedge)
{
    struct rig *rig = rig_with(CONFIG, fails_in(1100, 400), answers_in(600));
    struct client *client = client_wait(rig_send(rig, "POST", TWO, ASK));
    assert_int_equal(client->status, 400);
    assert_int_equal(client->took_ms, 1100);
    client_free(client);
    rig_free(rig);
}

TEST(the_deadline_and_a_client_that_leaves_end_both)
{
    struct rig *rig = rig_with(CONFIG, hangs, hangs);
    struct client *client = rig_send(rig, "POST", THREE, ASK);
    virtual_clock_advance(&rig->time, 30000);
    assert_int_equal(rig->open_transfers, 2);
    client_leave(client);
    client_free(client);
    assert_int_equal(rig_failures(rig, A) + rig_failures(rig, B), 0);
    client = client_wait(rig_send(rig, "POST", THREE, ASK));
    assert_int_equal(client->status, 504);
    assert_int_equal(client->took_ms, 60000);
    client_free(client);
    rig_free(rig);
}

TEST(a_slow_client_pauses_a_hedge_that_has_won)
{
    struct rig *rig = rig_with(CONFIG, hangs, STREAMS(10, "b"));
    struct client *client = rig_send(rig, "POST", TWO, ASK_STREAM);
    client->congested = true;
    virtual_clock_advance(&rig->time, 5000);
    assert_bytes(buffer_bytes(&client->body), ROLE WORD("b"));
    client_drain(client);
    assert_served(client, "b", STREAM("b"));
    rig_free(rig);
}

/* Returns how many requests a call that is answered after three seconds caused. */
static int requests_for(struct rig *rig, struct client *client)
{
    int before = rig->requests[A] + rig->requests[B] + rig->requests[D] - 1;
    assert_int_equal(client_wait(client)->status, 200);
    assert_int_equal(client->took_ms, 3000);
    client_free(client);
    return rig->requests[A] + rig->requests[B] + rig->requests[D] - before;
}

TEST(a_lone_target_is_hedged_once_with_itself)
{
    struct rig *rig = rig_with(CONFIG, answers_in(3000), hangs);
    assert_int_equal(requests_for(rig, rig_send(rig, "POST", ONE, ASK)), 2);
    struct client *client = rig_send(rig, "POST", ONE, ASK);
    rig->plays[A] = fails_in(10, 503);
    assert_int_equal(requests_for(rig, client), 2);
    rig_free(rig);
}

TEST(side_effects_and_stored_state_are_never_hedged)
{
    struct rig *rig = rig_with(CONFIG, answers_in(3000), answers_in(3000));
    rig->plays[D] = (struct play){.gap_ms = 1500, .status = 200};
    assert_int_equal(requests_for(rig, rig_send(rig, "GET", "/tool/item", "")), 2);
    assert_int_equal(requests_for(rig, rig_send(rig, "POST", "/tool/item", "{}")), 1);
    assert_int_equal(requests_for(rig, rig_send(rig, "PUT", "/tool/item", "{}")), 1);
    assert_int_equal(requests_for(rig, rig_send(rig, "DELETE", "/tool/item", "")), 1);
    const char *names_a_file =
        "{\"model\":\"m\",\"messages\":[{\"role\":\"user\",\"content\":[{\"type\":\"file\","
        "\"file\":{\"file_id\":\"file-abc\"}}]}]}";
    assert_int_equal(requests_for(rig, rig_send(rig, "POST", ONE, names_a_file)), 1);
    assert_int_equal(requests_for(rig, rig_send(rig, "POST", TWO, names_a_file)), 1);
    rig_free(rig);
}

TEST(a_hedge_waits_for_no_slot_and_no_turn)
{
    const char *const configs[] = {
        CONFIG_WITH("1s", "bulkhead: {concurrency: 1}", "bulkhead: {concurrency: 1}"),
        CONFIG_WITH("1s", "throttle: {rpm: 1}", "throttle: {rpm: 1}"),
    };
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        struct rig *rig = rig_with(configs[i], answers_in(3000), answers_in(1500));
        struct client *occupant = rig_send(rig, "POST", "/b/chat/completions", ASK);
        assert_int_equal(requests_for(rig, rig_send(rig, "POST", TWO, ASK)), 1);
        client_free(client_wait(occupant));
        virtual_clock_advance(&rig->time, 61000);
        assert_int_equal(requests_for(rig, rig_send(rig, "POST", ONE, ASK)), 1);
        virtual_clock_advance(&rig->time, 61000);
        assert_int_equal(time_to_answer(rig, TWO, "b"), 2500);
        rig_free(rig);
    }
}

static int hedges_of_five_calls(const char *yaml, const char *header)
{
    struct rig *rig = rig_with(yaml, answers_in(3000), answers_in(300));
    for (int i = 0; i < 5; i++) {
        struct client *client = client_wait(
            rig_send_with(rig, TWO, ASK, (struct header){bytes_of(header), BYTES("x")}));
        assert_int_equal(client->status, 200);
        client_free(client);
    }
    int hedges = rig->requests[B];
    rig_free(rig);
    return hedges;
}

TEST(hedges_draw_on_the_budgets_of_the_tenant_the_session_and_the_call)
{
    const char *session = "breakwater-session";
    assert_int_equal(
        hedges_of_five_calls(CONFIG "tenants: {x: {retries_per_minute: 2}}\n", "breakwater-tenant"),
        2);
    assert_int_equal(hedges_of_five_calls(CONFIG "budget: {session_retries: 3}\n", session), 3);
    assert_int_equal(hedges_of_five_calls(CONFIG "budget: {request_tokens: 10}\n", session), 0);
    assert_int_equal(hedges_of_five_calls(CONFIG "budget: {request_tokens: 20}\n", session), 5);
}

static int compare_times(const void *left, const void *right)
{
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

/* Makes count calls, one each gap_ms, and returns their p99. */
static int64_t p99_of(struct rig *rig, const char *path, size_t count, int64_t gap_ms)
{
    struct client **clients = alloc_zeroed(count, sizeof(struct client *));
    int64_t *times_ms = alloc_zeroed(count, sizeof *times_ms);
    for (size_t i = 0; i < count; i++) {
        clients[i] = rig_send(rig, "POST", path, ASK);
        virtual_clock_advance(&rig->time, gap_ms);
    }
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(client_wait(clients[i])->status, 200);
        times_ms[i] = clients[i]->took_ms;
        client_free(clients[i]);
    }
    qsort(times_ms, count, sizeof *times_ms, compare_times);
    int64_t p99_ms = times_ms[count * 99 / 100];
    free(clients);
    free(times_ms);
    return p99_ms;
}

TEST(when_all_is_slow_hedges_stop_at_the_retry_budget)
{
    struct rig *rig = rig_with(CONFIG, answers_in(3000), answers_in(300));
    p99_of(rig, TWO, 6000, 5);
    assert_in_range(rig->requests[B], 6000 * 15 / 100, 6000 * 27 / 100);
    rig_free(rig);
}

static struct random luck;
static int64_t spread_ms;

static struct play choose_slow_tail(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    (void)request;
    int64_t usual_ms = random_between(&luck, 900 - spread_ms, 900 + spread_ms);
    return answers_in(random_between(&luck, 1, 100) <= 2 ? 20 * usual_ms : usual_ms);
}

TEST(auto_cuts_the_p99_of_a_slow_tail_fivefold_for_under_a_tenth_more_attempts)
{
    enum { CALLS = 4000 };
    for (spread_ms = 0; spread_ms <= 300; spread_ms += 300) {
        struct rig *rig = rig_new(CONFIG_WITH("auto", "", ""));
        rig->choose = choose_slow_tail;
        int64_t hedged_ms = p99_of(rig, TWO, CALLS, 50);
        assert_in_range(rig->requests[A] + rig->requests[B], CALLS + 1, CALLS * 11 / 10 - 1);
        assert_in_range(hedged_ms, 0, p99_of(rig, "/plain/chat/completions", CALLS, 50) / 5);
        rig_free(rig);
    }
}

/* Each hedge wins at once, so no sample above the delay is ever completed. */
static struct play choose_instant_fallback(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    return answers_in(request->upstream->index == A ? random_between(&luck, 100, 3000) : 3);
}

TEST(auto_needs_samples_and_does_not_sink_as_it_cancels_the_slowest)
{
    struct rig *rig = rig_new(CONFIG_WITH("auto", "", ""));
    rig->choose = choose_instant_fallback;
    p99_of(rig, TWO, 20, 3000);
    assert_int_equal(rig->requests[B], 0);
    p99_of(rig, TWO, 5000, 3000);
    assert_in_range(rig->requests[B], 5000 * 2 / 100, 5000 * 7 / 100);
    rig_free(rig);
}

TEST(auto_does_not_climb_while_its_upstream_hangs)
{
    struct rig *rig = rig_with(CONFIG_WITH("auto", "", ""), answers_in(900), answers_in(900));
    for (int i = 0; i < 30; i++)
        time_to_answer(rig, TWO, "a");
    rig->plays[A] = hangs;
    int64_t first_ms = time_to_answer(rig, TWO, "b");
    for (int i = 0; i < 15; i++) {
        virtual_clock_advance(&rig->time, 30000);
        assert_int_equal(time_to_answer(rig, TWO, "b"), first_ms);
    }
    assert_int_equal(rig_failures(rig, A), 0);
    rig_free(rig);
}

/* Returns how many of these calls, a second apart, went to a. */
static int tries_of_a(struct rig *rig, size_t count)
{
    int before = rig->requests[A];
    p99_of(rig, TWO, count, 1000);
    return rig->requests[A] - before;
}

TEST(a_target_that_only_loses_is_tried_once_a_cooldown_until_it_answers)
{
    struct rig *rig = rig_with(CONFIG, hangs, answers_in(300));
    assert_in_range(tries_of_a(rig, 40), 30, 33);
    assert_in_range(tries_of_a(rig, 300), 9, 10);
    rig->plays[A] = answers_in(300);
    assert_in_range(tries_of_a(rig, 100), 68, 100);
    assert_int_equal(tries_of_a(rig, 10), 10);
    rig_free(rig);
}

TEST(a_target_that_is_passed_over_still_takes_what_no_other_can)
{
    const char *const paths[] = {ONE, "/plain/chat/completions", TWO};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct rig *rig = rig_with(CONFIG, answers_in(3000), answers_in(300));
        tries_of_a(rig, 40);
        assert_int_equal(time_to_answer(rig, TWO, "b"), 300);
        rig->plays[B] = hangs;
        assert_int_equal(time_to_answer(rig, paths[i], "a"), i < 2 ? 3000 : 4000);
        rig_free(rig);
    }
}

TEST(a_fallback_is_not_blamed_for_the_little_time_that_the_deadline_left_it)
{
    struct rig *rig =
        rig_with(CONFIG "defaults: {timeouts: {response: 59m}}\n", hangs, answers_in(90000));
    struct client *client = client_wait(rig_send(rig, "POST", "/plain/chat/completions", ASK));
    assert_int_equal(client->status, 504);
    client_free(client);
    assert_int_equal(rig->requests[B], 1);
    assert_int_equal(rig_failures(rig, B), 0);
    rig_free(rig);
}

static struct play choose_any(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    static const struct play faults[] = {
        {.hangs = true},
        {.fault = FAULT_REFUSED, .unsent = true},
        {.status = 200, .pieces = {ROLE}, .fault = FAULT_RESET},
        {.status = 200, .pieces = {ROLE, WORD("a")}, .fault = FAULT_RESET},
        {.status = 400},
        {.status = 429, .retry_after = "2"},
        {.status = 503},
    };
    struct play play = faults[random_next(&luck) % COUNT_OF(faults)];
    if (random_next(&luck) % 3 != 0)
        play = bytes_is(request->body, ASK)    ? answers_in(0)
               : request->upstream->index == A ? STREAMS(0, "a")
                                               : STREAMS(0, "b");
    /* Round numbers, so that many things happen in the same millisecond. */
    play.gap_ms = 250 * random_between(&luck, 0, 6);
    return play;
}

TEST(under_seeded_faults_no_answers_mix_and_nothing_leaks)
{
    enum { CALLS = 6000, AT_ONCE = 8 };
    static const char *const paths[] = {ONE, TWO, THREE};
    struct rig *rig = rig_new(CONFIG "defaults: {bulkhead: {concurrency: 4}, throttle: {rpm: 60},\n"
                                     "           stream: {head_wait: 1h}}\n"
                                     "budget: {tpm: 1000000}\n");
    struct client *clients[AT_ONCE] = {0};
    int whole = 0;
    rig->choose = choose_any;
    for (int number = 0; number < CALLS + AT_ONCE; number++) {
        struct client **slot = &clients[number % AT_ONCE];
        bool leaves = *slot && random_next(&luck) % 5 == 0;
        if (leaves)
            client_leave(*slot);
        if (*slot) {
            struct bytes body = buffer_bytes(&client_wait(*slot)->body);
            bool is_whole = bytes_is(body, ANSWER) || bytes_is(body, STREAM("a")) ||
                            bytes_is(body, STREAM("b"));
            assert_true(is_whole || leaves || bytes_find(body, BYTES("\"error\"")) ||
                        (*slot)->status >= 400);
            assert_false(bytes_find(body, BYTES(WORD("a"))) && bytes_find(body, BYTES(WORD("b"))));
            whole += is_whole;
            client_free(*slot);
        }
        if (number < CALLS)
            *slot = rig_send(rig, "POST", paths[number % 3], number % 2 ? ASK : ASK_STREAM);
        virtual_clock_advance(&rig->time, 250 * random_between(&luck, 0, 3));
    }
    assert_in_range(whole, CALLS / 2, CALLS - 1);
    for (size_t upstream = A; upstream <= C; upstream++)
        assert_true(rig_failures(rig, upstream) > 0);
    rig_free(rig);
}

RUN_TESTS(
    cmocka_unit_test(the_first_answer_wins_and_the_loser_is_no_failure),
    cmocka_unit_test(a_stream_wins_by_its_first_content_whether_or_not_it_is_buffered),
    cmocka_unit_test(a_loser_is_still_there_when_a_buffered_winner_is_cut),
    cmocka_unit_test(when_one_of_the_two_fails_the_other_runs_on),
    cmocka_unit_test(a_refusal_of_the_request_is_not_overruled_by_a_hedge),
    cmocka_unit_test(the_deadline_and_a_client_that_leaves_end_both),
    cmocka_unit_test(a_slow_client_pauses_a_hedge_that_has_won),
    cmocka_unit_test(a_lone_target_is_hedged_once_with_itself),
    cmocka_unit_test(side_effects_and_stored_state_are_never_hedged),
    cmocka_unit_test(a_hedge_waits_for_no_slot_and_no_turn),
    cmocka_unit_test(hedges_draw_on_the_budgets_of_the_tenant_the_session_and_the_call),
    cmocka_unit_test(when_all_is_slow_hedges_stop_at_the_retry_budget),
    cmocka_unit_test(auto_cuts_the_p99_of_a_slow_tail_fivefold_for_under_a_tenth_more_attempts),
    cmocka_unit_test(auto_needs_samples_and_does_not_sink_as_it_cancels_the_slowest),
    cmocka_unit_test(auto_does_not_climb_while_its_upstream_hangs),
    cmocka_unit_test(a_target_that_only_loses_is_tried_once_a_cooldown_until_it_answers),
    cmocka_unit_test(a_target_that_is_passed_over_still_takes_what_no_other_can),
    cmocka_unit_test(a_fallback_is_not_blamed_for_the_little_time_that_the_deadline_left_it),
    cmocka_unit_test(under_seeded_faults_no_answers_mix_and_nothing_leaks))
