/* Files that are too large, too deep, or damaged at random. */
#include "base/random.h"
#include "config/document.h"
#include "config/files.h"
#include "policy/worst_case.h"
#include "support/config_text.h"
#include "support/unit.h"

#include <glob.h>

#define SET "routes: [{path: /, to: [{upstream: openai, set: {a: "
#define SET_END "}}]}]"
enum { SET_DEPTH = 6, MUTANTS = 400 };

static void repeat(struct buffer *out, const char *text, size_t count)
{
    while (count-- > 0)
        buffer_append_text(out, text);
}

TEST(the_file_has_a_size_limit)
{
    struct buffer yaml = {0};
    repeat(&yaml, "#      \n", DOCUMENT_MAX_BYTES / 8);
    config_release(config_text_load(buffer_text(&yaml), NULL));
    buffer_append_char(&yaml, '\n');
    config_text_refused(buffer_text(&yaml), NULL, 0, "is larger than 4 MiB");
    buffer_free(&yaml);
}

static const char *nested(size_t depth, struct buffer *yaml)
{
    yaml->len = 0;
    buffer_append_text(yaml, SET);
    repeat(yaml, "[", depth - SET_DEPTH);
    repeat(yaml, "]", depth - SET_DEPTH);
    buffer_append_text(yaml, SET_END);
    return buffer_text(yaml);
}

TEST(nesting_has_a_limit)
{
    struct buffer yaml = {0};
    config_release(config_text_load(nested(DOCUMENT_MAX_DEPTH, &yaml), NULL));
    config_text_refused(nested(DOCUMENT_MAX_DEPTH + 1, &yaml), NULL, 1, "deeper than 64 levels");
    config_text_refused(nested(1000000, &yaml), NULL, 1, "deeper than 64 levels");
    buffer_free(&yaml);
}

/* Each anchor holds the one before it, width times. */
static void refuse_aliases(const char *first, int anchors, int width, const char *words)
{
    struct buffer yaml = {0};
    buffer_printf(&yaml, SET "[&a0 %s", first);
    for (int i = 1; i < anchors; i++) {
        buffer_printf(&yaml, ", &a%d [", i);
        for (int n = 0; n < width; n++)
            buffer_printf(&yaml, "*a%d, ", i - 1);
        buffer_append_char(&yaml, ']');
    }
    buffer_append_text(&yaml, "]" SET_END);
    config_text_refused(buffer_text(&yaml), NULL, 1, words);
    buffer_free(&yaml);
}

TEST(aliases_count_at_their_full_size)
{
    struct buffer text = {0};
    repeat(&text, "x", 100000);
    refuse_aliases("x", 30, 10, "counting each use of an alias");
    refuse_aliases(buffer_text(&text), 2, 200, "counting each use of an alias");
    refuse_aliases("x", 100, 1, "deeper than 64 levels");
    config_text_refused(SET "&a [*a]" SET_END, NULL, 1, "has no finished anchor");
    buffer_free(&text);
}

TEST(variables_count_at_their_full_size)
{
    struct buffer variable = {0};
    struct buffer yaml = {0};
    buffer_append_text(&variable, "A=");
    repeat(&variable, "x", 100000);
    buffer_append_text(&yaml, SET "'");
    repeat(&yaml, "${A}", 200);
    buffer_append_text(&yaml, "'" SET_END);
    config_text_refused(buffer_text(&yaml), ENVIRONMENT((char *)buffer_text(&variable)), 0,
                        "variables add more than 16 MiB");
    buffer_free(&variable);
    buffer_free(&yaml);
}

TEST(a_route_has_at_most_sixteen_targets)
{
    struct buffer yaml = {0};
    buffer_append_text(&yaml, "routes:\n- path: /\n  to:\n");
    repeat(&yaml, "  - openai\n", MAX_TARGETS);
    config_release(config_text_load(buffer_text(&yaml), NULL));
    repeat(&yaml, "  - openai\n", 1);
    config_text_refused(buffer_text(&yaml), NULL, 3, "has 17 targets; give 1 to 16");
    buffer_free(&yaml);
}

TEST(thousands_of_upstreams_and_routes_load)
{
    enum { COUNT = 5000 };
    struct buffer yaml = {0};
    buffer_append_text(&yaml, "upstreams:\n");
    for (int i = 0; i < COUNT; i++)
        buffer_printf(&yaml, "  u%d: {preset: openai}\n", i);
    buffer_append_text(&yaml, "routes:\n");
    for (int i = 0; i < COUNT; i++)
        buffer_printf(&yaml, "  - {path: /v1, models: [m%d], to: [u%d]}\n", i, i);
    struct config *config = config_text_load(buffer_text(&yaml), NULL);
    assert_string_equal(config->routes[COUNT - 1].name, "/v1#5000");
    assert_string_equal(config->routes[COUNT - 1].targets[0].upstream->name, "u4999");
    config_release(config);
    buffer_free(&yaml);
}

static size_t below(struct random *random, size_t limit)
{
    return (size_t)(random_next(random) % limit);
}

static void mutate(struct buffer *text, struct random *random)
{
    static const char *const pieces[] = {
        "",      "\n", "  ",     "\t",  ": ",   "- ",       "{",     "}",
        "[",     "]",  ",",      "\"",  "'",    "#",        "&a ",   "*a",
        "<<: ",  "${", "${A:-}", "~",   "null", "''",       "{}",    "[]",
        "---\n", "? ", "!",      "|\n", "-1",   "0",        "1e999", "99999999999999999999",
        "%",     "/",  "..",     "@",   "\xFF", "\xC3\xA9",
    };
    struct bytes old = buffer_bytes(text);
    size_t at = below(random, old.len + 1);
    size_t cut = below(random, 4);
    struct bytes piece = bytes_of(pieces[below(random, COUNT_OF(pieces))]);
    const char *value = bytes_find(bytes_skip(old, at), BYTES(": "));
    if (below(random, 4) == 0) {
        piece = bytes_take(bytes_skip(old, below(random, old.len + 1)), below(random, 60));
    } else if (value && below(random, 3) > 0) {
        /* A whole new value mostly leaves the YAML valid, and so reaches the settings' readers. */
        at = (size_t)(value - old.data) + 2;
        struct bytes rest = bytes_skip(old, at);
        cut = bytes_split(&rest, '\n').len;
    }
    struct buffer changed = {0};
    buffer_append(&changed, bytes_take(old, at));
    buffer_append(&changed, piece);
    buffer_append(&changed, bytes_skip(old, at + cut));
    buffer_free(text);
    *text = changed;
}

/* What config.h promises to the rest of the program. */
static void assert_sound(const struct config *config)
{
    for (const struct route *route = config->routes; route < config->routes + config->route_count;
         route++) {
        assert_true(route->name && route->path && !bytes_ends_with(bytes_of(route->path), "/"));
        assert_in_range(route->target_count, 1, MAX_TARGETS);
        for (size_t i = 0; i < route->target_count; i++) {
            const struct upstream *upstream = route->targets[i].upstream;
            assert_true(bytes_starts_with(bytes_of(upstream->origin), "http"));
            assert_true(upstream->base_path && upstream->query && upstream->proxy);
            assert_true(!upstream->key_header != !upstream->key_query);
            assert_int_equal(route->is_tool, upstream_is_tool(upstream));
            assert_in_range(route->targets[i].policy.retry.attempts, 1, MAX_ATTEMPTS);
        }
        assert_in_range(worst_case_of(route, false).total_ms, 1, route->deadline_ms);
    }
}

/* True if it loaded. */
static bool try_mutant(struct bytes original, struct random *random)
{
    char *const *environment = ENVIRONMENT(
        "OPENAI_API_KEY=hunter2", "ANTHROPIC_API_KEY=hunter2", "GEMINI_API_KEY=hunter2",
        "SEARCH_API_KEY=hunter2", "AZURE_OPENAI_API_KEY=hunter2", "AZURE_OPENAI_RESOURCE=r",
        "AWS_BEARER_TOKEN_BEDROCK=hunter2", "GOOGLE_CLOUD_PROJECT=p");
    struct buffer text = {0};
    struct buffer errors = {0};
    buffer_append(&text, original);
    for (size_t left = 1 + below(random, 3); left > 0; left--)
        mutate(&text, random);
    struct config *config = config_text_try(buffer_bytes(&text), environment, &errors);
    bool loaded = config != NULL;
    assert_int_equal(loaded, errors.len == 0);
    assert_null(strstr(buffer_text(&errors), "hunter2"));
    for (struct bytes rest = buffer_bytes(&errors); rest.len > 0;)
        assert_true(bytes_starts_with(bytes_split(&rest, '\n'), config_text_folder()));
    if (config)
        assert_sound(config);
    config_release(config);
    buffer_free(&text);
    buffer_free(&errors);
    return loaded;
}

TEST(a_damaged_example_is_refused_or_sound)
{
    const char *seed = getenv("SEED");
    struct random random = {seed ? strtoull(seed, NULL, 10) : 1};
    glob_t examples;
    assert_int_equal(glob("conf/examples/*.yaml", 0, NULL, &examples), 0);
    config_text_write("vertex-token", BYTES("hunter2"));
    size_t loaded = 0;
    for (size_t i = 0; i < examples.gl_pathc; i++) {
        struct buffer original = {0};
        assert_int_equal(file_read(examples.gl_pathv[i], DOCUMENT_MAX_BYTES, &original), 0);
        for (int n = 0; n < MUTANTS; n++)
            loaded += try_mutant(buffer_bytes(&original), &random);
        buffer_free(&original);
    }
    size_t tried = examples.gl_pathc * MUTANTS;
    assert_in_range(loaded, tried / 20, tried - tried / 20);
    globfree(&examples);
}

RUN_TESTS(cmocka_unit_test(the_file_has_a_size_limit), cmocka_unit_test(nesting_has_a_limit),
          cmocka_unit_test(aliases_count_at_their_full_size),
          cmocka_unit_test(variables_count_at_their_full_size),
          cmocka_unit_test(a_route_has_at_most_sixteen_targets),
          cmocka_unit_test(thousands_of_upstreams_and_routes_load),
          cmocka_unit_test(a_damaged_example_is_refused_or_sound))
