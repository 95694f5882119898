/* The URLs of Redis and the trace collector, as people write them. */
#include "support/config_text.h"
#include "support/unit.h"

static char *const environment[] = {NULL};

static const char *or_none(const char *text)
{
    return text ? text : "-";
}

static void redis_is(const char *text, const char *expected)
{
    const struct config *config = config_text_load(text, environment);
    struct buffer found = {0};
    buffer_printf(&found, "%s %d %d %s %s", or_none(config->redis.host), config->redis.port,
                  (int)config->redis.database, or_none(config->redis.user),
                  or_none(config->redis.password));
    assert_string_equal(buffer_text(&found), expected);
    buffer_free(&found);
    config_release(config);
}

TEST(redis_urls_name_the_server_and_the_account)
{
    redis_is("redis: {url: 'redis://cache'}", "cache 6379 0 - -");
    redis_is("redis: {url: 'REDIS://cache:7000/3/'}", "cache 7000 3 - -");
    redis_is("redis: {url: 'valkey://[::1]:7000/'}", "::1 7000 0 - -");
    redis_is("redis: {url: 'redis://:p%2Fw@cache'}", "cache 6379 0 - p/w");
    redis_is("redis: {url: 'redis://word@cache'}", "cache 6379 0 - word");
    redis_is("redis: {url: 'redis://me:a:b@c@cache'}", "cache 6379 0 me a:b@c");
    redis_is("redis: {url: 'redis://me@cache', password: 'a/b#'}", "cache 6379 0 me a/b#");
    redis_is("redis: {url: '${REDIS_URL:-}'}", "- 0 0 - -");
}

static void traces_go_to(const char *text, const char *path)
{
    const struct config *config = config_text_load(text, environment);
    assert_string_equal(config->otlp.upstream->base_path, path);
    config_release(config);
}

TEST(the_traces_path_is_added_once)
{
    traces_go_to("otlp: {url: 'http://localhost:4318/'}", "/v1/traces");
    traces_go_to("otlp: {url: 'http://localhost:4318/v1/traces/'}", "/v1/traces");
    traces_go_to("otlp: {url: 'https://localhost/otlp'}", "/otlp/v1/traces");
}

RUN_TESTS(cmocka_unit_test(redis_urls_name_the_server_and_the_account),
          cmocka_unit_test(the_traces_path_is_added_once))
