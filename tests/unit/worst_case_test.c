#include "policy/worst_case.h"
#include "support/config_text.h"
#include "support/unit.h"

#define ONE "to: [openai], "
#define TWO "to: [openai, groq], "
#define QUICK "timeouts: {response: 10s, first_token: 2s}, "
#define S INT64_C(1000)
#define M (60 * S)

TEST(figures_match_those_worked_out_by_hand)
{
    static const struct {
        const char *route;
        bool streamed;
        int64_t total_ms;
        int attempts;
        bool cut;
        int64_t last_reached_ms;
    } cases[] = {
        {ONE, false, 3 * (10 * M) + 1 * S + 2 * S, 3, false, 0},
        {ONE, true, 3 * (3 * M) + 1 * S + 2 * S, 3, false, 0},
        /* Only the first attempt has another target to spare; each wait passes during the next. */
        {TWO, false, 4 * M + 5 * (10 * M), 6, false, 4 * M},
        {TWO, true, 6 * (3 * M), 6, false, 3 * M},
        {"to: [openai, groq, gemini]", false, 60 * M, 8, true, 8 * M},
        {"to: [tool]", false, 3 * M + 1 * S + 2 * S, 3, false, 0},
        {ONE QUICK "retry: {attempts: 1}", false, 10 * S, 1, false, 0},
        {ONE QUICK "retry: {attempts: 5, max_delay: 3s}", true, (10 + 1 + 2 + 3 + 3) * S, 5, false,
         0},
        {ONE QUICK "retry: {attempts: 4, jitter: decorrelated, max_delay: 20s}", true,
         (8 + 3 + 9 + 20) * S, 4, false, 0},
        /* 0-2 and 2-4; then 12-14 and 14-16, each ten seconds after its own failure. */
        {TWO QUICK "retry: {attempts: 2, base_delay: 10s}", true, 16 * S, 4, false, 2 * S},
        {ONE QUICK "retry: {attempts: 1}, deadline: 10s", false, 10 * S, 1, false, 0},
        {ONE QUICK "retry: {attempts: 1}, deadline: 9s", false, 9 * S, 1, true, 0},
        {ONE QUICK "deadline: 15s", false, 15 * S, 2, true, 0},
        {ONE QUICK "retry: {base_delay: 20s}, deadline: 15s", false, 15 * S, 1, true, 0},
        {TWO QUICK "deadline: 10s", false, 10 * S, 1, true, -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer yaml = {0};
        buffer_printf(&yaml,
                      "upstreams: {openai, groq, gemini, tool: {url: 'http://t.test', api: http}}\n"
                      "routes: [{path: /, %s}]",
                      cases[i].route);
        struct config *config = config_text_load(buffer_text(&yaml), NULL);
        struct worst_case worst = worst_case_of(config->routes, cases[i].streamed);
        int64_t reached_ms = worst.reached_ms[config->routes->target_count - 1];
        if (worst.total_ms != cases[i].total_ms || worst.attempts != cases[i].attempts ||
            worst.cut_by_deadline != cases[i].cut || reached_ms != cases[i].last_reached_ms)
            fail_msg("%s: %lld ms, %d attempts, cut %d, last target at %lld ms", cases[i].route,
                     (long long)worst.total_ms, worst.attempts, worst.cut_by_deadline,
                     (long long)reached_ms);
        config_release(config);
        buffer_free(&yaml);
    }
}

TEST(a_contract_decides_how_often_a_hung_tool_is_asked)
{
    static const struct {
        const char *first, *second;
        enum repeat by_method;
        int attempts;
        int64_t total_ms;
    } cases[] = {
        {"repeat: never", "match: /other", REPEAT_SAFE, 1, 10 * S},
        {"repeat: keyed", "match: /other", REPEAT_NEVER, 2, 21 * S},
        {"repeat: never, verify: {get: /y, settle: 2s}", "match: /other", REPEAT_NEVER, 1, 22 * S},
        {"name: x", "match: /other", REPEAT_NEVER, 1, 10 * S},
        {"name: x", "match: /other", REPEAT_SAFE, 4, 40 * S},
        {"repeat: safe, fallback: false", "match: /other", REPEAT_NEVER, 2, 21 * S},
        {"repeat: safe", "match: /**, repeat: safe, retry: {attempts: 1}", REPEAT_NEVER, 3, 30 * S},
        {"repeat: safe", "match: /**, repeat: keyed", REPEAT_NEVER, 2, 21 * S},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer yaml = {0};
        buffer_printf(&yaml,
                      "defaults: {timeouts: {response: 10s}, retry: {attempts: 2}}\n"
                      "upstreams:\n"
                      "  a: {url: 'http://a.test', api: http, operations: [{match: /x, %s}]}\n"
                      "  b: {url: 'http://b.test', api: http, operations: [{%s}]}\n"
                      "routes: [{path: /, to: [a, b]}]",
                      cases[i].first, cases[i].second);
        struct config *config = config_text_load(buffer_text(&yaml), NULL);
        struct worst_case worst =
            worst_case_under(config->routes, config->upstreams->operations, cases[i].by_method);
        if (worst.total_ms != cases[i].total_ms || worst.attempts != cases[i].attempts)
            fail_msg("case %zu: %lld ms, %d attempts", i, (long long)worst.total_ms,
                     worst.attempts);
        config_release(config);
        buffer_free(&yaml);
    }
}

RUN_TESTS(cmocka_unit_test(figures_match_those_worked_out_by_hand),
          cmocka_unit_test(a_contract_decides_how_often_a_hung_tool_is_asked))
