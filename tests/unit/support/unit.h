/* unit.h: cmocka with the headers that it needs, and the assertions that most tests want. */
#pragma once
#include "base/alloc.h"
#include "base/buffer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

#define assert_bytes(actual, expected)          \
    do {                                        \
        char *copy_ = bytes_copy(actual);       \
        assert_string_equal(copy_, (expected)); \
        free(copy_);                            \
    } while (0)
