/* The bounds on what clients can make the daemon remember, and what other versions must read. */
#include "base/digest.h"
#include "policy/news.h"
#include "state/health.h"
#include "state/holds.h"
#include "state/pins.h"
#include "support/config_text.h"
#include "support/unit.h"

#include <stdio.h>

static const struct config *load(void)
{
    return config_text_load(
        "{upstreams: {openai: {}, groq: {}}, routes: [{path: /v1, to: [openai, groq]}]}", NULL);
}

static void use_model(struct health *health, const struct target *target, int number,
                      struct verdict verdict)
{
    char name[16];
    snprintf(name, sizeof name, "model-%d", number);
    struct lease lease = {.destination = {.target = target, .model = bytes_of(name)}};
    struct transition transition;
    assert_true(health_lease(health, &lease, LEASE_FIRST_ATTEMPT, 1000, &transition));
    health_release(&lease, &(struct step){.verdict = verdict, .first_token_ms = -1}, 1, 1000);
}

static size_t models_known(struct health *health, const struct upstream *upstream)
{
    struct upstream_report report = health_report(health, upstream, 1000);
    size_t count = report.model_count;
    upstream_report_free(&report);
    return count;
}

TEST(made_up_models_leave_no_entry_and_real_ones_are_capped)
{
    const struct config *config = load();
    const struct target *target = config->routes->targets;
    struct health *health = health_new(config);
    for (int i = 0; i < 1000; i++)
        use_model(health, target, i, (struct verdict){.class = CLASS_NOT_FOUND});
    assert_int_equal(models_known(health, target->upstream), 0);
    for (int i = 0; i < 1000; i++)
        use_model(health, target, i, (struct verdict){.class = CLASS_OK});
    assert_int_equal(models_known(health, target->upstream), HEALTH_MAX_MODELS + 1);
    health_free(health);
    config_release(config);
}

TEST(a_full_table_of_holds_gives_up_the_one_that_ends_first)
{
    struct holds holds = {0};
    for (uint64_t id = 0; id <= HOLDS_MAX; id++)
        holds_obtain(&holds, &(struct hold_key){.key_id = id}, false, 0)->until_ms =
            id == 7 ? 10 : 1000;
    assert_int_equal(holds.count, HOLDS_MAX);
    assert_null(holds_find(&holds, &(struct hold_key){.key_id = 7}, 0));
    assert_non_null(holds_find(&holds, &(struct hold_key){.key_id = 0}, 0));
    assert_null(holds_find(&holds, &(struct hold_key){.key_id = 0}, 1000));
    holds_free(&holds);
}

TEST(a_pin_in_use_outlives_any_number_of_others)
{
    const struct config *config = load();
    const struct upstream *upstreams = config->upstreams;
    struct pins *pins = pins_new(1);
    pins_remember(pins, BYTES("used"), &upstreams[1], 0);
    pins_remember(pins, BYTES("idle"), &upstreams[1], 0);
    for (int i = 0; i < 4 * PINS_MAX; i++) {
        pins_remember(pins, (struct bytes){(const char *)&i, sizeof i}, upstreams, 0);
        if (i % 1000 == 0)
            assert_ptr_equal(pins_find(pins, BYTES("used"), config->routes, NULL), &upstreams[1]);
    }
    assert_null(pins_find(pins, BYTES("idle"), config->routes, NULL));
    pins_free(pins);
    config_release(config);
}

static struct news heard(const char *line)
{
    struct news news;
    assert_true(news_read(bytes_of(line), 0, 100, &news));
    return news;
}

#define ASSERT_COUNTING(...)                          \
    do {                                              \
        const int64_t fields[] = {__VA_ARGS__};       \
        for (size_t i = 0; i < COUNT_OF(fields); i++) \
            assert_int_equal(fields[i], i + 1);       \
    } while (0)

/* During a rollout, replicas of two versions read each other's lines. */
TEST(news_keeps_the_form_of_the_first_release)
{
    struct news news = heard("B bank/a%2Fb/1f/2e 1 2 3 4 5");
    assert_int_equal(news.kind, NEWS_BREAKER);
    assert_string_equal(news.subject, "bank");
    assert_string_equal(news.model, "a/b");
    assert_true(news.id == 0x1f && news.scope == 0x2e);
    ASSERT_COUNTING(news.breaker.at_ms, news.breaker.keep_until_ms, news.breaker.trial_at_ms,
                    news.breaker.open, news.breaker.by_rate_alone);
    struct hold_news hold = heard("H //0/0 1 2 3 4 5").hold;
    ASSERT_COUNTING(hold.at_ms, hold.keep_until_ms, hold.lifted, hold.cause, hold.own_key);
    struct sum_news sum = heard("S //0/0 1 2 3 4 5 6 7 8 9 10 11 12").sum;
    ASSERT_COUNTING(sum.used_ms, sum.keep_until_ms, sum.began_ms, sum.ended_ms, sum.writer,
                    sum.outcome, sum.reserved, sum.counts[0]);
    assert_int_equal(heard("D //0/0 1 2 3 4 5 6 7 8 9 10 11 12").kind, NEWS_DAY);
    struct attempts_news attempts = heard("a //0/0 1 2 3 4").attempts;
    ASSERT_COUNTING(attempts.at_ms, attempts.started, attempts.failed, attempts.succeeded);
    struct streak_news streak = heard("s //0/0 1 2 3 4").streak;
    ASSERT_COUNTING(streak.success_ms, streak.first_ms, streak.last_ms, streak.failures);
    struct trial_news trial = heard("t //0/0 1 2 3").trial;
    ASSERT_COUNTING(trial.at_ms, trial.next_at_ms, trial.successes);
    struct spending_news spending = heard("m //0/0 1 2").spending;
    ASSERT_COUNTING(spending.at_ms, spending.amount);
    assert_int_equal(heard("r //0/0 1 2").kind, NEWS_RATE);
    /* Sessions, keys and servers go by this. */
    assert_int_equal(digest_short(BYTES("task")), 0xbedae5cad5eecfa1);
}

RUN_TESTS(cmocka_unit_test(news_keeps_the_form_of_the_first_release),
          cmocka_unit_test(made_up_models_leave_no_entry_and_real_ones_are_capped),
          cmocka_unit_test(a_full_table_of_holds_gives_up_the_one_that_ends_first),
          cmocka_unit_test(a_pin_in_use_outlives_any_number_of_others))
