#include "base/clock.h"
#include "base/random.h"
#include "base/scan.h"
#include "observe/history.h"
#include "support/observe_ledgers.h"
#include "support/unit.h"

#include <stdio.h>

enum { WORKERS = 2, START_MS = 12345, MINUTES = 400 };

static struct upstream upstreams[] = {{.name = "a"}, {.name = "b"}};
static const struct config both = {.upstreams = upstreams, .upstream_count = 2};
static const struct config only_b = {.upstreams = upstreams + 1, .upstream_count = 1};

struct scene {
    struct metrics *metrics;
    struct past_hour *history;
    struct buffer text;
};

static struct scene scene_new(void)
{
    return (struct scene){.metrics = metrics_new(WORKERS), .history = history_new(START_MS)};
}

static void scene_free(struct scene *scene)
{
    metrics_free(scene->metrics);
    history_free(scene->history);
    buffer_free(&scene->text);
}

static void call(struct scene *scene, size_t target, enum attempt_class class, int64_t ms)
{
    size_t worker = (size_t)ms % WORKERS;
    struct ledger *ledger = sample_ledger(1, class == CLASS_OK ? OUTCOME_OK : OUTCOME_FAILED);
    metrics_count_attempt(scene->metrics, worker, sample_attempt(ledger, target, "m", class, ms));
    metrics_count_call(scene->metrics, worker, ledger);
    ledger_free(ledger);
}

/* What GET /history would say this long after the start. */
static struct bytes sample(struct scene *scene, const struct config *config, int64_t after_ms)
{
    struct tally sum;
    metrics_sum(scene->metrics, config, &sum);
    int64_t due_ms = history_sample(scene->history, &sum, START_MS + after_ms);
    assert_int_equal(due_ms, START_MS + (after_ms / HISTORY_STEP_MS + 1) * HISTORY_STEP_MS);
    tally_free(&sum);
    scene->text.len = 0;
    buffer_append_char(&scene->text, '{');
    history_write(scene->history, config, &scene->text);
    buffer_append_char(&scene->text, '}');
    return buffer_bytes(&scene->text);
}

TEST(only_what_blames_the_upstream_is_an_error)
{
    struct scene scene = scene_new();
    call(&scene, 0, CLASS_OK, 100);
    call(&scene, 0, CLASS_BAD_REQUEST, 1);
    call(&scene, 0, CLASS_CANCELLED, 2);
    sample(&scene, &both, HISTORY_STEP_MS);
    call(&scene, 0, CLASS_TIMEOUT, 5000);
    call(&scene, 0, CLASS_RATE_LIMIT, 7);
    struct bytes json = sample(&scene, &both, HISTORY_STEP_MS + 250);
    assert_bytes(scan_member(json, "last_step_ms"), "250");
    assert_bytes(scan_member(json, "upstreams"),
                 "{\"a\":{\"attempts\":[3,2],\"errors\":[0,2],\"duration_ms\":[103,5007]}}");
    scene_free(&scene);
}

TEST(metrics_that_are_retired_leave_the_past_calls_and_take_their_upstream)
{
    struct scene scene = scene_new();
    call(&scene, 0, CLASS_OK, 10);
    call(&scene, 1, CLASS_OK, 20);
    sample(&scene, &both, 1);
    for (int i = 0; i < RETIRED_ROWS_MAX; i++) {
        struct step step = {.kind = STEP_ATTEMPT};
        snprintf(step.upstream, sizeof step.upstream, "gone%d", i);
        metrics_count_attempt(scene.metrics, 0, &step);
    }
    struct tally gone;
    assert_true(metrics_retire(scene.metrics, &only_b, &gone));
    history_forget(scene.history, &gone);
    tally_free(&gone);

    call(&scene, 1, CLASS_OK, 30);
    struct bytes json = sample(&scene, &both, 2);
    assert_bytes(scan_member(scan_member(json, "calls"), "ok"), "[3]");
    assert_bytes(scan_member(json, "upstreams"),
                 "{\"b\":{\"attempts\":[2],\"errors\":[0],\"duration_ms\":[50]}}");
    scene_free(&scene);
}

TEST(an_upstream_keeps_its_past_under_another_config)
{
    struct scene scene = scene_new();
    call(&scene, 0, CLASS_OK, 10);
    call(&scene, 1, CLASS_OK, 20);
    sample(&scene, &both, HISTORY_STEP_MS);
    assert_bytes(scan_member(sample(&scene, &only_b, HISTORY_STEP_MS + 1), "upstreams"),
                 "{\"b\":{\"attempts\":[1,0],\"errors\":[0,0],\"duration_ms\":[20,0]}}");
    struct bytes again = scan_member(sample(&scene, &both, HISTORY_STEP_MS + 2), "upstreams");
    assert_bytes(scan_member(scan_member(again, "a"), "attempts"), "[1,0]");
    assert_bytes(scan_member(sample(&scene, &both, 60LL * HISTORY_STEP_MS), "upstreams"), "{}");
    scene_free(&scene);
}

/* However often it is sampled, and through long silences. */
TEST(each_minute_holds_the_calls_that_ended_in_it)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct random random = {seed};
        struct scene scene = scene_new();
        int64_t expected[MINUTES] = {0};
        for (int64_t now_ms = 0; now_ms < (int64_t)MINUTES * HISTORY_STEP_MS;) {
            int64_t minute = now_ms / HISTORY_STEP_MS;
            struct bytes calls = scan_member(sample(&scene, &both, now_ms), "calls");
            struct scan_cursor series = scan_array(scan_member(calls, "ok"));
            int64_t at = later(minute - HISTORY_STEPS + 1, 0);
            for (struct bytes item; scan_next_item(&series, &item); at++) {
                int64_t count = -1;
                scan_int(item, &count);
                assert_true(at <= minute && count == expected[at]);
            }
            assert_int_equal(at, minute + 1);
            for (int64_t n = random_between(&random, 0, 3); n > 0; n--, expected[minute]++)
                call(&scene, 0, CLASS_OK, n);
            int64_t longest = random_between(&random, 0, 100) == 0 ? 130 : 1;
            now_ms += random_between(&random, 0, longest * HISTORY_STEP_MS);
        }
        scene_free(&scene);
    }
}

RUN_TESTS(cmocka_unit_test(metrics_that_are_retired_leave_the_past_calls_and_take_their_upstream),
          cmocka_unit_test(only_what_blames_the_upstream_is_an_error),
          cmocka_unit_test(an_upstream_keeps_its_past_under_another_config),
          cmocka_unit_test(each_minute_holds_the_calls_that_ended_in_it))
