#include "config/settings.h"

#include "base/alloc.h"
#include "config/values.h"

#include <assert.h>

#define FIELD(record, member) offsetof(record, member), sizeof(__typeof__(((record *)0)->member))
#define TOP(member) LEVEL_TOP, FIELD(struct config, member)
#define UPSTREAM(member) LEVEL_UPSTREAM, FIELD(struct upstream, member)
#define ROUTE(member) LEVEL_ROUTE, FIELD(struct route, member)
#define TARGET(member) LEVEL_TARGET, FIELD(struct target, member)
#define OPERATION(member) LEVEL_OPERATION, FIELD(struct operation, member)
#define PRICE(member) LEVEL_PRICE, FIELD(struct price, member)
#define TENANT(member) LEVEL_TENANT, FIELD(struct tenant, member)
#define HEALTH_POLICY(member) LEVEL_DEFAULTS | LEVEL_UPSTREAM, FIELD(struct policy, member)
#define POLICY(member) LEVEL_POLICY, FIELD(struct policy, member)
#define NO_FIELD(level) level, 0, 0

#define RANGE(low, high) .min = (low), .max = (high)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define ONLY(kind) .audience = FOR_##kind
#define NO_MCP .audience = NOT_FOR_MCP
#define RESTART .needs_restart = true
#define MONTH_MS (30 * 24 * 3600e3)
#define POSITIVE_TIME RANGE(1, MONTH_MS)
#define ANY_TIME RANGE(0, MONTH_MS)
#define KIB 1024.0
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

// clang-format off
const struct setting settings[] = {
    {"listen", &type_address, TOP(listen), "127.0.0.1:8400", RESTART,
     .help = "Where clients connect. Port 0 lets the system choose."},
    {"tls.cert", &type_file, TOP(tls.cert),
     .help = "PEM certificate chain; with `tls.key`, clients are served over HTTPS."},
    {"tls.key", &type_file, TOP(tls.key),
     .help = "PEM private key of `tls.cert`, not encrypted."},
    {"allow_anonymous", &type_bool, TOP(allow_anonymous), "false",
     .help = "Let anyone who reaches a `listen` beyond loopback spend the configured keys."},
    {"origins", &type_origins, TOP(origins),
     .help = "Web pages that may call from a browser."},
    {"credential_headers", &type_header_names, TOP(credential_headers),
     .help = "More request headers to treat as the client's credentials."},
    {"session_headers", &type_header_names, TOP(session_headers),
     .help = "Request headers to read as `Breakwater-Session`."},
    {"admin.listen", &type_address, TOP(admin.listen), "127.0.0.1:8401", RESTART,
     .help = "Where status, metrics and recent calls are served."},
    {"admin.token", &type_secret, TOP(admin.token),
     .help = "Bearer token for the admin port; required beyond loopback."},
    {"admin.read_token", &type_secret, TOP(admin.read_token),
     .help = "A second token, which can read the admin port and change nothing."},
    {"admin.faults", &type_bool, TOP(admin.faults), "false",
     .help = "Allow faults to be injected through the admin port."},
    {"workers", &type_count, TOP(workers), "auto", RANGE(1, MAX_WORKERS), .automatic = true,
     RESTART, .help = "Threads that serve calls; `auto` is one for each usable core."},
    {"drain", &type_duration, TOP(drain_ms), "30s", ANY_TIME,
     .help = "How long calls may go on after SIGTERM."},
    {"drain_delay", &type_duration, TOP(drain_delay_ms), "0s", ANY_TIME,
     .help = "How long new calls are still taken once SIGTERM has failed `/readyz`; `drain` "
             "starts after it."},
    {"log.level", &type_choice, TOP(log_level), "info", CHOICES("info", "warn"),
     .help = "`info` logs every call, `warn` only those that met a failure."},
    {"limits.body", &type_size, TOP(limits.body), "64MiB", RANGE(1, 4 * GIB),
     .help = "Largest request body."},
    {"limits.headers", &type_size, TOP(limits.headers), "64KiB", RANGE(256, 16 * MIB),
     .help = "Largest request line and headers, together."},
    {"limits.event", &type_size, TOP(limits.event), "16MiB", RANGE(256, GIB),
     .help = "Largest single event in a stream."},
    {"limits.memory", &type_size, TOP(limits.memory), "1GiB", RANGE(64 * KIB, 1024 * GIB),
     .help = "Bodies, events and unsent output held at once, over all calls."},
    {"limits.connections", &type_count, TOP(limits.connections), "auto", RANGE(1, 1e7),
     .automatic = true,
     .help = "Open client connections; `auto` follows the limit on file descriptors."},
    {"limits.client_timeout", &type_duration, TOP(limits.client_timeout_ms), "60s", POSITIVE_TIME,
     .help = "How long a client may stall while it sends or reads."},
    {"store.path", &type_file, TOP(store.path), RESTART,
     .help = "The SQLite file for keys, checkpoints and escalations. Unset: `breakwater.db` in "
             "`$STATE_DIRECTORY`, else `$XDG_STATE_HOME/breakwater`, else "
             "`~/.local/state/breakwater`. Not used with `redis`."},
    {"store.max_size", &type_size, TOP(store.max_size), "1GiB", RANGE(64 * KIB, 1024 * GIB),
     RESTART, .help = "How large that file may grow."},
    {"redis.url", &type_url, NO_FIELD(LEVEL_TOP), RESTART,
     .help = "Joins a fleet: `redis://HOST:6379/0`, or with `:PASSWORD@` or `USER:PASSWORD@` "
             "before the host."},
    {"redis.password", &type_secret, TOP(redis.password), RESTART,
     .help = "The password as it is, in place of a percent-encoded one in the URL."},
    {"redis.prefix", &type_route_name, TOP(redis.prefix), "breakwater", RESTART,
     .help = "Starts each key in Redis. Replicas with the same prefix are one fleet."},
    {"redis.lease", &type_duration, TOP(redis.lease_ms), "10s", RANGE(500, 600e3), RESTART,
     .help = "How long a replica that has gone silent keeps its calls' keys. Then a side effect "
             "under way counts as unknown."},
    {"otlp.url", &type_url, NO_FIELD(LEVEL_TOP),
     .help = "An OTLP/HTTP collector for traces; `/v1/traces` is added unless it is there."},
    {"otlp.headers", &type_headers, TOP(otlp.headers),
     .help = "Headers to set on each export."},
    {"otlp.sample", &type_percentage, TOP(otlp.sample), "100%", RANGE(0, 1),
     .help = "The share of calls that are traced."},
    {"notify.url", &type_url, NO_FIELD(LEVEL_TOP),
     .help = "A webhook that is posted each alert and escalation."},
    {"notify.headers", &type_headers, TOP(notify.headers),
     .help = "Headers to set on those posts."},
    {"notify.breaker_open_for", &type_duration, TOP(notify.breaker_open_for_ms), "5m", ANY_TIME,
     .help = "How long a breaker stays open before that is an alert."},
    {"budget.request_tokens", &type_count, TOP(budgets.request_tokens), RANGE(1, 1e15),
     .help = "Tokens for one call, over all its attempts."},
    {"budget.session_tokens", &type_count, TOP(budgets.session_tokens), RANGE(1, 1e15),
     .help = "Tokens for one session."},
    {"budget.session_retries", &type_count, TOP(budgets.session_retries), RANGE(0, 1e9),
     .help = "Retries for one session."},
    {"budget.session_time", &type_duration, TOP(budgets.session_time_ms), POSITIVE_TIME,
     .help = "How long after its first call a session may still make attempts."},
    {"budget.session_idle", &type_duration, TOP(budgets.session_idle_ms), "1h", POSITIVE_TIME,
     .help = "A session with no call for this long is abandoned, and forgotten."},
    {"budget.tpm", &type_count, TOP(budgets.tpm), RANGE(1, 1e12),
     .help = "Tokens a minute, over all tenants and providers."},
    {"tenants", &type_mapping, NO_FIELD(LEVEL_TOP),
     .help = "Who may call, by name. `\"*\"` stands for each other name in `Breakwater-Tenant`."},
    {"defaults", &type_mapping, NO_FIELD(LEVEL_TOP),
     .help = "Policy for every upstream."},
    {"upstreams", &type_mapping, NO_FIELD(LEVEL_TOP),
     .help = "Upstreams by name. With none, every preset, keyless."},
    {"routes", &type_list, NO_FIELD(LEVEL_TOP),
     .help = "Which calls go where. With none, each upstream is served at `/NAME`."},

    {"timeouts.connect", &type_duration, POLICY(timeouts.connect_ms), "5s", POSITIVE_TIME,
     .help = "To resolve the name, connect and finish the TLS handshake."},
    {"timeouts.first_token", &type_duration, POLICY(timeouts.first_token_ms), "3m", POSITIVE_TIME,
     .help = "Until a stream's first real content; keep-alives do not count."},
    {"timeouts.idle", &type_duration, POLICY(timeouts.idle_ms), "2m", POSITIVE_TIME,
     .help = "Silence in a stream after its first content."},
    {"timeouts.response", &type_duration, POLICY(timeouts.response_ms), POSITIVE_TIME,
     .help = "For a whole answer that is not streamed. Unset: 4m while another target is "
             "available, else 10m; 60s for tools."},
    {"retry.attempts", &type_count, POLICY(retry.attempts), "3", RANGE(1, MAX_ATTEMPTS),
     .help = "For each target, the first included."},
    {"retry.base_delay", &type_duration, POLICY(retry.base_delay_ms), "1s", ANY_TIME,
     .help = "The wait before the first retry."},
    {"retry.multiplier", &type_number, POLICY(retry.multiplier), "2", RANGE(1, 100),
     .help = "How much each wait grows over the last."},
    {"retry.max_delay", &type_duration, POLICY(retry.max_delay_ms), "30s", ANY_TIME,
     .help = "Where that growth stops."},
    {"retry.jitter", &type_choice, POLICY(retry.jitter), "full",
     CHOICES("full", "equal", "decorrelated", "none"),
     .help = "How waits are randomised, so that clients do not retry in step."},
    {"retry.max_retry_after", &type_duration, POLICY(retry.max_retry_after_ms), "60s", ANY_TIME,
     .help = "The longest retry hint that a call waits out."},
    {"retry.failover_wait", &type_duration, POLICY(retry.failover_wait_ms), "3s", ANY_TIME,
     .help = "How long a call stays with a failing target before it prefers the next."},
    {"retry.budget", &type_percentage, POLICY(retry.budget), "20%", RANGE(0, 20),
     .help = "Retries as a share of recent calls; 10 a second are always allowed."},
    {"retry.statuses", &type_statuses, POLICY(retry.statuses), CHOICES("retry", "failover", "stop"),
     .help = "What to do on a status from 400 to 599, whatever its class: `{409: retry}`."},
    {"breaker.failures", &type_count, HEALTH_POLICY(breaker.failures), "5", RANGE(1, 1e9),
     .help = "Failures in a row that open it, and the fewest that can open it by rate."},
    {"breaker.failure_rate", &type_percentage, HEALTH_POLICY(breaker.failure_rate), "50%",
     RANGE(0.001, 1),
     .help = "The share of failed attempts in `window` that opens it."},
    {"breaker.window", &type_duration, HEALTH_POLICY(breaker.window_ms), "60s", POSITIVE_TIME,
     .help = "How far back `failure_rate` looks."},
    {"breaker.cooldown", &type_duration, HEALTH_POLICY(breaker.cooldown_ms), "30s", POSITIVE_TIME,
     .help = "How long it stays open before a trial call."},
    {"breaker.successes", &type_count, HEALTH_POLICY(breaker.successes), "2", RANGE(1, 1e6),
     .help = "Good trial calls that close it."},
    {"breaker.scope", &type_choice, HEALTH_POLICY(breaker.scope), "model",
     CHOICES("model", "upstream"),
     .help = "One breaker for each model of an upstream, or one for all of it."},
    {"breaker.probe", &type_probe_path, HEALTH_POLICY(breaker.probe),
     .help = "A GET that must succeed before a real call is risked as a trial."},
    {"bulkhead.concurrency", &type_limit, HEALTH_POLICY(bulkhead.concurrency), RANGE(1, 1e7),
     .help = "Attempts under way at one upstream. Unset: no limit."},
    {"bulkhead.queue", &type_count, HEALTH_POLICY(bulkhead.queue), "1000", RANGE(0, 1e6),
     .help = "Calls that may wait for one upstream; under `defaults`, for one tenant too."},
    {"bulkhead.wait", &type_duration, HEALTH_POLICY(bulkhead.wait_ms), "10s", ANY_TIME,
     .help = "How long each of them may wait."},
    {"throttle.rpm", &type_limit, HEALTH_POLICY(throttle.rpm), RANGE(1, 1e9),
     .help = "Requests a minute, for each key and model."},
    {"throttle.tpm", &type_limit, HEALTH_POLICY(throttle.tpm), RANGE(1, 1e12),
     .help = "Tokens a minute, for each key and model."},
    {"throttle.learn", &type_bool, HEALTH_POLICY(throttle.learn), "true",
     .help = "Keep under the limits that the provider's headers state."},
    {"stream.head_wait", &type_duration, POLICY(stream.head_wait_ms), "20s", ANY_TIME,
     .help = "How long the response head is held back for real content."},
    {"stream.buffer", &type_bool, POLICY(stream.buffer), "false",
     .help = "Deliver only complete streams, so that a cut anywhere is retried unseen."},
    {"stream.on_cut", &type_choice, POLICY(stream.on_cut), "error", CHOICES("error", "resume"),
     .help = "Whether a stream that dies after delivering text ends in an error or is continued."},

    {"url", &type_url, NO_FIELD(LEVEL_UPSTREAM),
     .help = "The base URL. A query in it goes with every request. Required without a preset."},
    {"api", &type_choice, UPSTREAM(api),
     CHOICES("openai", "openai-chat", "anthropic", "gemini", "mcp", "http"),
     .help = "What it speaks; `openai-chat` has no Responses API. Required without a preset."},
    {"preset", &type_preset, UPSTREAM(preset),
     .help = "Take `url` and `api` from this preset. Unset: the upstream's name, if it is one."},
    {"key", &type_secret, UPSTREAM(key),
     .help = "The API key, sent in place of the client's credentials."},
    {"keys", &type_secrets, UPSTREAM(keys),
     .help = "A pool of up to 64 keys, in place of `key`."},
    {"key_file", &type_file, UPSTREAM(key_file),
     .help = "A file that holds the key; read again when it changes."},
    {"key_header", &type_header_name, UPSTREAM(key_header),
     .help = "The header for the key. Unset: the API's own. `Authorization` adds `Bearer`."},
    {"key_query", &type_parameter, UPSTREAM(key_query),
     .help = "A query parameter for the key, instead of a header."},
    {"forward_credentials", &type_forwarding, UPSTREAM(forward_credentials),
     .help = "Whether it gets the client's credentials. Unset: only as a keyless first target "
             "of the client's own API."},
    {"headers", &type_headers, UPSTREAM(headers),
     .help = "Headers to set on every request."},
    {"drop_headers", &type_header_names, UPSTREAM(drop_headers),
     .help = "Client headers that it does not get."},
    {"prices", &type_prices, UPSTREAM(prices),
     .help = "A price for each model pattern; the first match counts."},
    {"tls.ca", &type_file, UPSTREAM(tls.ca),
     .help = "PEM certificates to trust for this upstream."},
    {"tls.cert", &type_file, UPSTREAM(tls.cert),
     .help = "PEM client certificate."},
    {"tls.key", &type_file, UPSTREAM(tls.key),
     .help = "PEM private key of `tls.cert`, not encrypted."},
    {"proxy", &type_proxy, UPSTREAM(proxy),
     .help = "An HTTP or SOCKS proxy. Unset: the proxy variables decide."},
    {"operations", &type_list, NO_FIELD(LEVEL_UPSTREAM),
     .help = "Contracts for its requests; the first that matches applies."},

    {"match", &type_match, OPERATION(path), NO_MCP,
     .help = "`POST /invoices`; without a method, any. `*` stays in a segment, `**` is any number "
             "of them. Required."},
    {"tool", &type_text, OPERATION(tool), ONLY(MCP),
     .help = "The tool's name on this server; `*` and `?` are wildcards. Required."},
    {"when", &type_conditions, OPERATION(when),
     .help = "Patterns that fields of the body, or a tool's arguments, must all match: "
             "`{/action: \"get*\"}`."},
    {"name", &type_route_name, OPERATION(name),
     .help = "In logs, metrics and errors. Unset: `match`, or the tool's name."},
    {"repeat", &type_repeat, OPERATION(repeat), CHOICES("safe", "keyed", "never"),
     .help = "Whether it may be sent again: freely, under the same key, or not. Unset: the method "
             "decides, or the tool's annotations."},
    {"idempotency_header", &type_header_name, OPERATION(idempotency_header), "Idempotency-Key",
     .help = "Where the upstream takes the key."},
    {"dedupe", &type_dedupe, OPERATION(dedupe), "false",
     .help = "Derive a key from the session and the payload, or the named fields of it."},
    {"remember", &type_lifetime, OPERATION(remember_ms), "24h", RANGE(1, 12 * MONTH_MS),
     .help = "How long a key and its answer are kept; `off` only passes keys on."},
    {"verify.get", &type_url_template, OPERATION(verify.get), NO_MCP,
     .help = "A request that tells whether it happened: `/invoices?ref={body.ref}`."},
    {"verify.tool", &type_text, OPERATION(verify.tool), ONLY(MCP),
     .help = "A tool that tells whether it happened."},
    {"verify.arguments", &type_json_template, OPERATION(verify.arguments), ONLY(MCP),
     .help = "That tool's arguments: `{ref: \"{body.ref}\"}`."},
    {"verify.found", &type_pointer, OPERATION(verify.found),
     .help = "Where the answer has the record if it happened. Unset: 2xx is yes and 404 is no. "
             "Required with `verify.tool`."},
    {"verify.settle", &type_duration, OPERATION(verify.settle_ms), "1s", ANY_TIME,
     .help = "The wait before asking, for a slow write to land."},
    {"stale", &type_lifetime, OPERATION(stale_ms), "off", RANGE(1, 12 * MONTH_MS),
     .help = "How old a last good answer may be, to be served when all else fails."},
    {"fallback", &type_bool, OPERATION(fallback), "true",
     .help = "`false` uses only the route's first target."},
    {"annotate", &type_bool, OPERATION(annotate), "true",
     .help = "Say in the body too that an answer is degraded, not only in headers."},
    {"request_schema", &type_schema, OPERATION(request_schema),
     .help = "A JSON Schema that the body or arguments must meet before they are sent."},
    {"response_schema", &type_schema, OPERATION(response_schema),
     .help = "A JSON Schema that a successful answer must meet."},

    {"input", &type_number, PRICE(input), RANGE(0, 1e9), .required = true,
     .help = "For a million prompt tokens."},
    {"cached_input", &type_number, PRICE(cached_input), RANGE(0, 1e9),
     .help = "For a million read from the prompt cache. Unset: as `input`."},
    {"cache_write", &type_number, PRICE(cache_write), RANGE(0, 1e9),
     .help = "For a million written to the prompt cache. Unset: as `input`."},
    {"output", &type_number, PRICE(output), "0", RANGE(0, 1e9),
     .help = "For a million generated tokens, reasoning included."},

    {"path", &type_route_path, ROUTE(path), .required = true,
     .help = "The start of the request's path, in whole segments."},
    {"name", &type_route_name, ROUTE(name),
     .help = "In logs and metrics. Unset: the path, numbered where routes share one."},
    {"host", &type_host, ROUTE(host),
     .help = "Match only requests to this host name."},
    {"apis", &type_choice_set, ROUTE(apis), CHOICES("openai", "anthropic", "gemini", "http"),
     .help = "Match only clients that speak one of these."},
    {"models", &type_texts, ROUTE(models),
     .help = "Match only these models; `*` and `?` are wildcards."},
    {"to", &type_list, NO_FIELD(LEVEL_ROUTE), .required = true,
     .help = "The targets, best first: each an upstream's name or a mapping."},
    {"deadline", &type_duration, ROUTE(deadline_ms), "1h", POSITIVE_TIME,
     .help = "For the whole call, with every attempt and wait."},
    {"hedge", &type_hedge, ROUTE(hedge_ms), "off", POSITIVE_TIME, .automatic = true,
     .help = "After this long with no content, a repeatable call also starts on the next target. "
             "`auto` is the observed p95."},
    {"recover.context", &type_choice, ROUTE(recover.context), "failover",
     CHOICES("failover", "compress", "off"),
     .help = "For a prompt that is too large: try the other targets; also compress it if none "
             "can take it; or return the error at once."},
    {"recover.summarize_with", &type_mapping, NO_FIELD(LEVEL_ROUTE),
     .help = "A target whose summary replaces the turns that compression drops."},
    {"recover.reflections", &type_count, ROUTE(recover.reflections), "0", RANGE(0, 10),
     .help = "How often each target is asked to correct an answer that breaks the request's own "
             "schemas."},
    {"checkpoint", &type_bool, ROUTE(checkpoint), "false",
     .help = "Store the answer to each call with a session and a step, and replay it."},
    {"escalate", &type_bool, ROUTE(escalate), "false",
     .help = "Open an escalation for every final failure, not only for an unknown outcome."},

    {"upstream", &type_reference, NO_FIELD(LEVEL_TARGET), .required = true,
     .help = "The upstream's name."},
    {"model", &type_text, TARGET(model), ONLY(MODELS),
     .help = "The model to ask for. Unset: the client's."},
    {"path", &type_target_path, TARGET(path),
     .help = "Follows the upstream's `url` in place of the request's path; may hold `{model}` "
             "and a query."},
    {"stream_path", &type_target_path, TARGET(stream_path), NO_MCP,
     .help = "The same, for streamed requests. Unset: `path`."},
    {"note", &type_prose, TARGET(note),
     .help = "Added to the system prompt; for a tool, to the notice that it stood in."},
    {"tools", &type_tool_names, TARGET(tools), ONLY(MCP),
     .help = "This server's name for each tool that the client knows by another: "
             "`{search: find}`."},
    {"set", &type_json_fields, TARGET(set), NO_MCP,
     .help = "Top-level body fields to add or replace, after translation."},
    {"drop", &type_field_names, TARGET(drop), NO_MCP,
     .help = "Top-level body fields to remove, after translation."},
    {"drop_tools", &type_texts, TARGET(drop_tools), ONLY(MODELS),
     .help = "Hosted tools that this target may go without."},
    {"max_input_tokens", &type_count, TARGET(max_input_tokens), RANGE(1, 1e9), ONLY(MODELS),
     .help = "Skip this target for prompts estimated to be larger."},
    {"same_vectors", &type_bool, TARGET(same_vectors), "false", ONLY(MODELS),
     .help = "It may serve embeddings under another model name."},
    {"weight", &type_count, TARGET(weight), RANGE(1, 1e6),
     .help = "Neighbouring targets with weights share their place, in proportion."},
    {"last_resort", &type_bool, TARGET(last_resort), "false",
     .help = "Use it only after failures, never because others are full."},

    {"key", &type_secret, TENANT(key),
     .help = "What it sends as its API key, or in `Breakwater-Key`. Unset: it names itself in "
             "`Breakwater-Tenant`."},
    {"routes", &type_texts, TENANT(routes),
     .help = "The names of the routes that it may use. Unset: all."},
    {"concurrency", &type_count, TENANT(concurrency), RANGE(1, 1e7),
     .help = "Calls under way at once."},
    {"rpm", &type_count, TENANT(rpm), RANGE(1, 1e9),
     .help = "Calls a minute."},
    {"tpm", &type_count, TENANT(tpm), RANGE(1, 1e12),
     .help = "Tokens a minute."},
    {"tokens_per_day", &type_count, TENANT(tokens_per_day), RANGE(1, 1e15),
     .help = "Tokens from one 00:00 UTC to the next; kept in the store."},
    {"retries_per_minute", &type_count, TENANT(retries_per_minute), RANGE(0, 1e9),
     .help = "Retries a minute, over all its calls."},
};
// clang-format on

const size_t setting_count = COUNT_OF(settings);
static_assert(COUNT_OF(settings) <= SETTINGS_MAX, "raise SETTINGS_MAX");

void list_write_separator(size_t index, bool last, struct buffer *out)
{
    if (index > 0)
        buffer_append_text(out, last ? " or " : ", ");
}

void setting_write_value(const struct setting *setting, const void *record, struct buffer *out)
{
    if (setting->type->write)
        setting->type->write(setting, (const char *)record + setting->offset, out);
}

void setting_write_range(const struct setting *setting, struct buffer *out)
{
    for (size_t i = 0; setting->choices && setting->choices[i]; i++) {
        list_write_separator(i, !setting->choices[i + 1], out);
        buffer_append_text(out, setting->choices[i]);
    }
    if (setting->type->write_number) {
        setting->type->write_number(setting->min, out);
        buffer_append_text(out, " to ");
        setting->type->write_number(setting->max, out);
    }
    if (setting->automatic)
        buffer_append_text(out, ", or auto");
}

void levels_write(unsigned levels, struct buffer *out)
{
    static const char *const places[] = {
        "the top level", "defaults", "an upstream", "an operation",
        "a route",       "a target", "a price",     "a tenant",
    };
    size_t written = 0;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (levels & (1U << i)) {
            list_write_separator(written++, levels >> i == 1, out);
            buffer_append_text(out, places[i]);
        }
    }
}
