/* Draws a seed's configs, and loads them from YAML as the daemon does. */
#include "../unit/support/config_text.h"
#include "world.h"

#include <inttypes.h>

static int64_t maybe(enum feature feature, int64_t value)
{
    bool sought = world.constants.all_at_once && (feature == HEDGING || feature == RESUMING);
    return has(feature) && (sought || chance(70)) ? value : 0;
}

void draw_constants(void)
{
    int percent = (int)ONE_OF(20, 50, 50, 80, 95);
    for (int i = 0; i < FEATURE_COUNT; i++)
        world.features |=
            (unsigned)chance(i == LITTLE_MEMORY || i == SHUTDOWN ? percent / 3 : percent) << i;
    percent = (int)ONE_OF(15, 40, 90);
    for (int i = 0; i < CONDUCT_COUNT; i++)
        world.conducts |= (unsigned)(i == ANSWER || chance(percent)) << i;

    struct constants *fixed = &world.constants;
    fixed->all_at_once = chance(8);
    if (fixed->all_at_once)
        world.features |= 1U << HEDGING | 1U << TRANSLATION | 1U << RESUMING | 1U << TENANTS |
                          1U << BUDGETS | 1U << RELOADS;
    fixed->models = (int)ONE_OF(1, 2, 2, MODELS, MODELS);
    fixed->sound = has(SOUND_UPSTREAM) && fixed->models > 1 ? below(fixed->models) : -1;
    for (int i = 0; i < UPSTREAMS; i++) {
        fixed->apis[i] =
            i == SUMMARIZER   ? API_OPENAI_CHAT
            : i >= FIRST_TOOL ? (has(MCP) ? API_MCP : API_HTTP)
            : i > 0 && !has(TRANSLATION)
                ? fixed->apis[0]
                : (enum upstream_api)ONE_OF(API_OPENAI, API_OPENAI_CHAT, API_ANTHROPIC);
        fixed->keys[i] = 1 + (int)maybe(POOLS, between(1, MOST_KEYS - 1));
        fixed->rpm[i] = i == fixed->sound ? 0 : maybe(THROTTLES, between(5, MOST_RPM));
    }
    fixed->window_ms = ONE_OF(2000, 10000, 60000);
    fixed->max_retry_after_ms = ONE_OF(3000, 10000, 60000);
    fixed->memory = has(LITTLE_MEMORY) ? between(64, 160) * 1024 : 1 << 30;
    fixed->tenant_rpm = maybe(TENANTS, between(30, 600));
    fixed->tenant_daily_tokens = has(TENANTS) ? maybe(BUDGETS, between(3000, 60000)) : 0;
    fixed->tenant_retries = maybe(TENANTS, ONE_OF(0, 0, 1, 6, 60)) - 1;
    fixed->request_tokens = maybe(BUDGETS, ONE_OF(0, 300, 1000, 5000));
    fixed->session_tokens = maybe(BUDGETS, between(500, 5000));
    fixed->session_retries = maybe(BUDGETS, between(1, 8)) - 1;
    fixed->session_time_ms = maybe(BUDGETS, ONE_OF(0, 0, 10000, 60000));
    if (fixed->all_at_once) {
        fixed->tenant_rpm = 600;
        fixed->tenant_retries = 200;
        fixed->tenant_daily_tokens = 50000;
    }
}

static void write_limit(struct buffer *yaml, const char *key, int64_t value, const char *unit)
{
    if (value > 0)
        buffer_printf(yaml, "%s: %" PRId64 "%s, ", key, value, unit);
}

static void write_spending_limits(const struct setup *setup, struct buffer *yaml)
{
    const struct constants *fixed = &world.constants;
    buffer_append_text(yaml, "budget: {");
    write_limit(yaml, "request_tokens", fixed->request_tokens, "");
    write_limit(yaml, "session_tokens", fixed->session_tokens, "");
    write_limit(yaml, "session_time", fixed->session_time_ms, "ms");
    write_limit(yaml, "tpm", maybe(BUDGETS, ONE_OF(0, 0, 20000)), "");
    if (fixed->session_retries >= 0)
        buffer_printf(yaml, "session_retries: %" PRId64 ", ", fixed->session_retries);
    buffer_append_text(yaml, "session_idle: 1d}\n");
    for (int i = 0; has(TENANTS) && i < TENANT_COUNT; i++) {
        buffer_printf(yaml, "%s  %s: {", i ? "" : "tenants:\n", i ? "\"*\"" : "t0");
        write_limit(yaml, "concurrency", setup->tenant_concurrency, "");
        write_limit(yaml, "rpm", fixed->tenant_rpm, "");
        write_limit(yaml, "tokens_per_day", fixed->tenant_daily_tokens, "");
        if (fixed->tenant_retries >= 0)
            buffer_printf(yaml, "retries_per_minute: %" PRId64, fixed->tenant_retries);
        buffer_append_text(yaml, "}\n");
    }
}

static void write_defaults(const struct setup *setup, struct buffer *yaml)
{
    static const char *const jitters[] = {"full", "equal", "decorrelated", "none"};
    buffer_append_text(yaml, "defaults:\n  timeouts: {");
    write_limit(yaml, "first_token", ONE_OF(1500, 4000, 30000), "ms");
    write_limit(yaml, "idle", ONE_OF(1000, 5000), "ms");
    write_limit(yaml, "response", ONE_OF(0, 2000, 6000), "ms");
    buffer_append_text(yaml, "connect: 500ms}\n  bulkhead: {");
    write_limit(yaml, "queue", ONE_OF(1, 4, 1000), "");
    write_limit(yaml, "wait", ONE_OF(300, 3000, 10000), "ms");
    buffer_append_text(yaml, "}\n  retry: {");
    write_limit(yaml, "attempts", setup->attempts, "");
    write_limit(yaml, "base_delay", ONE_OF(10, 200, 1000), "ms");
    write_limit(yaml, "failover_wait", ONE_OF(1, 500, 3000), "ms");
    write_limit(yaml, "max_retry_after", world.constants.max_retry_after_ms, "ms");
    buffer_printf(yaml, "jitter: %s}\n", jitters[below(COUNT_OF(jitters))]);
    buffer_printf(yaml, "  stream: {head_wait: %" PRId64 "ms, buffer: %s, on_cut: %s}\n",
                  setup->head_wait_ms, setup->buffer ? "true" : "false",
                  setup->resume ? "resume" : "error");
}

static void write_upstream(const struct setup *setup, int i, struct buffer *yaml)
{
    const struct constants *fixed = &world.constants;
    buffer_printf(yaml, "  u%d:\n    url: http://u%d-%d.test/v1\n    api: %s\n    %s", i, i,
                  setup->upstreams[i].edition, upstream_api_name(fixed->apis[i]),
                  fixed->keys[i] > 1 ? "keys: [" : "key: ");
    for (int key = 0; key < fixed->keys[i]; key++)
        buffer_printf(yaml, "%sdummy-secret-%d", key ? ", " : "", key);
    buffer_printf(yaml, "%s\n    breaker: {", fixed->keys[i] > 1 ? "]" : "");
    write_limit(yaml, "failures", setup->upstreams[i].failures, "");
    write_limit(yaml, "cooldown", setup->upstreams[i].cooldown_ms, "ms");
    write_limit(yaml, "window", fixed->window_ms, "ms");
    write_limit(yaml, "successes", between(1, 3), "");
    write_limit(yaml, "failure_rate", ONE_OF(30, 50, 100), "%");
    buffer_printf(yaml, "%s}\n    bulkhead: {", maybe(PROBES, 1) ? "probe: /health" : "");
    write_limit(yaml, "concurrency", setup->upstreams[i].concurrency, "");
    buffer_append_text(yaml, "}\n    throttle: {");
    write_limit(yaml, "rpm", fixed->rpm[i], "");
    write_limit(yaml, "tpm", fixed->rpm[i] ? ONE_OF(0, 0, 10000) : 0, "");
    buffer_append_text(yaml, "}\n");
    if (fixed->apis[i] == API_MCP)
        buffer_printf(
            yaml,
            "    operations:\n"
            "      - {tool: read, repeat: safe, stale: %s, response_schema: {required: [ref]}}\n"
            "      - {tool: keyed, repeat: keyed}\n"
            "      - tool: verified\n"
            "        verify: {tool: find, arguments: {find: \"{body.ref}\"}, found: /data/0}\n",
            has(RECORDS) ? "1h" : "off");
    if (fixed->apis[i] != API_HTTP)
        return;
    buffer_printf(
        yaml,
        "    operations:\n"
        "      - {match: GET /read, stale: %s, response_schema: {required: [ref]}}\n"
        "      - {match: POST /keyed, repeat: keyed}\n"
        "      - match: POST /verified\n"
        "        repeat: never\n"
        "        verify: {get: \"/find?ref={body.ref}\", found: /data/0, settle: 200ms}\n",
        has(RECORDS) ? "1h" : "off");
}

static void write_route(const struct setup *setup, int first, int count, struct buffer *yaml)
{
    bool of_models = first < FIRST_TOOL;
    buffer_printf(yaml, "  - path: %s\n    deadline: %" PRId64 "ms\n    escalate: %s\n",
                  of_models ? "/v1" : "/tools", setup->deadline_ms,
                  setup->escalate ? "true" : "false");
    if (setup->hedge_ms == HEDGE_AUTO)
        buffer_append_text(yaml, "    hedge: auto\n");
    else if (setup->hedge_ms)
        buffer_printf(yaml, "    hedge: %" PRId64 "ms\n", setup->hedge_ms);
    if (of_models)
        buffer_printf(yaml, "    recover: {reflections: %" PRId64 ", context: %s%s}\n",
                      setup->reflections, setup->compress ? "compress" : "failover",
                      setup->compress && has(SUMMARIES)
                          ? ", summarize_with: {upstream: u5, model: small}"
                          : "");
    buffer_append_text(yaml, "    to:\n");
    for (int place = 0; place < count; place++) {
        int upstream = setup->order[first + place];
        buffer_printf(yaml, "      - {upstream: u%d", upstream);
        /* The first of these names takes a prefill. */
        if (of_models)
            buffer_printf(yaml, ", model: %s",
                          world.constants.apis[upstream] != API_ANTHROPIC ? "gpt-5"
                          : upstream % 2 == 0                             ? "claude-sonnet-4-5"
                                                                          : "claude-sonnet-5");
        if (setup->weighted && count > 1 && place < 2)
            buffer_printf(yaml, ", weight: %d", 1 + below(3));
        else if (setup->last_resort && place > 0 && place == count - 1)
            buffer_append_text(yaml, ", last_resort: true");
        buffer_append_text(yaml, "}\n");
    }
}

static const struct config *load(const struct setup *setup)
{
    struct buffer yaml = {0};
    buffer_printf(&yaml, "store: {path: store.db}\nlimits: {memory: %" PRId64 "}\n",
                  world.constants.memory);
    write_spending_limits(setup, &yaml);
    write_defaults(setup, &yaml);
    buffer_append_text(&yaml, "upstreams:\n");
    for (int i = 0; i < UPSTREAMS; i++)
        write_upstream(setup, i, &yaml);
    buffer_append_text(&yaml, "routes:\n");
    write_route(setup, 0, world.constants.models, &yaml);
    write_route(setup, FIRST_TOOL, SUMMARIZER - FIRST_TOOL, &yaml);
    trace_bytes(NULL, "config", buffer_bytes(&yaml));
    struct buffer errors = {0};
    const struct config *config = config_text_try(buffer_bytes(&yaml), (char *[]){NULL}, &errors);
    REQUIRE(config, "config", NULL, "%s", buffer_text(&errors));
    buffer_free(&errors);
    buffer_free(&yaml);
    return config;
}

static void shuffle(int *places, int count)
{
    for (int i = 1; i < count; i++) {
        int other = below(i + 1);
        int moved = places[other];
        places[other] = places[i];
        places[i] = moved;
    }
}

const struct setup *draw_setup(void)
{
    struct setup *setup = &world.setups[world.setup_count++];
    setup->from_ms = now_ms();
    for (int i = 0; i < UPSTREAMS; i++) {
        int edition = setup == world.setups ? 0 : setup[-1].upstreams[i].edition + chance(10);
        struct server *server = &world.servers[i][edition];
        server->upstream = i;
        setup->upstreams[i].edition = edition;
        setup->upstreams[i].failures = server->failures = ONE_OF(2, 5, 5, 12, 1000);
        setup->upstreams[i].cooldown_ms = server->cooldown_ms = ONE_OF(700, 3000, 15000);
        setup->upstreams[i].concurrency =
            i == world.constants.sound ? 0 : maybe(BULKHEADS, between(1, 6));
        server->run = 0;
        server->lively_ms = now_ms();
    }
    for (int i = 0; i < SUMMARIZER; i++)
        setup->order[i] = i;
    shuffle(setup->order, world.constants.models);
    shuffle(setup->order + FIRST_TOOL, SUMMARIZER - FIRST_TOOL);
    setup->weighted = maybe(WEIGHTS, 1);
    setup->last_resort = maybe(LAST_RESORT, 1);
    setup->buffer = maybe(BUFFERING, chance(40));
    setup->resume = maybe(RESUMING, 1);
    setup->compress = maybe(COMPRESSION, 1);
    setup->escalate = maybe(RECORDS, chance(30));
    setup->hedge_ms = maybe(HEDGING, ONE_OF(20, 100, 100, 600, HEDGE_AUTO));
    setup->reflections = maybe(REFLECTION, between(1, 2));
    setup->attempts = between(1, 4);
    setup->deadline_ms = has(DEADLINES) ? ONE_OF(700, 3000, 20000) : 600000;
    setup->head_wait_ms = ONE_OF(0, 150, 2000, 20000, 20000);
    setup->tenant_concurrency = maybe(TENANTS, between(1, 12));
    setup->config = load(setup);
    return setup;
}

bool is_fallback(const struct setup *setup, int upstream)
{
    const int *order = setup->order + (upstream < FIRST_TOOL ? 0 : FIRST_TOOL);
    return upstream != order[0] && !(setup->weighted && upstream == order[1]);
}
