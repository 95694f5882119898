/* The JSON scanner against jansson, and what is built right on it: the writer, pointers, digests
 * and mending. Parts: any text, and a JSON pointer. */
#include "api/json_mend.h"
#include "base/emit.h"
#include "base/pointer.h"
#include "policy/payload.h"
#include "support/fuzz.h"

#include <jansson.h>

enum { ANY_JSON = JSON_DECODE_ANY | JSON_ALLOW_NUL };

static json_t *parse(struct bytes text, size_t flags, json_error_t *error)
{
    return json_loadb(text.data ? text.data : "", text.len, flags, error);
}

static struct bytes text_of(const json_t *string)
{
    return (struct bytes){json_string_value(string), json_string_length(string)};
}

/* jansson also refuses broken Unicode, NUL in a key and huge numbers, which the grammar allows. */
static bool breaks_grammar(const json_error_t *error)
{
    enum json_error_code code = json_error_code(error);
    return code != json_error_invalid_utf8 && code != json_error_null_byte_in_key &&
           code != json_error_numeric_overflow && code != json_error_duplicate_key &&
           !strstr(error->text, "invalid Unicode");
}

static void compare(struct bytes value, const json_t *tree);

static void compare_members(struct bytes object, const json_t *tree)
{
    size_t count = 0;
    struct scan_cursor walk = scan_object(object);
    for (struct bytes key, value; scan_next_member(&walk, &key, &value); count++) {
        struct buffer name = {0};
        scan_string_decode(key, &name);
        REQUIRE(scan_string_is(key, buffer_text(&name)));
        REQUIRE(scan_member(object, name.data).data == value.data);
        compare(value, json_object_get(tree, name.data));
        buffer_free(&name);
    }
    REQUIRE(walk.status == SCAN_OK && count == json_object_size(tree));
}

static void compare_items(struct bytes array, const json_t *tree)
{
    size_t count = 0;
    struct scan_cursor walk = scan_array(array);
    for (struct bytes item; scan_next_item(&walk, &item); count++)
        compare(item, json_array_get(tree, count));
    REQUIRE(walk.status == SCAN_OK && count == json_array_size(tree));
}

static void compare(struct bytes value, const json_t *tree)
{
    static const enum scan_kind kinds[] = {
        [JSON_OBJECT] = SCAN_OBJECT,  [JSON_ARRAY] = SCAN_ARRAY, [JSON_STRING] = SCAN_STRING,
        [JSON_INTEGER] = SCAN_NUMBER, [JSON_REAL] = SCAN_NUMBER, [JSON_TRUE] = SCAN_BOOL,
        [JSON_FALSE] = SCAN_BOOL,     [JSON_NULL] = SCAN_NULL};
    REQUIRE_OF(value, tree && scan_kind(value) == kinds[json_typeof(tree)]);
    REQUIRE_OF(value, scan_is_true(value) == json_is_true(tree));
    int64_t whole;
    double number;
    if (json_is_integer(tree))
        REQUIRE_OF(value, scan_int(value, &whole) && whole == json_integer_value(tree));
    if (json_is_real(tree))
        REQUIRE_OF(value, scan_double(value, &number) && number == json_real_value(tree));
    if (json_is_object(tree))
        compare_members(value, tree);
    if (json_is_array(tree))
        compare_items(value, tree);
    struct buffer meaning = {0};
    scan_string_decode(value, &meaning);
    REQUIRE_SAME(buffer_bytes(&meaning), text_of(tree));
    buffer_free(&meaning);
}

static struct digest digest_of(struct bytes text)
{
    struct payload payload = payload_of(&(struct headers){0}, text);
    struct digester *digester = digester_new();
    payload_digest(&payload, digester);
    return digester_finish(digester);
}

static bool has_fraction(json_t *tree)
{
    bool found = json_is_real(tree);
    for (size_t i = 0; i < json_array_size(tree); i++)
        found |= has_fraction(json_array_get(tree, i));
    for (void *at = json_object_iter(tree); at; at = json_object_iter_next(tree, at))
        found |= has_fraction(json_object_iter_value(at));
    return found;
}

/* jansson rounds fractions, and so changes what they mean. */
static void check_respelling(struct bytes text, json_t *tree)
{
    char *respelt =
        json_dumps(tree, JSON_ENCODE_ANY | JSON_SORT_KEYS | JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH);
    struct digest before = digest_of(text);
    struct digest after = digest_of(bytes_of(respelt));
    REQUIRE_OF(bytes_of(respelt), has_fraction(tree) || digest_equal(&before, &after));
    free(respelt);
}

static void check_writer(struct bytes text)
{
    struct buffer written = {0};
    emit_string(&written, NULL, text);
    json_t *read = parse(buffer_bytes(&written), ANY_JSON, NULL);
    json_t *valid = json_stringn(text.data, text.len);
    REQUIRE_OF(buffer_bytes(&written), json_is_string(read));
    REQUIRE_OF(buffer_bytes(&written), !valid || json_equal(read, valid));
    json_decref(read);
    json_decref(valid);
    buffer_free(&written);
}

static void check_mending(struct bytes text)
{
    struct buffer mended = {0};
    if (!json_is_whole(text) && json_mend(text, &mended)) {
        struct bytes json = buffer_bytes(&mended);
        REQUIRE_JSON(json);
        /* What was cut short must stay broken. */
        for (const char *closer = "\"]}"; *closer; closer++)
            REQUIRE_OF(json, occurrences(json, *closer) <= occurrences(text, *closer));
    }
    buffer_free(&mended);
}

/* A walk checks text by itself, and must come to the same verdict. */
static void check_walks(struct bytes text, enum scan_kind kind)
{
    struct bytes key;
    struct bytes value;
    struct scan_cursor members = scan_object(text);
    while (scan_next_member(&members, &key, &value))
        REQUIRE_JSON(value);
    REQUIRE((members.status == SCAN_OK) == (kind == SCAN_OBJECT));
    struct scan_cursor items = scan_array(text);
    while (scan_next_item(&items, &value))
        REQUIRE_JSON(value);
    REQUIRE((items.status == SCAN_OK) == (kind == SCAN_ARRAY));
}

void fuzz(struct input *input)
{
    struct bytes text = input_next_part(input);
    struct bytes pointer = input_next_part(input);
    check_writer(text);
    check_mending(text);

    struct bytes value;
    enum scan_status status = scan_document(text, &value);
    if (status == SCAN_TOO_DEEP)
        return;
    check_walks(text, scan_kind(value));
    struct bytes found = pointer_is_valid(pointer) ? pointer_find(value, pointer) : NO_BYTES;
    if (found.len > 0)
        REQUIRE_JSON(found);

    json_error_t error;
    struct bytes unmarked = bytes_skip(text, bytes_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0);
    json_t *tree = parse(unmarked, ANY_JSON | JSON_REJECT_DUPLICATES, &error);
    /* jansson overlooks a NUL byte behind a number or a word. */
    if (bytes_find(text, BYTES("\0"))) {
        REQUIRE(status != SCAN_OK);
    } else if (tree) {
        REQUIRE(status == SCAN_OK);
        compare(value, tree);
        check_respelling(text, tree);
    } else if (breaks_grammar(&error)) {
        REQUIRE_OF(bytes_of(error.text), status != SCAN_OK);
    }
    json_decref(tree);
}
