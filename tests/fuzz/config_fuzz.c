/* The config loader. Parts: the YAML, every file that it names beside itself, and the variable V.
 * It reaches no real file: see support/files.h. */
#include "config/effective.h"
#include "support/files.h"
#include "support/fuzz.h"

/* What config.h promises the rest of the program. */
static void check_policy(const struct policy *policy)
{
    REQUIRE(policy->retry.attempts >= 1 && policy->retry.attempts <= MAX_ATTEMPTS);
    REQUIRE(policy->retry.multiplier >= 1 && policy->retry.base_delay_ms >= 0);
    REQUIRE(policy->breaker.failures >= 1 && policy->breaker.successes >= 1);
    REQUIRE(policy->breaker.failure_rate > 0 && policy->breaker.failure_rate <= 1);
    REQUIRE(policy->breaker.window_ms > 0 && policy->breaker.cooldown_ms > 0);
    REQUIRE(!policy->breaker.probe || policy->breaker.probe[0] == '/');
    for (size_t i = 0; i < policy->retry.statuses.count; i++)
        REQUIRE(policy->retry.statuses.items[i].status >= 400 &&
                policy->retry.statuses.items[i].status <= 599);
}

static void check_url_part(const char *part)
{
    for (const char *letter = part; letter && *letter; letter++)
        REQUIRE_OF(bytes_of(part), (unsigned char)*letter > ' ' && *letter != 0x7F);
}

static void check_upstream(const struct upstream *upstream)
{
    REQUIRE(upstream->name[0] && strlen(upstream->name) < NAME_SIZE);
    REQUIRE(bytes_starts_with(bytes_of(upstream->origin), "http"));
    REQUIRE(!bytes_ends_with(bytes_of(upstream->base_path), "/"));
    check_url_part(upstream->origin);
    check_url_part(upstream->base_path);
    check_url_part(upstream->query);
    REQUIRE(!upstream->key_header != !upstream->key_query);
    REQUIRE(header_value_is_valid(bytes_of(upstream->key)));
    for (size_t i = 0; i < upstream->headers.count; i++)
        REQUIRE(header_name_is_valid(bytes_of(upstream->headers.items[i].name)) &&
                header_value_is_valid(bytes_of(upstream->headers.items[i].value)));
    for (size_t i = 0; i < upstream->operation_count; i++) {
        const struct verification *verify = &upstream->operations[i].verify;
        REQUIRE(!verify->get || (verify->get[0] == '/' && !verify->tool));
        if (verify->tool)
            REQUIRE_OBJECT(bytes_of(verify->arguments));
    }
    check_policy(&upstream->policy);
}

static void check_route(const struct route *route)
{
    REQUIRE(route->name[0] && strlen(route->name) < NAME_SIZE);
    REQUIRE(route->target_count >= 1 && route->target_count <= MAX_TARGETS);
    REQUIRE(route->deadline_ms > 0 && !bytes_ends_with(bytes_of(route->path), "/"));
    for (size_t i = 0; i < route->target_count; i++) {
        const struct target *target = &route->targets[i];
        REQUIRE(upstream_is_tool(target->upstream) == route->is_tool);
        check_url_part(target->path);
        check_policy(&target->policy);
        for (size_t j = 0; j < target->set.count; j++)
            REQUIRE_JSON(bytes_of(target->set.items[j].value));
    }
}

static void check_config(const struct config *config)
{
    for (size_t i = 0; i < config->upstream_count; i++)
        check_upstream(&config->upstreams[i]);
    for (size_t i = 0; i < config->route_count; i++)
        check_route(&config->routes[i]);
    struct buffer text = {0};
    REQUIRE(effective_may_follow(config, config, &text));
    effective_write(config, &text);
    REQUIRE_OBJECT(buffer_bytes(&text));
    buffer_free(&text);
}

/* Each problem is one line that names its file, and cannot steer a terminal. */
static void check_errors(struct bytes errors)
{
    REQUIRE(bytes_ends_with(errors, "\n"));
    for (struct bytes rest = errors; rest.len > 0;) {
        struct bytes line = bytes_split(&rest, '\n');
        REQUIRE_OF(line, bytes_starts_with(line, "/fuzz/breakwater.yaml:"));
        for (size_t i = 0; i < line.len; i++)
            REQUIRE_OF(line, (unsigned char)line.data[i] >= ' ');
    }
}

void fuzz(struct input *input)
{
    /* Were the loader's calls not redirected, every input would be refused, and nothing tested. */
    static const struct config *proof;
    proof = proof ? proof : load_fixture("");

    struct bytes yaml = input_next_part(input);
    struct bytes beside = input_next_part(input);
    struct bytes value = input_next_part(input);
    struct buffer variable = {0};
    buffer_printf(&variable, "V=%.*s", BYTES_ARG(value));
    buffer_text(&variable);
    char *environment[] = {variable.data, "HOME=/fuzz", "KEY=dummy", NULL};
    struct buffer errors = {0};
    const struct config *config = load_from_memory(yaml, beside, environment, &errors);
    if (config) {
        REQUIRE_OF(buffer_bytes(&errors), errors.len == 0);
        check_config(config);
        config_release(config);
    } else {
        check_errors(buffer_bytes(&errors));
    }
    buffer_free(&errors);
    buffer_free(&variable);
}
