/* Injected faults and drills through the real stages, on virtual time. */
#include "call/drill.h"
#include "state/faults.h"
#include "support/rig.h"
#include "support/unit.h"

#define CONFIG                                                                \
    "admin: {faults: true}\n"                                                 \
    "defaults: {breaker: {failures: 100000, failure_rate: 100%}}\n"           \
    "upstreams:\n"                                                            \
    "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: aaaa}\n"           \
    "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb}\n"           \
    "  c: {url: 'http://127.0.0.1:3', api: http, timeouts: {response: 5s}}\n" \
    "  d: {url: 'http://127.0.0.1:4', api: http, timeouts: {response: 5s}}\n" \
    "routes:\n"                                                               \
    "  - {path: /models, to: [a, b], retry: {attempts: 1}}\n"                 \
    "  - {path: /tool, to: [c, d]}\n"

#define CHAT "/models/chat/completions"
#define ASK "{\"model\":\"m\",\"messages\":[]}"
#define ASK_STREAM "{\"model\":\"m\",\"stream\":true,\"messages\":[]}"
#define ANSWER "{\"choices\":[{\"message\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}"
#define WORD "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n"
#define STOP "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n"

enum { A, B, C, D };

static struct rig *healthy_rig(void)
{
    struct rig *rig = rig_new(CONFIG);
    for (size_t i = 0; i < RIG_UPSTREAMS; i++)
        rig->plays[i] = (struct play){.gap_ms = 10, .status = 200, .pieces = {ANSWER}};
    return rig;
}

static void inject(struct rig *rig, const char *upstream, struct injected_fault fault,
                   int64_t lasts_ms)
{
    fault.rate = fault.rate > 0 ? fault.rate : 1;
    fault.until_ms = clock_now_ms(rig->desk.runtime.clock) + lasts_ms;
    faults_put(rig->desk.commons->faults, upstream, fault);
}

static int64_t time_of_call(struct rig *rig)
{
    struct client *client = client_wait(rig_send(rig, "POST", CHAT, ASK));
    int64_t took_ms = client->took_ms;
    assert_int_equal(client->status, 200);
    client_free(client);
    return took_ms;
}

static void a_wait_lasts_no_longer_than_its_fault(void **state)
{
    (void)state;
    struct rig *rig = healthy_rig();
    int64_t usual_ms = time_of_call(rig);
    inject(rig, "a", (struct injected_fault){.delay_ms = 7001}, 10000);
    assert_int_equal(time_of_call(rig), 7001 + usual_ms);
    assert_int_equal(time_of_call(rig), 10000 - 7001);
    assert_int_equal(time_of_call(rig), usual_ms);
    inject(rig, "a", (struct injected_fault){.kind = INJECT_HANG}, 60123);
    assert_int_equal(time_of_call(rig), 60123 + usual_ms);
    assert_int_equal(rig->requests[B], 0);

    inject(rig, "a", (struct injected_fault){.kind = INJECT_HANG}, 3600000);
    assert_int_equal(time_of_call(rig), 4 * 60000 + usual_ms);
    assert_int_equal(rig_failures(rig, A), 1);
    struct client *impatient = rig_send(rig, "POST", CHAT, ASK);
    client_leave(impatient);
    client_free(client_wait(impatient));
    assert_int_equal(rig->requests[A], 5);
    rig_free(rig);
}

static void a_rate_strikes_that_share_of_one_upstream(void **state)
{
    (void)state;
    struct rig *rig = healthy_rig();
    inject(rig, "a", (struct injected_fault){.kind = INJECT_RESET, .rate = 0.25}, 3600000);
    for (int i = 0; i < 2000; i++)
        time_of_call(rig);
    assert_in_range(rig->requests[B], 420, 580);
    assert_int_equal(rig->requests[A] + rig->requests[B], 2000);
    rig_free(rig);
}

static void a_stream_cut_at_any_byte_never_passes_as_whole(void **state)
{
    (void)state;
    for (int64_t at = 0; at <= (int64_t)strlen(WORD WORD STOP); at++) {
        struct rig *rig = healthy_rig();
        rig->plays[A] = rig->plays[B] =
            (struct play){.gap_ms = 10, .status = 200, .pieces = {WORD, WORD, STOP}};
        inject(rig, "a", (struct injected_fault){.kind = INJECT_CUT, .cut_after = at}, 60000);
        struct client *client = client_wait(rig_send(rig, "POST", CHAT, ASK_STREAM));
        bool told = strstr(buffer_text(&client->body), "STREAM_INTERRUPTED") != NULL;
        assert_true(told || strstr(buffer_text(&client->body), "\"stop\""));
        assert_int_equal(rig->requests[B], at < (int64_t)strlen(WORD) && !told);
        if (at >= (int64_t)strlen(WORD) && at <= (int64_t)strlen(WORD WORD))
            assert_true(told);
        client_free(client);
        rig_free(rig);
    }
}

static void under_any_faults_a_side_effect_is_sent_at_most_once(void **state)
{
    (void)state;
    static const int statuses[] = {400, 404, 409, 429, 500, 503};
    struct random random = {8};
    int rescued = 0;
    for (int round = 0; round < 30; round++) {
        struct rig *rig = healthy_rig();
        for (int call = 0; call < 20; call++) {
            for (const char *const *name = (const char *const[]){"c", "d", NULL}; *name; name++)
                inject(rig, *name,
                       (struct injected_fault){
                           .kind = (enum injected_kind)random_between(&random, 0, INJECT_CUT),
                           .status = statuses[random_next(&random) % 6],
                           .cut_after = random_between(&random, 0, 90),
                           .delay_ms = random_between(&random, 0, 1) * 4985,
                           .rate = 0.7},
                       random_between(&random, 1, 20000));
            int before[] = {rig->requests[C], rig->requests[D]};
            struct client *client = client_wait(rig_send(rig, "POST", "/tool/pay", "{}"));
            int sent = rig->requests[C] - before[0] + rig->requests[D] - before[1];
            bool may_have_run = client->status == 200 || client->status == 424;
            assert_int_equal(sent, may_have_run);
            rescued += rig->requests[D] > before[1];
            client_free(client);
        }
        rig_free(rig);
    }
    assert_true(rescued > 10);
}

static void note_done(void *done)
{
    *(bool *)done = true;
}

static void a_drill_gives_up_on_a_silent_target_and_blames_nobody(void **state)
{
    (void)state;
    struct rig *rig = healthy_rig();
    struct clock *clock = rig->desk.runtime.clock;
    rig->plays[B] = (struct play){.hangs = true};
    bool done = false;
    int64_t began_ms = clock_now_ms(clock);
    struct drill *drill =
        drill_start(&rig->desk, &(struct drill_request){rig->desk.commons->config->routes, "m",
                                                        PROMPT_CHAT, note_done, &done});
    while (!done)
        virtual_clock_advance(&rig->time, 1);
    assert_int_equal(clock_now_ms(clock) - began_ms, DRILL_LIMIT_MS);
    assert_int_equal(drill_round(drill, A).result, ROUND_OK);
    assert_string_equal(drill_round(drill, B).why, "no whole answer by the deadline");
    assert_int_equal(drill_verdict(drill), DRILL_BROKEN);
    assert_int_equal(rig_failures(rig, A) + rig_failures(rig, B), 0);
    drill_free(drill);
    rig_free(rig);
}

static void a_slow_client_pauses_an_upstream_that_has_a_fault(void **state)
{
    (void)state;
    struct rig *rig = healthy_rig();
    rig->plays[A] = (struct play){.gap_ms = 10, .status = 200, .pieces = {WORD, WORD, STOP}};
    inject(rig, "a", (struct injected_fault){.delay_ms = 100}, 60000);
    struct client *client = rig_send(rig, "POST", CHAT, ASK_STREAM);
    client->congested = true;
    virtual_clock_advance(&rig->time, 2000);
    assert_bytes(buffer_bytes(&client->body), WORD);
    client_drain(client);
    assert_bytes(buffer_bytes(&client_wait(client)->body), WORD WORD STOP);
    client_free(client);
    rig_free(rig);
}

RUN_TESTS(cmocka_unit_test(a_slow_client_pauses_an_upstream_that_has_a_fault),
          cmocka_unit_test(a_wait_lasts_no_longer_than_its_fault),
          cmocka_unit_test(a_rate_strikes_that_share_of_one_upstream),
          cmocka_unit_test(a_stream_cut_at_any_byte_never_passes_as_whole),
          cmocka_unit_test(under_any_faults_a_side_effect_is_sent_at_most_once),
          cmocka_unit_test(a_drill_gives_up_on_a_silent_target_and_blames_nobody))
