#include "base/alloc.h"
#include "base/random.h"
#include "policy/timeout_advice.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void each_finding_starts_at_its_threshold(void **state)
{
    (void)state;
    static const struct {
        struct timeout_evidence evidence; /* timeout, samples, p99, timeouts */
        struct timeout_advice advice;
    } cases[] = {
        {{180000, 19, 900, 0}, {FINDING_TOO_FEW_SAMPLES, 0}},
        {{0, 500, 900, 0}, {FINDING_TOO_FEW_SAMPLES, 0}},
        {{180000, 20, 900, 0}, {FINDING_TOO_HIGH, 10000}},
        {{180000, 20, 17000, 0}, {FINDING_TOO_HIGH, 60000}},
        {{180000, 20, 18000, 0}, {FINDING_FINE, 0}},
        {{15000, 500, 5, 0}, {FINDING_FINE, 0}},
        {{10000, 500, 8000, 0}, {FINDING_FINE, 0}},
        {{10000, 500, 8100, 0}, {FINDING_TOO_LOW, 30000}},
        {{10000, 500, 14000, 0}, {FINDING_TOO_LOW, 45000}},
        {{600000, 500, 590000, 0}, {FINDING_TOO_LOW, 1800000}},
        {{10000, 19, 4000, 1}, {FINDING_FINE, 0}},
        {{10000, 198, 4000, 2}, {FINDING_FINE, 0}},
        {{10000, 197, 4000, 2}, {FINDING_REACHED, 20000}},
        {{10000, 90, 9000, 10}, {FINDING_REACHED, 30000}},
        {{180000, 90, 900, 10}, {FINDING_REACHED, 600000}},
        {{2000, 0, 123456, 20}, {FINDING_REACHED, 5000}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct timeout_advice advice = timeout_advise(&cases[i].evidence);
        if (advice.finding != cases[i].advice.finding ||
            advice.suggested_ms != cases[i].advice.suggested_ms)
            fail_msg("case %zu: %s, %lld ms", i, timeout_finding_name(advice.finding),
                     (long long)advice.suggested_ms);
    }
}

static void following_the_advice_ends_it(void **state)
{
    (void)state;
    struct random random = {7};
    for (int i = 0; i < 20000; i++) {
        struct timeout_evidence evidence = {
            .timeout_ms = random_between(&random, 1, INT64_C(1) << random_between(&random, 1, 23)),
            .samples = 100,
            .p99_ms = random_between(&random, 1, INT64_C(1) << random_between(&random, 1, 22)),
        };
        struct timeout_advice advice = timeout_advise(&evidence);
        if (advice.finding == FINDING_FINE)
            continue;
        assert_int_equal(advice.suggested_ms > evidence.timeout_ms,
                         advice.finding == FINDING_TOO_LOW);
        evidence.timeout_ms = advice.suggested_ms;
        assert_int_equal(timeout_advise(&evidence).finding, FINDING_FINE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_finding_starts_at_its_threshold),
        cmocka_unit_test(following_the_advice_ends_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
