#include "state/health_troubles.h"
#include "state/keyring.h"
#include "support/config_text.h"
#include "support/unit.h"

#include <stdio.h>

enum { SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE };
enum { NAMED, ANY_MODEL, CLIENT_KEYS }; /* the targets below */

#define CONFIG(key, model)                                                   \
    "upstreams:\n"                                                           \
    "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: dummy-" key "}\n" \
    "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: dummy-b}\n"       \
    "  c: {url: 'http://127.0.0.1:3/v1', api: openai}\n"                     \
    "routes:\n"                                                              \
    "  - {path: /, to: [{upstream: a, model: " model "}, b, {upstream: c, model: m}]}\n"

static struct config *config;
static struct keyring *keyring;
static struct health *health;
static int64_t now_ms;

static int start(void **state)
{
    (void)state;
    config = config_text_load(CONFIG("one", "m"), NULL);
    keyring = keyring_new(config);
    health = health_new(config);
    now_ms = HOUR;
    return 0;
}

static int stop(void **state)
{
    (void)state;
    health_free(health);
    keyring_free(keyring);
    config_release(config);
    return 0;
}

static void reload(const char *yaml)
{
    struct config *old = config;
    config = config_text_load(yaml, NULL);
    keyring_reconfigure(keyring, config);
    health_reconfigure(health, config, now_ms);
    config_release(old);
}

struct attempt {
    size_t target;
    enum attempt_class class;
    const char *model;
    const char *message;
    uint64_t client_key;
    int64_t took_ms;
    bool lookup, elsewhere, injected;
};

#define ATTEMPT(...) attempt(&(struct attempt){.target = __VA_ARGS__})

static void attempt(const struct attempt *made)
{
    const struct target *target = &config->routes[0].targets[made->target];
    const char *model = made->model ? made->model : "m";
    bool own_key = made->target != CLIENT_KEYS;
    struct lease lease = {
        .destination = {
            .target = target,
            .model = made->lookup ? NO_BYTES : bytes_of(model),
            .key_id = own_key ? keyring_id(target->upstream, 0) : made->client_key,
            .own_key = own_key,
            .lookup = made->lookup,
            .runs_model = !made->lookup && !made->elsewhere,
        }};
    now_ms += SECOND;
    struct step step = {
        .started_ms = now_ms - made->took_ms,
        .ended_ms = now_ms,
        .verdict = {.class = made->class, .hint_ms = NO_HINT},
        .first_token_ms = -1,
        .injected = made->injected,
        .message = bytes_copy(bytes_of(made->message ? made->message : "No such model.")),
    };
    bytes_store(step.model, sizeof step.model, bytes_of(model));
    struct transition transition;
    if (health_lease(health, &lease, LEASE_FIRST_ATTEMPT, now_ms, &transition))
        health_release(&lease, &step, MINUTE, now_ms);
    free(step.message);
}

static void assert_troubles(const char *expected)
{
    struct sightings found = health_troubles(health, config, now_ms);
    struct buffer words = {0};
    for (size_t i = 0; i < found.count; i++) {
        const struct trouble *trouble = &found.items[i].trouble;
        buffer_printf(&words, "%s %s/%s%s%s;", trouble_kind_name(trouble->kind),
                      found.items[i].upstream, trouble->model, trouble->over_ms ? " over" : "",
                      trouble->injected ? " injected" : "");
    }
    assert_string_equal(buffer_text(&words), expected);
    buffer_free(&words);
    free(found.items);
}

TEST(a_key_stands_refused_until_it_works_or_is_replaced)
{
    ATTEMPT(NAMED, CLASS_AUTH);
    ATTEMPT(NAMED, CLASS_OK, .took_ms = MINUTE);
    now_ms += 100 * HOUR;
    assert_troubles("key_refused a/;");
    ATTEMPT(NAMED, CLASS_OK);
    assert_troubles("key_refused a/ over;");
    now_ms += MINUTE;
    assert_troubles("");

    ATTEMPT(NAMED, CLASS_QUOTA);
    ATTEMPT(NAMED, CLASS_OK, .lookup = true);
    reload(CONFIG("one", "m"));
    assert_troubles("quota_spent a/;");
    reload(CONFIG("two", "m"));
    assert_troubles("");
    ATTEMPT(NAMED, CLASS_QUOTA);
    ATTEMPT(NAMED, CLASS_OK);
    assert_troubles("quota_spent a/ over;");
}

TEST(what_a_client_gets_wrong_is_no_trouble)
{
    ATTEMPT(CLIENT_KEYS, CLASS_QUOTA, .client_key = 7);
    ATTEMPT(CLIENT_KEYS, CLASS_OK, .client_key = 8);
    ATTEMPT(CLIENT_KEYS, CLASS_NOT_FOUND, .client_key = 7);
    ATTEMPT(ANY_MODEL, CLASS_NOT_FOUND, .model = "typo");
    ATTEMPT(ANY_MODEL, CLASS_OK, .model = "gpt");
    ATTEMPT(ANY_MODEL, CLASS_NOT_FOUND, .model = "gpt", .message = "File not found: file_1");
    ATTEMPT(ANY_MODEL, CLASS_NOT_FOUND, .model = "gpt",
            .message = "This model is only supported in v1/responses.");
    ATTEMPT(ANY_MODEL, CLASS_NOT_FOUND, .model = "gpt", .elsewhere = true);
    ATTEMPT(ANY_MODEL, CLASS_NOT_FOUND, .model = "gpt", .lookup = true);
    assert_troubles("");
    ATTEMPT(CLIENT_KEYS, CLASS_NOT_FOUND, .client_key = 8);
    assert_troubles("model_retired c/m;");
}

TEST(a_retired_model_stands_while_anybody_needs_it)
{
    ATTEMPT(NAMED, CLASS_NOT_FOUND);
    ATTEMPT(ANY_MODEL, CLASS_OK, .model = "old");
    ATTEMPT(ANY_MODEL, CLASS_NOT_FOUND, .model = "old");
    ATTEMPT(ANY_MODEL, CLASS_OK, .model = "new");
    now_ms += HOUR;
    assert_troubles("model_retired a/m;model_retired b/old;");
    now_ms += MINUTE;
    assert_troubles("model_retired a/m;");
    reload(CONFIG("one", "next"));
    assert_troubles("");
}

TEST(failed_trials_do_not_restart_a_breakers_time)
{
    for (int i = 0; i < 5; i++)
        ATTEMPT(NAMED, CLASS_UNAVAILABLE);
    int64_t opened_ms = now_ms;
    for (int i = 0; i < 10; i++) {
        now_ms += MINUTE;
        ATTEMPT(NAMED, CLASS_UNAVAILABLE);
    }
    now_ms += 100 * HOUR;
    struct sightings found = health_troubles(health, config, now_ms);
    assert_int_equal(found.count, 1);
    assert_int_equal(found.items[0].trouble.since_ms, opened_ms);
    free(found.items);
    ATTEMPT(NAMED, CLASS_OK);
    assert_troubles("breaker_open a/m;");
    ATTEMPT(NAMED, CLASS_OK);
    assert_troubles("");
}

TEST(a_breaker_that_a_typo_opened_in_an_outage_lapses_before_it_alerts)
{
    for (int i = 0; i < 5; i++)
        ATTEMPT(ANY_MODEL, CLASS_UNAVAILABLE, .model = "typo");
    assert_troubles("breaker_open b/typo;");
    for (int i = 0; i < 4; i++) {
        now_ms += MINUTE;
        ATTEMPT(ANY_MODEL, CLASS_NOT_FOUND, .model = "typo");
    }
    assert_troubles("");
}

TEST(an_injected_fault_is_marked_and_hides_no_real_one)
{
    ATTEMPT(NAMED, CLASS_AUTH);
    ATTEMPT(NAMED, CLASS_AUTH, .injected = true);
    for (int i = 0; i < 5; i++)
        ATTEMPT(NAMED, CLASS_UNAVAILABLE, .injected = true);
    assert_troubles("key_refused a/ injected;key_refused a/;breaker_open a/m injected;");
    now_ms += 3 * MINUTE;
    assert_troubles("key_refused a/;");
    ATTEMPT(NAMED, CLASS_UNAVAILABLE);
    assert_troubles("key_refused a/;breaker_open a/m;");
}

TEST(an_operator_who_takes_it_out_and_puts_it_back_clears_it)
{
    ATTEMPT(NAMED, CLASS_QUOTA);
    health_set_disabled(health, &config->upstreams[0], true, ++now_ms);
    assert_troubles("");
    health_set_disabled(health, &config->upstreams[0], false, ++now_ms);
    assert_troubles("");
    ATTEMPT(NAMED, CLASS_QUOTA);
    assert_troubles("quota_spent a/;");
}

TEST(a_full_table_keeps_its_keys)
{
    struct troubles troubles = {0};
    struct circumstances known = {.own_key = true, .runs_model = true, .model_named = true};
    troubles_note(&troubles, &(struct step){.verdict.class = CLASS_AUTH}, &known, 1);
    for (int i = 0; i < 2 * TROUBLES_MAX; i++) {
        struct step step = {.verdict = {.class = CLASS_NOT_FOUND, .status = 410}};
        snprintf(step.model, sizeof step.model, "%d", i);
        troubles_note(&troubles, &step, &known, 2 + i);
    }
    assert_int_equal(troubles.count, TROUBLES_MAX);
    assert_int_equal(troubles.items[0].kind, TROUBLE_KEY_REFUSED);
    troubles_free(&troubles);
}

TEST(a_model_is_retired_only_by_words_about_it_to_a_key_that_should_have_it)
{
    const struct circumstances named = {.runs_model = true, .model_named = true};
    static const struct {
        struct step step;
        size_t count;
    } cases[] = {
        {{.model = "gpt-3", .message = "The API deployment does not exist."}, 1},
        {{.model = "gpt-3", .message = "There is no gpt-3."}, 1},
        {{.model = "gpt-3", .verdict.code = "model_not_found"}, 1},
        {{.model = "gpt-3",
          .message = "No such item for this model.",
          .verdict.foreign_reasoning = true},
         0},
        {{.message = "No such model."}, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct troubles troubles = {0};
        struct step step = cases[i].step;
        step.verdict.class = CLASS_NOT_FOUND;
        troubles_note(&troubles, &step, &named, 1);
        assert_int_equal(troubles.count, cases[i].count);
        troubles_free(&troubles);
    }
    ATTEMPT(CLIENT_KEYS, CLASS_NOT_FOUND, .client_key = 7);
    assert_troubles("");
}

TEST(only_its_own_subject_ends_a_trouble_and_a_relapse_counts_anew)
{
    struct troubles troubles = {0};
    const struct circumstances key_1 = {1, .own_key = true, .runs_model = true,
                                        .model_named = true};
    const struct circumstances key_2 = {2, .own_key = true, .lookup = true};
    struct step refused = {.verdict.class = CLASS_AUTH};
    struct step gone = {.model = "m", .verdict = {CLASS_NOT_FOUND, .status = 410}};
    struct step success = {.model = "m", .started_ms = 20};
    troubles_note(&troubles, &refused, &key_1, 10);
    troubles_note(&troubles, &refused, &key_2, 10);
    troubles_note(&troubles, &gone, &key_1, 10);
    troubles_note(&troubles, &gone, &key_1, 15);
    assert_int_equal(troubles.count, 3);

    /* A client's own key, fetching a file. */
    troubles_note(&troubles, &success, &(struct circumstances){.key_id = 1}, 25);
    troubles_note(&troubles, &success, &key_2, 30);
    troubles_note(&troubles, &success, &key_2, 35);
    assert_int_equal(trouble_length_ms(&troubles.items[0], 100), 90);
    assert_int_equal(trouble_length_ms(&troubles.items[1], 100), 20);
    assert_int_equal(trouble_length_ms(&troubles.items[2], 100), 90);

    troubles_note(&troubles, &success, &key_1, 40);
    troubles_note(&troubles, &refused, &key_2, 60);
    assert_int_equal(trouble_length_ms(&troubles.items[0], 100), 30);
    assert_int_equal(trouble_length_ms(&troubles.items[1], 100), 40);
    assert_int_equal(trouble_length_ms(&troubles.items[2], 100), 30);
    troubles_free(&troubles);
}

TEST(a_list_of_sightings_keeps_them_all)
{
    struct sightings sightings = {0};
    for (int key = 0; key < 20; key++)
        sightings_add(&sightings, &(struct sighting){.key = key});
    for (int key = 0; key < 20; key++)
        assert_int_equal(sightings.items[key].key, key);
    free(sightings.items);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(CASE(a_key_stands_refused_until_it_works_or_is_replaced),
          CASE(what_a_client_gets_wrong_is_no_trouble),
          CASE(a_retired_model_stands_while_anybody_needs_it),
          CASE(failed_trials_do_not_restart_a_breakers_time),
          CASE(a_breaker_that_a_typo_opened_in_an_outage_lapses_before_it_alerts),
          CASE(an_injected_fault_is_marked_and_hides_no_real_one),
          CASE(an_operator_who_takes_it_out_and_puts_it_back_clears_it),
          CASE(a_full_table_keeps_its_keys),
          CASE(a_model_is_retired_only_by_words_about_it_to_a_key_that_should_have_it),
          CASE(only_its_own_subject_ends_a_trouble_and_a_relapse_counts_anew),
          CASE(a_list_of_sightings_keeps_them_all))
