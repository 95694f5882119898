#include "base/alloc.h"
#include "observe/printable.h"
#include "observe/prometheus.h"
#include "support/observe_ledgers.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define REPLACED "\xEF\xBF\xBD"
#define TOKENS "tokens_total{tenant=\"default\",upstream=\"a\",model="
#define OUTPUT ",direction=\"output\",use=\"delivered\"}"

enum { WORKERS = 3, CALLS_EACH = 3000 };

static struct upstream upstreams[] = {{.name = "a"}, {.name = "b"}};
static struct target targets[] = {{.upstream = &upstreams[0]}, {.upstream = &upstreams[1]}};
static struct route route = {.name = "chat", .targets = targets, .target_count = 2};
static const struct config config = {
    .upstreams = upstreams, .upstream_count = 2, .routes = &route, .route_count = 1};

static struct metrics *metrics;
static struct upstream_report reports[2];

static int start(void **state)
{
    (void)state;
    metrics = metrics_new(WORKERS);
    memset(reports, 0, sizeof reports);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    metrics_free(metrics);
    return 0;
}

/* The value of one series in a fresh scrape, or -1. It may be there only once. */
static double scraped(const char *series)
{
    struct tally sum;
    struct buffer text = {0};
    struct buffer wanted = {0};
    metrics_sum(metrics, &config, &sum);
    prometheus_write(&(struct scrape){.config = &config, .sum = &sum, .reports = reports}, &text);
    buffer_printf(&wanted, "\nbreakwater_%s ", series);
    const char *line = strstr(buffer_text(&text), buffer_text(&wanted));
    double value = line ? strtod(line + wanted.len, NULL) : -1;
    assert_null(line ? strstr(line + 1, wanted.data) : NULL);
    tally_free(&sum);
    buffer_free(&text);
    buffer_free(&wanted);
    return value;
}

#define assert_series(series, expected) assert_float_equal(scraped(series), expected, 1e-9)

static void count(size_t worker, struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->step_count; i++)
        metrics_count_attempt(metrics, worker, &ledger->steps[i]);
    metrics_count_call(metrics, worker, ledger);
    ledger_free(ledger);
}

static void count_one_token(size_t worker, const char *model, enum attempt_class class)
{
    struct ledger *ledger = sample_ledger(1, class == CLASS_OK ? OUTCOME_OK : OUTCOME_FAILED);
    sample_attempt(ledger, 0, model, class, 1)->usage.output = 1;
    count(worker, ledger);
}

static void configured_series_start_at_zero(void **state)
{
    (void)state;
    assert_series("requests_total{route=\"chat\",kind=\"model\",outcome=\"failed\"}", 0);
    assert_series("attempts_total{upstream=\"b\",class=\"timeout\"}", 0);
    assert_series("fallbacks_total{route=\"chat\",upstream=\"b\",outcome=\"rescued\"}", 0);
    assert_series("fallbacks_total{route=\"chat\",upstream=\"a\",outcome=\"rescued\"}", -1);
    assert_series("first_token_seconds_count{upstream=\"a\"}", 0);
    assert_series("breaker_state{upstream=\"a\",model=\"\"}", 0);
}

static void a_rescued_call_is_counted_from_every_side(void **state)
{
    (void)state;
    struct ledger *ledger = sample_ledger(1, OUTCOME_RESCUED);
    struct step *step = sample_attempt(ledger, 0, "m", CLASS_RESET, 1000);
    step->first_token_ms = 250;
    step->usage = (struct usage){.input = 10, .cache_write = 5, .cached_input = 7, .output = 2};
    step->priced = true;
    step->cost = 0.000125;
    sample_attempt(ledger, 1, "m", CLASS_UNAVAILABLE, 1);
    sample_attempt(ledger, 1, "m", CLASS_UNAVAILABLE, 1);
    sample_attempt(ledger, 2, "m", CLASS_OK, 700000)->usage.output = 30;
    ledger_add(ledger, &(struct step){.kind = STEP_PROBE, .upstream = "a"});
    count(0, ledger);

    assert_series("requests_total{route=\"chat\",kind=\"model\",outcome=\"rescued\"}", 1);
    assert_series("retried_requests_total{route=\"chat\",class=\"reset\",outcome=\"rescued\"}", 1);
    assert_series("fallbacks_total{route=\"chat\",upstream=\"b\",outcome=\"failed\"}", 1);
    assert_series("fallbacks_total{route=\"chat\",upstream=\"b\",outcome=\"rescued\"}", 0);
    assert_series("fallbacks_total{route=\"chat\",upstream=\"c\",outcome=\"rescued\"}", 1);
    assert_series("attempts_total{upstream=\"b\",class=\"unavailable\"}", 2);
    assert_series("attempts_total{upstream=\"a\",class=\"ok\"}", 0);
    assert_series("attempt_duration_seconds_bucket{upstream=\"a\",le=\"0.5\"}", 0);
    assert_series("attempt_duration_seconds_bucket{upstream=\"a\",le=\"1\"}", 1);
    assert_series("first_token_seconds_sum{upstream=\"a\"}", 0.25);
    assert_series("request_duration_seconds_bucket{route=\"chat\",le=\"600\"}", 0);
    assert_series("request_duration_seconds_bucket{route=\"chat\",le=\"+Inf\"}", 1);
    assert_series(TOKENS "\"m\",direction=\"input\",use=\"wasted\"}", 15);
    assert_series(TOKENS "\"m\",direction=\"cached_input\",use=\"wasted\"}", 7);
    assert_series(TOKENS "\"m\"" OUTPUT, 0);
    assert_series("tokens_total{tenant=\"default\",upstream=\"c\",model=\"m\"" OUTPUT, 30);
    assert_series("cost_total{tenant=\"default\",upstream=\"a\",model=\"m\",use=\"wasted\"}",
                  0.000125);
    assert_series("cost_total{tenant=\"default\",upstream=\"c\",model=\"m\",use=\"wasted\"}", -1);
}

static void models_are_capped_across_workers_and_typos_take_no_place(void **state)
{
    (void)state;
    char model[32];
    for (size_t i = 0; i < 500; i++) {
        snprintf(model, sizeof model, "typo-%zu", i);
        count_one_token(i % WORKERS, model, CLASS_NOT_FOUND);
    }
    for (size_t i = 1; i <= MODELS_PER_UPSTREAM + 20; i++) {
        snprintf(model, sizeof model, "real-%zu", i);
        count_one_token(i % WORKERS, model, CLASS_OK);
    }
    count_one_token(0, "real-1", CLASS_OK);
    count_one_token(2, "real-1", CLASS_RESET);
    assert_series(TOKENS "\"typo-1\"" OUTPUT, -1);
    assert_series(TOKENS "\"other\",direction=\"output\",use=\"wasted\"}", 500);
    assert_series(TOKENS "\"real-1\"" OUTPUT, 2);
    assert_series(TOKENS "\"real-1\",direction=\"output\",use=\"wasted\"}", 1);
    assert_series(TOKENS "\"real-100\"" OUTPUT, 1);
    assert_series(TOKENS "\"real-101\"" OUTPUT, -1);
    assert_series(TOKENS "\"other\"" OUTPUT, 20);
}

static void odd_model_names_stay_one_valid_label(void **state)
{
    (void)state;
    count_one_token(0, "a\"} 1\n\\", CLASS_OK);
    count_one_token(0, "x\xFF", CLASS_OK);
    count_one_token(1, "x\xFE", CLASS_OK);
    assert_series(TOKENS "\"a\\\"} 1" REPLACED "\\\\\"" OUTPUT, 1);
    assert_series(TOKENS "\"x" REPLACED "\"" OUTPUT, 2);

    struct model_report models[] = {
        {.model = "x\xFF", .breaker = {.state = BREAKER_OPEN, .open_total_ms = 1500}},
        {.model = "x\xFE", .breaker = {.state = BREAKER_HALF_OPEN, .open_total_ms = 1000}},
    };
    reports[0] = (struct upstream_report){.models = models, .model_count = 2};
    assert_series("breaker_state{upstream=\"a\",model=\"x" REPLACED "\"}", 2);
    assert_series("breaker_open_seconds_total{upstream=\"a\",model=\"x" REPLACED "\"}", 2.5);
}

static void only_printable_text_is_kept(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"modèle 模型 🙂", "modèle 模型 🙂"},
        {"\x1B[2J\r\x7F", REPLACED "[2J" REPLACED REPLACED},
        {"\xC2\x9B[", REPLACED "["},
        {"\xE2\x80\xAEx\xE2\x80\xAC", REPLACED "x" REPLACED},
        {"\xC0\xAF", REPLACED REPLACED},
        {"x\xE6\xA8", "x" REPLACED REPLACED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        printable_append(&out, bytes_of(cases[i][0]));
        assert_string_equal(buffer_text(&out), cases[i][1]);
        buffer_free(&out);
    }
}

static void *count_many(void *worker)
{
    char model[32];
    for (int i = 0; i < CALLS_EACH; i++) {
        snprintf(model, sizeof model, "m-%d", i / 20);
        count_one_token(*(size_t *)worker, model, CLASS_OK);
    }
    return NULL;
}

static void scrapes_during_traffic_only_ever_rise(void **state)
{
    (void)state;
    pthread_t threads[WORKERS];
    size_t workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++) {
        workers[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, count_many, &workers[i]), 0);
    }
    const char *series = "attempts_total{upstream=\"a\",class=\"ok\"}";
    double before = 0;
    for (int i = 0; i < 20; i++) {
        double now = scraped(series);
        assert_true(now >= before);
        before = now;
    }
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    assert_series(series, WORKERS * CALLS_EACH);
}

static void replays_verifications_and_degraded_answers_are_counted_by_route(void **state)
{
    (void)state;
    assert_series("replays_total{route=\"chat\"}", 0);
    struct ledger *ledger = sample_ledger(1, OUTCOME_RESCUED);
    ledger->degraded = DEGRADED_FALLBACK | DEGRADED_VERIFIED;
    for (int i = 0; i < 3; i++)
        ledger_add(ledger, &(struct step){.kind = STEP_VERIFY,
                                          .upstream = "a",
                                          .verified = i < 2 ? VERIFIED_ABSENT : VERIFIED_FOUND});
    count(0, ledger);
    ledger = sample_ledger(2, OUTCOME_REJECTED);
    ledger->degraded = DEGRADED_FALLBACK;
    ledger->replayed = true;
    count(1, ledger);

    assert_series("replays_total{route=\"chat\"}", 1);
    assert_series("verifications_total{route=\"chat\",result=\"absent\"}", 2);
    assert_series("verifications_total{route=\"chat\",result=\"found\"}", 1);
    assert_series("verifications_total{route=\"chat\",result=\"cannot_tell\"}", 0);
    assert_series("degraded_answers_total{route=\"chat\",kind=\"fallback\"}", 1);
    assert_series("degraded_answers_total{route=\"chat\",kind=\"stale\"}", 0);
    assert_series("degraded_answers_total{route=\"chat\",kind=\"verified\"}", 1);
    assert_series("attempts_total{upstream=\"a\",class=\"ok\"}", 0);
}

/* One letter for each attempt: + answered, - reset, n not found, q quota, i injected, o outrun. H
 * and h are hedges, answered and reset, which began beside the attempt that is written next to
 * them. */
static void count_attempts(const char *letters)
{
    struct ledger *ledger = sample_ledger(1, OUTCOME_RESCUED);
    for (const char *letter = letters; *letter; letter++) {
        enum attempt_class class = strchr("+H", *letter) ? CLASS_OK
                                   : *letter == 'n'      ? CLASS_NOT_FOUND
                                   : *letter == 'q'      ? CLASS_QUOTA
                                   : *letter == 'o'      ? CLASS_CANCELLED
                                                         : CLASS_RESET;
        struct step *step = sample_attempt(ledger, 0, "m", class, 10);
        step->hedge = strchr("Hh", *letter) != NULL;
        step->outrun = *letter == 'o';
        step->injected = *letter == 'i';
        if (letter > letters && letter[-1] == 'h')
            step->started_ms -= 15;
    }
    count(0, ledger);
}

#define CAUSE(name) "retry_causes_total{route=\"chat\",cause=\"" name "\"}"

static void hedges_and_reflections_are_no_retries(void **state)
{
    (void)state;
    const char *const no_retries[] = {"oH", "-H", "h+", "h-", "++", "+-", "h++", "-H+"};
    for (size_t i = 0; i < COUNT_OF(no_retries); i++)
        count_attempts(no_retries[i]);
    assert_series(CAUSE("upstream"), 0);
    assert_series("retried_requests_total{route=\"chat\",class=\"reset\",outcome=\"rescued\"}", -1);

    const char *const retries[] = {"--+", "+-+", "h-+", "n+", "q+", "i+"};
    for (size_t i = 0; i < COUNT_OF(retries); i++)
        count_attempts(retries[i]);
    assert_series(CAUSE("upstream"), 3);
    assert_series(CAUSE("request"), 1);
    assert_series(CAUSE("key"), 1);
    assert_series(CAUSE("injected"), 1);
    assert_series("injected_attempts_total{upstream=\"a\",class=\"reset\"}", 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
    const struct CMUnitTest tests[] = {
        TEST(configured_series_start_at_zero),
        TEST(a_rescued_call_is_counted_from_every_side),
        TEST(models_are_capped_across_workers_and_typos_take_no_place),
        TEST(odd_model_names_stay_one_valid_label),
        TEST(replays_verifications_and_degraded_answers_are_counted_by_route),
        TEST(hedges_and_reflections_are_no_retries),
        TEST(only_printable_text_is_kept),
        TEST(scrapes_during_traffic_only_ever_rise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
