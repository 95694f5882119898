/* Reflection's rounds on virtual time: their bounds, and their ends. */
#include "support/rig.h"
#include "support/unit.h"

#define CONFIG(more)                                                \
    "upstreams:\n"                                                  \
    "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: aaaa}\n" \
    "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb}\n" \
    "routes:\n"                                                     \
    "  - {path: /off, to: [a]}\n"                                   \
    "  - {path: /v1, to: [a, b], deadline: 100s, recover: {reflections: 2}}\n" more

#define PATH "/v1/chat/completions"
#define ASK "{\"model\":\"m\",\"messages\":[],\"response_format\":{\"type\":\"json_object\"}}"
#define ANSWER(text)                                                                      \
    "{\"choices\":[{\"message\":{\"content\":\"" text "\"},\"finish_reason\":\"stop\"}]," \
    "\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":400}}"

enum { A, B };

static const struct play faulty = {.gap_ms = 10, .status = 200, .pieces = {ANSWER("Sure!")}};

static struct rig *rig_with(const char *config, struct play play)
{
    struct rig *rig = rig_new(config);
    rig->plays[A] = rig->plays[B] = play;
    return rig;
}

static void expect_end(struct rig *rig, const char *path, const char *words, int at_a, int at_b)
{
    struct client *client = client_wait(rig_send(rig, "POST", path, ASK));
    if (!bytes_find(buffer_bytes(&client->body), bytes_of(words)))
        fail_msg("%s", buffer_text(&client->body));
    assert_int_equal(rig->requests[A], at_a);
    assert_int_equal(rig->requests[B], at_b);
    assert_in_range(client->took_ms, 0, 100000);
    client_free(client);
    rig_free(rig);
}

TEST(a_route_that_does_not_ask_is_not_checked)
{
    expect_end(rig_with(CONFIG(""), faulty), "/off/chat/completions", ANSWER("Sure!"), 1, 0);
}

TEST(rounds_end_with_the_last_target)
{
    expect_end(rig_with(CONFIG(""), faulty), PATH, "INVALID_MODEL_OUTPUT", 3, 3);
}

TEST(all_rounds_share_one_deadline)
{
    struct play slow = faulty;
    slow.gap_ms = 15000;
    expect_end(rig_with(CONFIG(""), slow), PATH, "\"TIMEOUT\"", 3, 0);
}

TEST(all_rounds_share_one_budget)
{
    expect_end(rig_with(CONFIG("budget: {request_tokens: 1000}\n"), faulty), PATH,
               "BUDGET_EXHAUSTED", 2, 0);
}

static struct play learns(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    struct play play = faulty;
    if (bytes_find(request->body, BYTES("invalid_answer")))
        play.pieces[0] = ANSWER("[1,]");
    return play;
}

TEST(a_client_may_leave_at_any_moment)
{
    int answered = 0;
    for (int64_t stay_ms = 0; stay_ms < 80; stay_ms++) {
        struct rig *rig = rig_new(CONFIG(""));
        rig->choose = learns;
        struct client *client = rig_send(rig, "POST", PATH, ASK);
        virtual_clock_advance(&rig->time, stay_ms);
        int sent = rig->requests[A];
        client_leave(client);
        virtual_clock_advance(&rig->time, 1000);
        assert_int_equal(rig->requests[A], sent);
        if (client->body.len > 0) {
            assert_non_null(strstr(buffer_text(&client->body), "\"content\":\"[1]\""));
            answered++;
        }
        client_free(client);
        rig_free(rig);
    }
    assert_in_range(answered, 1, 79);
}

RUN_TESTS(cmocka_unit_test(a_route_that_does_not_ask_is_not_checked),
          cmocka_unit_test(rounds_end_with_the_last_target),
          cmocka_unit_test(all_rounds_share_one_deadline),
          cmocka_unit_test(all_rounds_share_one_budget),
          cmocka_unit_test(a_client_may_leave_at_any_moment))
