/* The official JSON Schema test suite, as Debian installs it. SCHEMA_SUITE names a folder of a
 * newer one to run as well, such as tests/draft2020-12. */
#include "base/scan.h"
#include "schema/schema.h"
#include "support/schema_text.h"
#include "support/unit.h"

#include <glob.h>
#include <stdio.h>

#define SUITE "/usr/share/json-schema-test-suite/tests/"
#define DRAFT_7 "http://json-schema.org/draft-07/schema#"

struct score {
    int passed;
    int failed;
    int refused; /* their schema needs what is documented as unsupported */
};

static void add_draft(struct bytes schema, const char *draft, struct buffer *out)
{
    if (draft && scan_kind(schema) == SCAN_OBJECT && !scan_member(schema, "$schema").len) {
        buffer_printf(out, "{\"$schema\":\"%s\"%s", draft, scan_is_empty(schema) ? "" : ",");
        schema = bytes_skip(schema, 1);
    }
    buffer_append(out, schema);
}

static void run_group(struct bytes group, const char *draft, struct score *score)
{
    struct buffer text = {0};
    struct buffer problem = {0};
    add_draft(scan_member(group, "schema"), draft, &text);
    struct schema *schema = schema_compile(buffer_bytes(&text), &problem);
    bool refused = strstr(buffer_text(&problem), "points to another document") ||
                   strstr(buffer_text(&problem), "more than one possible target");
    struct bytes test;
    for (struct scan_cursor walk = scan_array(scan_member(group, "tests"));
         scan_next_item(&walk, &test);) {
        struct schema_report report;
        bool valid = scan_is_true(scan_member(test, "valid"));
        if (refused) {
            score->refused++;
        } else if (schema &&
                   schema_check(schema, scan_member(test, "data"), &report) ==
                       (valid ? SCHEMA_VALID : SCHEMA_INVALID) &&
                   (valid || strcmp(report.faults[0].problem, "does not fit the schema") != 0)) {
            score->passed++;
        } else {
            score->failed++;
            print_error("%.*s, %.*s %s\n", BYTES_ARG(scan_member(group, "description")),
                        BYTES_ARG(scan_member(test, "description")), buffer_text(&problem));
        }
    }
    schema_release(schema);
    buffer_free(&text);
    buffer_free(&problem);
}

static struct score run_files(const char *pattern, const char *draft)
{
    struct score score = {0};
    glob_t files;
    assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct buffer text = {0};
        struct bytes group;
        append_whole_file(files.gl_pathv[i], &text);
        struct scan_cursor walk = scan_array(buffer_bytes(&text));
        while (scan_next_item(&walk, &group))
            run_group(group, draft, &score);
        assert_int_equal(walk.status, SCAN_OK);
        buffer_free(&text);
    }
    globfree(&files);
    print_message("%s: %d passed, %d failed, %d refused\n", pattern, score.passed, score.failed,
                  score.refused);
    return score;
}

static void expect_passes(const char *pattern, int at_least)
{
    struct score score = run_files(pattern, DRAFT_7);
    assert_int_equal(score.failed, 0);
    assert_in_range(score.passed, at_least, INT32_MAX);
}

TEST(draft_7_passes)
{
    expect_passes(SUITE "draft7/*.json", 404);
}

TEST(draft_6_passes_as_draft_7)
{
    expect_passes(SUITE "draft6/*.json", 386);
}

TEST(big_numbers_are_exact)
{
    expect_passes(SUITE "draft7/optional/bignum.json", 9);
}

TEST(another_suite_passes)
{
    const char *folder = getenv("SCHEMA_SUITE");
    if (!folder) {
        skip();
        return;
    }
    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/*.json", folder);
    assert_int_equal(run_files(pattern, strstr(folder, "draft7") ? DRAFT_7 : NULL).failed, 0);
}

RUN_TESTS(cmocka_unit_test(draft_7_passes), cmocka_unit_test(draft_6_passes_as_draft_7),
          cmocka_unit_test(big_numbers_are_exact), cmocka_unit_test(another_suite_passes))
