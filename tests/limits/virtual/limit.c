#include "limit.h"

static void try_one(void **state)
{
    const struct limit *limit = *state;
    int64_t sizes[] = {limit->size, limit->size + limit->slack + 1, 10 * limit->size};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int64_t expected = i > 0 && limit->all_or_nothing ? 0 : limit->size;
        int64_t taken = limit->offer(limit, sizes[i]);
        if (llabs(taken - expected) > limit->slack)
            fail_msg("Of %lld it took %lld, not %lld.", (long long)sizes[i], (long long)taken,
                     (long long)expected);
    }
}

int limits_try(const struct limit *limits, size_t count, char **arguments)
{
    struct CMUnitTest *tests = alloc_zeroed(count, sizeof *tests);
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){
            .name = limits[i].name, .test_func = try_one, .initial_state = (void *)&limits[i]};
    if (arguments[1])
        cmocka_set_test_filter(arguments[1]);
    int failures = _cmocka_run_group_tests("limits", tests, count, NULL, NULL);
    free(tests);
    return failures != 0;
}
