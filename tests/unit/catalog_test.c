#include "state/catalog.h"
#include "support/api_text.h"

#include <pthread.h>

#define READS "'annotations':{'readOnlyHint':true}"
#define NEEDS(field) "{'type':'object','required':['" field "']}"
#define LIST(tools) "{'tools':[" tools "]}"

static enum repeat repeat_at(struct catalog *catalog, uint64_t audience, const char *name,
                             int64_t now_ms)
{
    struct listed_tool tool = catalog_find(catalog, audience, bytes_of(name), now_ms);
    schema_release(tool.input);
    schema_release(tool.output);
    return tool.repeat;
}

TEST(annotations_hold_for_their_audience_and_pages_add_up)
{
    struct catalog *catalog = catalog_new(1);
    catalog_learn(catalog, 1, quoted(LIST("{'name':'\\u0061'," READS "},5,{}")), 0);
    catalog_learn(catalog, 1,
                  quoted(LIST("{'name':'b','annotations':{'idempotentHint':true}},"
                              "{'name':'c','annotations':{'readOnlyHint':'true'}}")),
                  0);
    assert_int_equal(repeat_at(catalog, 1, "a", 0), REPEAT_SAFE);
    assert_int_equal(repeat_at(catalog, 1, "b", 0), REPEAT_SAME_UPSTREAM);
    assert_int_equal(repeat_at(catalog, 1, "c", 0), REPEAT_NEVER);
    assert_int_equal(repeat_at(catalog, 1, "d", 0), REPEAT_NEVER);
    assert_int_equal(repeat_at(catalog, 2, "a", 0), REPEAT_NEVER);
    catalog_learn(catalog, 1, quoted(LIST("{'name':'a'}")), 0);
    assert_int_equal(repeat_at(catalog, 1, "a", 0), REPEAT_NEVER);
    catalog_free(catalog);
}

TEST(a_list_lives_for_its_ttl_within_bounds)
{
    static const struct {
        const char *ttl;
        int64_t life_ms;
    } cases[] = {{"0", CATALOG_LEAST_LIFE_MS},
                 {"-1e99", CATALOG_LEAST_LIFE_MS},
                 {"600000", 600000},
                 {"1e99", CATALOG_MOST_LIFE_MS},
                 {"null", CATALOG_MOST_LIFE_MS}};
    struct catalog *catalog = catalog_new(1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer list = {0};
        buffer_printf(&list, "{'ttlMs':%s,'tools':[{'name':'a'," READS "}]}", cases[i].ttl);
        catalog_learn(catalog, 1, quoted(buffer_text(&list)), 10);
        assert_int_equal(repeat_at(catalog, 1, "a", 9 + cases[i].life_ms), REPEAT_SAFE);
        assert_int_equal(repeat_at(catalog, 1, "a", 10 + cases[i].life_ms), REPEAT_NEVER);
        buffer_free(&list);
    }
    catalog_free(catalog);
}

TEST(a_schema_is_compiled_once_and_outlives_its_entry)
{
    struct catalog *catalog = catalog_new(1);
    const char *list =
        LIST("{'name':'a','inputSchema':" NEEDS("x") ",'outputSchema':{'$ref':'#/nowhere'}}");
    catalog_learn(catalog, 1, quoted(list), 0);
    struct listed_tool first = catalog_find(catalog, 1, BYTES("a"), 0);
    catalog_learn(catalog, 1, quoted(list), 0);
    struct listed_tool second = catalog_find(catalog, 1, BYTES("a"), 0);
    assert_ptr_equal(first.input, second.input);
    assert_null(first.output);
    catalog_learn(catalog, 1, quoted(LIST("{'name':'a','inputSchema':" NEEDS("y") "}")), 0);
    struct listed_tool changed = catalog_find(catalog, 1, BYTES("a"), 0);
    catalog_free(catalog);

    struct schema_report report;
    assert_int_equal(schema_check(first.input, quoted("{'x':1}"), &report), SCHEMA_VALID);
    assert_int_equal(schema_check(changed.input, quoted("{'x':1}"), &report), SCHEMA_INVALID);
    schema_release(first.input);
    schema_release(second.input);
    schema_release(changed.input);
}

TEST(the_least_recently_used_make_room)
{
    enum { SIZE = CATALOG_SCHEMA_MAX / 2, COUNT = CATALOG_MAX_BYTES / SIZE + 2 };
    struct catalog *catalog = catalog_new(1);
    struct buffer list = {0};
    buffer_append_text(&list, "{'tools':[{'name':'a'," READS ",'inputSchema':{'title':'");
    append_repeated(&list, "x", SIZE);
    buffer_append_text(&list, "'}}]}");
    struct bytes text = quoted(buffer_text(&list));
    for (uint64_t audience = 0; audience < COUNT; audience++) {
        catalog_learn(catalog, audience, text, 0);
        assert_int_equal(repeat_at(catalog, 0, "a", 0), REPEAT_SAFE);
    }
    assert_int_equal(repeat_at(catalog, 1, "a", 0), REPEAT_NEVER);
    assert_int_equal(repeat_at(catalog, COUNT / 2, "a", 0), REPEAT_SAFE);
    buffer_free(&list);
    catalog_free(catalog);
}

static void *use_meanwhile(void *catalog)
{
    for (int64_t i = 0; i < 20000; i++)
        repeat_at(catalog, 1, "a", i % 100 == 0 ? CATALOG_MOST_LIFE_MS : 0);
    return NULL;
}

TEST(damaged_lists_are_learnt_while_another_thread_reads)
{
    struct catalog *catalog = catalog_new(1);
    struct random random = {9};
    const char *list = LIST("{'name':'a'," READS ",'inputSchema':" NEEDS("x") "}");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, use_meanwhile, catalog), 0);
    for (size_t i = 0; i < 20000; i++) {
        catalog_learn(catalog, 1, mutated(quoted(list), &random), 0);
        repeat_at(catalog, 1, "a", 0);
    }
    pthread_join(thread, NULL);
    catalog_learn(catalog, 1, quoted(list), 0);
    assert_int_equal(repeat_at(catalog, 1, "a", 0), REPEAT_SAFE);
    catalog_free(catalog);
}

RUN_TESTS(cmocka_unit_test(annotations_hold_for_their_audience_and_pages_add_up),
          cmocka_unit_test(a_list_lives_for_its_ttl_within_bounds),
          cmocka_unit_test(a_schema_is_compiled_once_and_outlives_its_entry),
          cmocka_unit_test(the_least_recently_used_make_room),
          cmocka_unit_test(damaged_lists_are_learnt_while_another_thread_reads))
