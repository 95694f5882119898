#include "base/alloc.h"
#include "base/utf8.h"
#include "schema/checker.h"

enum { ROOM = SCHEMA_TEXT_SIZE, QUOTE = 60 };

static const char *const nouns[TYPE_COUNT] = {
    [SCAN_NULL] = "null",          [SCAN_BOOL] = "a boolean", [SCAN_NUMBER] = "a number",
    [SCAN_STRING] = "a string",    [SCAN_ARRAY] = "an array", [SCAN_OBJECT] = "an object",
    [TYPE_INTEGER] = "an integer",
};

void words_for_value(const struct datum *value, bool only_kind, struct buffer *out)
{
    buffer_append_text(out, "is ");
    if (only_kind || datum_is_container(value))
        buffer_append_text(out, nouns[value->kind]);
    else
        datum_write(value, out->len + QUOTE, out);
}

static void separate(size_t i, size_t count, const char *last, struct buffer *out)
{
    if (i > 0)
        buffer_append_text(out, i + 1 == count ? last : ", ");
}

void words_for_names(const struct datum *names, struct buffer *out)
{
    struct buffer name = {0};
    for (size_t i = 0; i < names->len && out->len < ROOM; i++) {
        name.len = 0;
        tree_extend_path(&name,
                         names->kind == SCAN_OBJECT ? datum_key(names, i) : &names->parts[i]);
        separate(i, names->len, " and ", out);
        buffer_printf(out, "`%s`", buffer_text(&name));
    }
    buffer_free(&name);
}

/* Writes lead and the keyword's number, if it has one. */
static bool write_number(const struct rule *rule, enum keyword keyword, const char *lead,
                         struct buffer *out)
{
    const struct datum *number = rule_operand(rule, keyword);
    if (!datum_is(number, SCAN_NUMBER))
        return false;
    buffer_append_text(out, lead);
    datum_write(number, out->len + QUOTE, out);
    return true;
}

static void write_bounds(const struct rule *rule, struct buffer *out)
{
    bool above = datum_is_true(rule_operand(rule, KEYWORD_EXCLUSIVE_MINIMUM));
    bool below = datum_is_true(rule_operand(rule, KEYWORD_EXCLUSIVE_MAXIMUM));
    bool any = write_number(rule, KEYWORD_MINIMUM, above ? " above " : " of at least ", out);
    any |= write_number(rule, KEYWORD_EXCLUSIVE_MINIMUM, any ? " and above " : " above ", out);
    const char *less = any ? " and below " : " below ";
    const char *most = any ? " and at most " : " of at most ";
    any |= write_number(rule, KEYWORD_MAXIMUM, below ? less : most, out);
    write_number(rule, KEYWORD_EXCLUSIVE_MAXIMUM, any ? " and below " : " below ", out);
    write_number(rule, KEYWORD_MULTIPLE_OF, " that is a multiple of ", out);
}

/* The keyword for the largest size follows that for the least. */
static void write_size(const struct rule *rule, enum keyword least, const char *unit,
                       struct buffer *out)
{
    const struct datum *low = rule_operand(rule, least);
    const struct datum *high = rule_operand(rule, least + 1);
    if (!low && !high)
        return;
    if (low && high && bytes_equal(datum_text(low), datum_text(high))) {
        write_number(rule, least, " of exactly ", out);
    } else {
        write_number(rule, least, high ? " of " : " of at least ", out);
        write_number(rule, least + 1, low ? " to " : " of at most ", out);
    }
    buffer_printf(out, " %s%s", unit, bytes_is(datum_text(high ? high : low), "1") ? "" : "s");
}

static void write_type(const struct rule *rule, unsigned type, struct buffer *out)
{
    const struct datum *pattern = rule_operand(rule, KEYWORD_PATTERN);
    const struct datum *required = rule_operand(rule, KEYWORD_REQUIRED);
    buffer_append_text(out, nouns[type]);
    if (type == SCAN_NUMBER || type == TYPE_INTEGER) {
        write_bounds(rule, out);
    } else if (type == SCAN_STRING) {
        write_size(rule, KEYWORD_MIN_LENGTH, "character", out);
        if (pattern) {
            buffer_append_text(out, " that matches /");
            buffer_append(out, utf8_take(datum_text(pattern), ROOM));
            buffer_append_char(out, '/');
        }
    } else if (type == SCAN_ARRAY) {
        write_size(rule, KEYWORD_MIN_ITEMS, "item", out);
    } else if (type == SCAN_OBJECT) {
        write_size(rule, KEYWORD_MIN_PROPERTIES, "field", out);
        if (required && required->len) {
            buffer_append_text(out, " with ");
            words_for_names(required, out);
        }
    }
}

/* Those that it names, or else those that its keywords are about. */
static unsigned types_meant(const struct rule *rule, enum scan_kind kind)
{
    unsigned types = 0;
    for (uint64_t left = rule->present; left; left &= left - 1)
        types |= 1U << schema_keywords[__builtin_ctzll(left)].about;
    types &= ~(1U << SCAN_ABSENT);
    return rule->types ? rule->types : types >> kind & 1 ? 1U << kind : types;
}

static void write_types(const struct rule *rule, unsigned types, struct buffer *out)
{
    static const unsigned order[] = {SCAN_STRING, TYPE_INTEGER, SCAN_NUMBER, SCAN_BOOL,
                                     SCAN_OBJECT, SCAN_ARRAY,   SCAN_NULL};
    for (size_t i = 0, written = 0; i < COUNT_OF(order); i++)
        if (types >> order[i] & 1) {
            separate(written++, (size_t)__builtin_popcount(types), " or ", out);
            write_type(rule, order[i], out);
        }
}

static void write_list(struct checker *checker, const struct datum *list, enum keyword keyword,
                       enum scan_kind kind, struct buffer *out)
{
    if (keyword == KEYWORD_ENUM && list->len != 1)
        buffer_append_text(out, list->len ? "one of " : "no value");
    for (size_t i = 0; i < list->len && out->len < ROOM; i++) {
        separate(i, list->len, keyword == KEYWORD_ALL_OF ? " and " : " or ", out);
        if (keyword == KEYWORD_ENUM)
            datum_write(&list->parts[i], ROOM, out);
        else
            words_for_schema(checker, &list->parts[i], kind, out);
    }
}

void words_for_schema(struct checker *checker, const struct datum *subschema, enum scan_kind kind,
                      struct buffer *out)
{
    const struct rule *rule = schema_rule(checker->schema, subschema);
    const struct datum *operand = NULL;
    unsigned types = types_meant(rule, kind);
    checker_spend(checker, 10);
    if ((operand = rule_operand(rule, KEYWORD_CONST))) {
        datum_write(operand, ROOM, out);
    } else if ((operand = rule_operand(rule, KEYWORD_ENUM))) {
        write_list(checker, operand, KEYWORD_ENUM, kind, out);
    } else if (types) {
        write_types(rule, types, out);
    } else if ((operand = rule_operand(rule, KEYWORD_REF)) ||
               (operand = rule_operand(rule, KEYWORD_DYNAMIC_REF))) {
        words_for_schema(checker, schema_link(checker->schema, operand)->target, kind, out);
    } else if ((operand = rule_operand(rule, KEYWORD_ANY_OF)) ||
               (operand = rule_operand(rule, KEYWORD_ONE_OF))) {
        write_list(checker, operand, KEYWORD_ANY_OF, kind, out);
    } else if ((operand = rule_operand(rule, KEYWORD_ALL_OF))) {
        write_list(checker, operand, KEYWORD_ALL_OF, kind, out);
    } else if ((operand = rule_operand(rule, KEYWORD_NOT))) {
        buffer_append_text(out, "anything but ");
        words_for_schema(checker, operand, kind, out);
    } else {
        bool never = subschema->kind == SCAN_BOOL && !datum_is_true(subschema);
        buffer_append_text(out, never ? "no value" : "a value");
    }
    if (datum_is_true(rule_operand(rule, KEYWORD_NULLABLE)) && !(types >> SCAN_NULL & 1))
        buffer_append_text(out, " or null");
}
