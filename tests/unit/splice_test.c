/* Changing some fields of a body, and no other byte. */
#include "api/splice.h"
#include "support/api_text.h"

#include <jansson.h>

#define SET(...)                                                               \
    .set = &(struct pair_list)                                                 \
    {                                                                          \
        (struct pair[]){__VA_ARGS__}, COUNT_OF(((struct pair[]){__VA_ARGS__})) \
    }
#define DROP(...)                                                                \
    .drop = &(struct string_list)                                                \
    {                                                                            \
        (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})) \
    }
#define CHANGES(...) (&(struct splice){__VA_ARGS__})
#define MODEL .model = BYTES("new")
#define PART(name, value) \
    "--b\r\nContent-Disposition: form-data; name='" name "'\r\n\r\n" value "\r\n"
#define END "--b--\r\n"
#define FORM "Multipart/Form-Data; charset=utf-8; Boundary=b"

/* type is NULL for JSON. */
static enum splice_result run(const char *type, struct bytes body, const struct splice *changes,
                              struct held *out)
{
    struct header header = {BYTES("Content-Type"), bytes_of(type)};
    struct headers headers = {&header, 1, 1};
    enum splice_result result =
        type ? splice_form(&headers, body, changes, out) : splice_json(body, changes, out);
    assert_int_equal(out->budget->used > 0, result == SPLICE_DONE);
    return result;
}

static void expect(const char *type, const char *body, const struct splice *changes,
                   const char *expected)
{
    struct held out = {.budget = &(struct memory_budget){.limit = 1 << 20}};
    assert_int_equal(run(type, quoted(body), changes, &out), SPLICE_DONE);
    expect_text(held_bytes(&out), expected);
    held_free(&out);
}

static enum splice_result with_no_memory(const char *type, const char *body,
                                         const struct splice *changes)
{
    struct held out = {.budget = &(struct memory_budget){.limit = 1}};
    return run(type, quoted(body), changes, &out);
}

TEST(all_other_bytes_stay)
{
    expect(NULL, "\xEF\xBB\xBF{ 'p':0.70,\r\n'mod\\u0065l' : 'old' ,'x':{'model':'\\ud83d'} }\n",
           CHANGES(.model = BYTES("a\"b")),
           "\xEF\xBB\xBF{ 'p':0.70,\r\n'mod\\u0065l' : 'a\\'b' ,'x':{'model':'\\ud83d'} }\n");
}

TEST(missing_fields_are_added)
{
    expect(NULL, "{ }", CHANGES(MODEL, SET({"a\"", "[1]"})), "{'a\\'':[1],'model':'new' }");
    expect(NULL, "{'a':1\n}", CHANGES(MODEL), "{'a':1,'model':'new'\n}");
}

TEST(a_dropped_field_takes_one_comma_with_it)
{
    const char *body = "{'a':1, 'b':2, 'c':3}";
    expect(NULL, body, CHANGES(DROP("a")), "{'b':2, 'c':3}");
    expect(NULL, body, CHANGES(DROP("b")), "{'a':1, 'c':3}");
    expect(NULL, body, CHANGES(DROP("c", "a")), "{'b':2}");
    expect(NULL, body, CHANGES(DROP("a", "b", "c")), "{}");
    expect(NULL, body, CHANGES(DROP("a", "b", "c"), MODEL), "{'model':'new'}");
}

TEST(set_wins_over_drop_and_drop_over_the_model)
{
    expect(NULL, "{'model':1}", CHANGES(MODEL, DROP("model"), SET({"model", "2"})), "{'model':2}");
    expect(NULL, "{'model':1}", CHANGES(MODEL, DROP("model")), "{}");
}

TEST(a_doubled_key_cannot_undo_a_change)
{
    expect(NULL, "{'a':1,'b':1,'\\u0061':2,'b':2}", CHANGES(SET({"a", "1"}), DROP("b")), "{'a':1}");
}

TEST(only_a_real_change_needs_memory)
{
    const struct splice *changes = CHANGES(MODEL, DROP("absent"));
    assert_int_equal(with_no_memory(NULL, "{'model':'new'}", changes), SPLICE_UNCHANGED);
    assert_int_equal(with_no_memory(NULL, "{'model':'old'}", changes), SPLICE_NO_MEMORY);
    assert_int_equal(with_no_memory(FORM, PART("model", "new") END, changes), SPLICE_UNCHANGED);
    assert_int_equal(with_no_memory(FORM, PART("model", "old") END, changes), SPLICE_NO_MEMORY);
}

TEST(the_parts_of_an_upload_are_its_fields)
{
#define UPLOAD PART("file", "\r\n--boy\r\nname='model'\r")
    expect(FORM, "note\r\n" UPLOAD PART("model", "old") END "after", CHANGES(MODEL),
           "note\r\n" UPLOAD PART("model", "new") END "after");
    expect(FORM, PART("a[]", "1") UPLOAD PART("a[]", "2") END, CHANGES(DROP("a")), UPLOAD END);
    expect(FORM, PART("model", "") PART("list[]", "old") END,
           CHANGES(MODEL, SET({"t", "0.5"}, {"list", "[\"\\u00e9\",true]"})),
           PART("t", "0.5") PART("list[]", "\xC3\xA9") PART("list[]", "true") PART("model", "new")
               END);
    expect(FORM, "--b\ncontent-disposition: form-data; name=model\n\nold\n--b--", CHANGES(MODEL),
           "--b\ncontent-disposition: form-data; name=model\n\nnew\n--b--");
}

TEST(what_is_no_whole_upload_cannot_be_changed)
{
    static const char *const cases[][2] = {
        {"text/plain", END}, {"multipart/form-data", END}, {FORM, ""}, {FORM, PART("model", "a")}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(with_no_memory(cases[i][0], cases[i][1], CHANGES(MODEL)),
                         SPLICE_IMPOSSIBLE);
    assert_int_equal(with_no_memory(FORM, END, CHANGES(SET({"a", "\"\\r\\n--b--\""}))),
                     SPLICE_IMPOSSIBLE);
}

static json_t *tree_of(struct bytes text)
{
    return json_loadb(text.data, text.len, 0, NULL);
}

static void write_random_object(struct random *random, struct buffer *out)
{
    static const char *const members[] = {"'a':1",       " 'b' : [',']",   "\n'c':{'a':'}'} ",
                                          "'model':'m'", "'\\u0061':null", "'d':'\\\\'\t"};
    buffer_append_char(out, '{');
    for (int64_t left = random_between(random, 0, 6); left > 0; left--) {
        buffer_append(out, quoted(members[random_next(random) % COUNT_OF(members)]));
        buffer_append_text(out, left > 1 ? "," : "");
    }
    buffer_append_char(out, '}');
}

TEST(splicing_agrees_with_editing_a_tree)
{
    static const char *const names[] = {"a", "b", "c", "model", "e"};
    struct random random = {2};
    for (int round = 0; round < 5000; round++) {
        struct buffer body = {0};
        write_random_object(&random, &body);
        const char *name[3];
        for (size_t i = 0; i < COUNT_OF(name); i++)
            name[i] = names[random_next(&random) % COUNT_OF(names)];
        json_t *expected = tree_of(buffer_bytes(&body));
        json_object_set_new(expected, "model", json_string("new"));
        json_object_del(expected, name[0]);
        json_object_del(expected, name[1]);
        json_object_set_new(expected, name[2], json_integer(7));

        struct held out = {.budget = &(struct memory_budget){.limit = 1 << 20}};
        const struct splice *changes = CHANGES(MODEL, DROP(name[0], name[1]), SET({name[2], "7"}));
        assert_int_equal(run(NULL, buffer_bytes(&body), changes, &out), SPLICE_DONE);
        json_t *actual = tree_of(held_bytes(&out));
        if (!json_equal(actual, expected))
            fail_msg("%s became %.*s", buffer_text(&body), BYTES_ARG(held_bytes(&out)));
        json_decref(actual);
        json_decref(expected);
        held_free(&out);
        buffer_free(&body);
    }
}

TEST(a_damaged_body_is_refused_or_spliced_once_and_for_all)
{
    const struct splice *changes = CHANGES(MODEL, DROP("a"), SET({"b", "7"}));
    struct random random = {3};
    for (int round = 0; round < 10000; round++) {
        const char *type = round % 2 ? FORM : NULL;
        const char *seed = type ? PART("a", "1") PART("model", "old") UPLOAD END
                                : "{'a':1,'model':'old','c':[{}]}";
        struct held out = {.budget = &(struct memory_budget){.limit = 1 << 20}};
        struct held again = {.budget = &(struct memory_budget){.limit = 1 << 20}};
        struct bytes body = mutated(quoted(seed), &random);
        if (run(type, body, changes, &out) == SPLICE_DONE &&
            run(type, held_bytes(&out), changes, &again) != SPLICE_UNCHANGED)
            fail_msg("%.*s became %.*s", BYTES_ARG(body), BYTES_ARG(held_bytes(&out)));
        held_free(&out);
    }
}

RUN_TESTS(cmocka_unit_test(all_other_bytes_stay), cmocka_unit_test(missing_fields_are_added),
          cmocka_unit_test(a_dropped_field_takes_one_comma_with_it),
          cmocka_unit_test(set_wins_over_drop_and_drop_over_the_model),
          cmocka_unit_test(a_doubled_key_cannot_undo_a_change),
          cmocka_unit_test(only_a_real_change_needs_memory),
          cmocka_unit_test(the_parts_of_an_upload_are_its_fields),
          cmocka_unit_test(what_is_no_whole_upload_cannot_be_changed),
          cmocka_unit_test(splicing_agrees_with_editing_a_tree),
          cmocka_unit_test(a_damaged_body_is_refused_or_spliced_once_and_for_all))
