/* `breakwater check`: loads a config as start-up would, and shows what it amounts to. */
#include "api/request.h"
#include "cli/check_live.h"
#include "cli/check_warnings.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "config/presets.h"
#include "config/values.h"
#include "policy/worst_case.h"

#include <stdio.h>
#include <unistd.h>

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* Appends "name value" to a list of such, unless the setting has no value to show. */
static void list_setting(const struct setting *setting, const void *record, const char *separator,
                         struct buffer *list)
{
    struct buffer value = {0};
    setting_write_value(setting, record, &value);
    const char *dot = strchr(setting->name, '.');
    bool is_opt_in = setting->type == &type_bool || bytes_is(buffer_bytes(&value), "off") ||
                     bytes_starts_with(bytes_of(setting->name), "recover.");
    bool mere_default = !setting_is_policy(setting) && setting->fallback &&
                        bytes_is(buffer_bytes(&value), setting->fallback) && is_opt_in;
    if (value.len > 0 && !mere_default)
        say(list, "%s%s %s", list->len ? separator : "",
            dot && setting_is_policy(setting) ? dot + 1 : setting->name, buffer_text(&value));
    buffer_free(&value);
}

/* The settings that only a route, or only a target, has. */
static void list_own_settings(enum level level, const void *record, struct buffer *list)
{
    for (size_t row = 0; row < setting_count; row++)
        if (settings[row].levels == level)
            list_setting(&settings[row], record, "; ", list);
}

static void list_policy(const struct route *route, const struct target *target, const char *group,
                        struct buffer *list)
{
    for (size_t row = 0; row < setting_count; row++)
        if (setting_is_policy(&settings[row]) &&
            bytes_starts_with(bytes_of(settings[row].name), group))
            list_setting(&settings[row], &target->policy, ", ", list);
    if (strcmp(group, "timeouts") != 0 || target->policy.timeouts.response_ms > 0)
        return;
    int64_t alone_ms = response_timeout_ms(target, false);
    int64_t usual_ms = response_timeout_ms(target, route->target_count > 1);
    say(list, ", response %s", duration_text(usual_ms).text);
    if (usual_ms != alone_ms)
        say(list, " (%s with no other target left)", duration_text(alone_ms).text);
}

static bool limits_anything(const struct target *target, const char *group)
{
    const struct throttle_policy *throttle = &target->policy.throttle;
    if (strcmp(group, "throttle") == 0)
        return throttle->rpm || throttle->tpm || !throttle->learn;
    return strcmp(group, "bulkhead") != 0 || target->policy.bulkhead.concurrency;
}

/* What differs from base; with none, all of it. */
static void print_policy(const struct route *route, const struct target *target,
                         const struct target *base, struct buffer *out)
{
    static const char *const groups[] = {"timeouts", "retry",    "breaker", "stream",
                                         "bulkhead", "throttle", NULL};
    size_t shown = 0;
    size_t same = 0;
    for (const char *const *group = groups; *group; group++) {
        if (!limits_anything(target, *group) && !(base && limits_anything(base, *group)))
            continue;
        struct buffer own = {0};
        struct buffer first = {0};
        list_policy(route, target, *group, &own);
        list_policy(route, base ? base : target, *group, &first);
        if (base && bytes_equal(buffer_bytes(&own), buffer_bytes(&first))) {
            same++;
        } else {
            buffer_printf(out, "     %s%-9s %s\n", target->operation ? "  " : "", *group,
                          buffer_text(&own));
            shown++;
        }
        buffer_free(&own);
        buffer_free(&first);
    }
    if (same > 0 && !target->operation)
        buffer_printf(out, "     %spolicy as target 1\n", shown ? "other " : "");
}

static void write_figures(const struct worst_case *worst, struct buffer *out)
{
    say(out, ": an error after %s and %d attempt%s%s", duration_text(worst->total_ms).text,
        worst->attempts, plural((size_t)worst->attempts),
        worst->cut_by_deadline ? ", at the deadline" : "");
}

static void print_worst_under(const struct route *route, const struct operation *operation,
                              struct buffer *out)
{
    /* With no method named, a repeatable request may be among those that it takes. */
    struct worst_case worst = worst_case_under(
        route, operation,
        operation->method ? repeat_of_method(bytes_of(operation->method)) : REPEAT_SAFE);
    say(out, "       worst case");
    write_figures(&worst, out);
    say_end(out);
}

static void print_contract(const struct route *route, const struct target *target,
                           const struct target *variant, struct buffer *out)
{
    const struct operation *operation = variant->operation;
    const char *method = operation->method ? operation->method : "*";
    say(out, "     operation %s %s", operation->tool ? "tool" : method,
        operation->tool ? operation->tool : operation->path);
    /* The heading has said these. */
    struct operation rest = *operation;
    rest.tool = NULL;
    rest.name = rest.name && strchr(rest.name, ' ') ? NULL : rest.name;
    if (rest.repeat != STATED_KEYED && strcmp(rest.idempotency_header, "Idempotency-Key") == 0)
        rest.idempotency_header = NULL;
    struct buffer list = {0};
    bool verifies = operation->verify.get || operation->verify.tool;
    for (size_t row = 0; row < setting_count; row++)
        if (settings[row].levels == LEVEL_OPERATION &&
            (verifies || !bytes_starts_with(bytes_of(settings[row].name), "verify.")))
            list_setting(&settings[row], &rest, "; ", &list);
    buffer_printf(out, ": %s\n", buffer_text(&list));
    buffer_free(&list);
    print_policy(route, variant, target, out);
    if (target == route->targets)
        print_worst_under(route, operation, out);
}

static void print_target(const struct route *route, size_t index, struct buffer *out)
{
    const struct target *target = &route->targets[index];
    const struct upstream *upstream = target->upstream;
    const char *path = upstream_path_is_public(upstream) ? upstream->base_path : "/...";
    say(out, "  %zu. %s: %s at %s%s, %s%s", index + 1, upstream->name,
        upstream_api_name(upstream->api), upstream->origin, path,
        upstream->has_credentials ? "with its own credentials" : "with no key of its own",
        *upstream->proxy ? ", through a proxy" : "");
    say_end(out);
    struct buffer own = {0};
    list_own_settings(LEVEL_TARGET, target, &own);
    if (own.len > 0)
        buffer_printf(out, "     %s\n", buffer_text(&own));
    buffer_free(&own);
    print_policy(route, target, index > 0 ? route->targets : NULL, out);
    for (size_t i = 0; i < upstream->operation_count; i++)
        print_contract(route, target, &target->variants[i], out);
}

static void print_worst_case(const struct route *route, bool streamed, struct buffer *out)
{
    struct worst_case worst = worst_case_of(route, streamed);
    bool has_contracts = route->targets->upstream->operation_count > 0;
    say(out, "  Worst case%s%s", has_contracts ? " without a contract" : "",
        streamed ? ", streamed" : "");
    write_figures(&worst, out);
    if (route->target_count > 1 && worst.reached_ms[1] >= 0)
        say(out, "; target 2 is tried after %s", duration_text(worst.reached_ms[1]).text);
    say_end(out);
}

static void print_route(const struct route *route, struct buffer *out)
{
    struct buffer match = {0};
    say(&match, "path %s", *route->path ? route->path : "/");
    if (route->host)
        say(&match, "; host %s", route->host);
    list_own_settings(LEVEL_ROUTE, route, &match);
    if (route->recover.summary_route)
        say(&match, "; recover.summarize_with %s",
            route->recover.summary_route->targets->upstream->name);
    buffer_printf(out, "\nRoute %s: %s\n", route->name, buffer_text(&match));
    buffer_free(&match);
    for (size_t i = 0; i < route->target_count; i++)
        print_target(route, i, out);
    print_worst_case(route, false, out);
    if (!route->is_tool)
        print_worst_case(route, true, out);
}

static void print_tenants(const struct config *config, struct buffer *out)
{
    struct buffer list = {0};
    for (size_t row = 0; row < setting_count; row++)
        if (bytes_starts_with(bytes_of(settings[row].name), "budget.") && !settings[row].fallback)
            list_setting(&settings[row], config, "; ", &list);
    if (list.len > 0)
        buffer_printf(out, "\nBudgets: %s\n", buffer_text(&list));
    for (size_t i = 0; i < config->tenant_count; i++) {
        const struct tenant *tenant = &config->tenants[i];
        list.len = 0;
        say(&list, "%s", tenant->key ? "with a key" : "with no key, so anyone may call as it");
        list_own_settings(LEVEL_TENANT, tenant, &list);
        buffer_printf(out, "%sTenant %s: %s\n", i ? "" : "\n", tenant->name, buffer_text(&list));
    }
    buffer_free(&list);
}

/* Origins only: a path may be the secret. */
static void print_services(const struct config *config, struct buffer *out)
{
    if (config->notify.upstream)
        buffer_printf(out, "\nAlerts and escalations: to %s\n", config->notify.upstream->origin);
    if (config->otlp.upstream)
        buffer_printf(out, "\nTraces: %g%% of calls, to %s\n", config->otlp.sample * 100,
                      config->otlp.upstream->origin);
    if (config->redis.host)
        buffer_printf(out, "\nFleet: Redis at %s, port %d, database %lld, prefix %s\n",
                      config->redis.host, config->redis.port, (long long)config->redis.database,
                      config->redis.prefix);
}

static void flush(struct buffer *text, FILE *stream)
{
    fputs(buffer_text(text), stream);
    fflush(stream);
    buffer_free(text);
}

static void print_config(const struct config *config)
{
    struct buffer out = {0};
    say(&out, "%s is valid: %zu upstream%s, %zu route%s, on %s://%s (admin http://%s)",
        config->file ? config->file : "The built-in config", config->upstream_count,
        plural(config->upstream_count), config->route_count, plural(config->route_count),
        config->tls.cert ? "https" : "http", config->listen.text, config->admin.listen.text);
    say_end(&out);
    if (config->only_presets)
        buffer_append_text(
            &out, "It lists no upstreams, so it has every preset, with each client's own key.\n");
    for (size_t i = 0; i < config->route_count; i++) {
        print_route(&config->routes[i], &out);
        flush(&out, stdout);
    }
    print_tenants(config, &out);
    print_services(config, &out);
    buffer_append_text(&out, "\nIn the worst case every target hangs. Retry hints and a slowly "
                             "flowing stream can add to it, up to the deadline.\n");
    flush(&out, stdout);
    for (size_t i = 0; i < config->route_count; i++) {
        check_warn(&config->routes[i], &out);
        flush(&out, stderr);
    }
    for (size_t i = 0; i < config->upstream_count; i++) {
        check_warn_of_contracts(&config->upstreams[i], &out);
        flush(&out, stderr);
    }
}

int command_check(const struct options *options)
{
    struct buffer errors = {0};
    const struct config *config = config_load(options->config_file, environ, &errors);
    flush(&errors, stderr);
    if (!config)
        return EXIT_USAGE;
    print_config(config);
    int status = options->live ? check_live(config) : EXIT_FINE;
    config_release(config);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fputs("breakwater: the report could not be written to standard output\n", stderr);
    return EXIT_FAILED;
}
