#include "schema/checker.h"

static bool is_explaining(const struct checker *checker)
{
    return checker->report && checker_goes_on(checker, false);
}

/* Frees text. What does not fit is cut off, and a control character becomes a space. */
static void store(char destination[SCHEMA_TEXT_SIZE], struct buffer *text)
{
    bool cut = text->len >= SCHEMA_TEXT_SIZE;
    for (size_t i = 0; i < text->len; i++)
        if ((unsigned char)text->data[i] < ' ')
            text->data[i] = ' ';
    bytes_store(destination, SCHEMA_TEXT_SIZE - (cut ? 3 : 0), buffer_bytes(text));
    if (cut)
        memcpy(destination + strlen(destination), "...", 4);
    buffer_free(text);
}

bool checker_fault(struct checker *checker, const struct datum *place, const struct datum *name,
                   struct buffer *problem, struct buffer *expected)
{
    struct schema_report *report = checker->report;
    struct schema_fault fault;
    struct buffer path = {0};
    tree_write_path(&checker->tree, place, &path);
    if (name)
        tree_extend_path(&path, name);
    store(fault.field, &path);
    store(fault.problem, problem);
    store(fault.expected, expected);
    checker_spend(checker, 200 + (int64_t)checker->tree.count / 2);
    for (size_t i = 0; i < report->count; i++)
        if (strcmp(report->faults[i].field, fault.field) == 0 &&
            strcmp(report->faults[i].expected, fault.expected) == 0)
            return false;
    if (report->count < SCHEMA_FAULTS_MAX)
        report->faults[report->count++] = fault;
    return false;
}

static void write_count(const char *verb, uint32_t count, const char *unit, struct buffer *out)
{
    buffer_printf(out, "%s %u %s%s", verb, count, unit, count == 1 ? "" : "s");
}

bool fault_in_value(const struct visit *visit, enum keyword keyword)
{
    if (!is_explaining(visit->checker))
        return false;
    const struct datum *value = visit->value;
    struct buffer problem = {0};
    struct buffer expected = {0};
    enum scan_kind about = schema_keywords[keyword].about;
    if (visit->subschema->kind == SCAN_BOOL)
        buffer_append_text(&problem, "is not allowed");
    else if (about == SCAN_ARRAY || about == SCAN_OBJECT)
        write_count("has", value->len, about == SCAN_ARRAY ? "item" : "field", &problem);
    else if (keyword == KEYWORD_MIN_LENGTH || keyword == KEYWORD_MAX_LENGTH)
        write_count("has", datum_characters(value), "character", &problem);
    else
        words_for_value(value, keyword == KEYWORD_TYPE && value->kind != SCAN_NUMBER, &problem);
    if (keyword == KEYWORD_NOT)
        buffer_append_text(&expected, "anything but ");
    words_for_schema(visit->checker,
                     keyword == KEYWORD_NOT ? rule_operand(visit->rule, keyword) : visit->subschema,
                     value->kind, &expected);
    return checker_fault(visit->checker, value, NULL, &problem, &expected);
}

bool fault_missing(const struct visit *visit, const struct datum *name, const struct datum *because)
{
    if (!is_explaining(visit->checker))
        return false;
    const struct datum *subschema =
        checker_member(visit->checker, rule_operand(visit->rule, KEYWORD_PROPERTIES), name);
    struct buffer problem = {0};
    struct buffer expected = {0};
    if (because) {
        tree_extend_path(&expected, because);
        buffer_printf(&problem, "is missing, and `%s` needs it", buffer_text(&expected));
        expected.len = 0;
    } else {
        buffer_append_text(&problem, "is missing");
    }
    if (subschema)
        words_for_schema(visit->checker, subschema, SCAN_ABSENT, &expected);
    else
        buffer_append_text(&expected, "a value");
    return checker_fault(visit->checker, visit->value, name, &problem, &expected);
}

bool fault_surplus(const struct visit *visit, enum keyword keyword, size_t n)
{
    if (!is_explaining(visit->checker))
        return false;
    const struct datum *known = rule_operand(visit->rule, KEYWORD_PROPERTIES);
    const struct datum *patterns = rule_operand(visit->rule, KEYWORD_PATTERN_PROPERTIES);
    bool keyed = visit->value->kind == SCAN_OBJECT;
    struct buffer problem = {0};
    struct buffer expected = {0};
    buffer_append_text(&problem, keyed ? "is not a known field" : "is an item too many");
    if (keyword == KEYWORD_ADDITIONAL_PROPERTIES && known && known->len) {
        buffer_append_text(&expected, "only ");
        words_for_names(known, &expected);
    }
    for (size_t i = 0; keyword == KEYWORD_ADDITIONAL_PROPERTIES && patterns && i < patterns->len &&
                       expected.len < SCHEMA_TEXT_SIZE;
         i++)
        buffer_printf(&expected, "%sa name that matches /%.*s/", expected.len ? ", or " : "",
                      BYTES_ARG(datum_text(datum_key(patterns, i))));
    if (!expected.len)
        buffer_append_text(&expected, "it to be left out");
    return checker_fault(visit->checker, datum_child(visit->value, n), NULL, &problem, &expected);
}

bool fault_in_name(const struct visit *visit, const struct datum *name)
{
    if (!is_explaining(visit->checker))
        return false;
    struct buffer problem = {0};
    struct buffer expected = {0};
    buffer_append_text(&problem, "has a name that is not allowed");
    words_for_schema(visit->checker, rule_operand(visit->rule, KEYWORD_PROPERTY_NAMES), SCAN_STRING,
                     &expected);
    return checker_fault(visit->checker, name, NULL, &problem, &expected);
}

bool fault_repeated(const struct visit *visit, size_t first, size_t second)
{
    if (!is_explaining(visit->checker))
        return false;
    struct buffer problem = {0};
    struct buffer expected = {0};
    buffer_printf(&problem, "repeats item [%zu]", first);
    buffer_append_text(&expected, "items that all differ");
    return checker_fault(visit->checker, &visit->value->parts[second], NULL, &problem, &expected);
}

bool fault_contains(const struct visit *visit, uint32_t found, uint32_t least, uint32_t most)
{
    if (!is_explaining(visit->checker))
        return false;
    uint32_t bound = found < least ? least : most;
    struct buffer problem = {0};
    struct buffer expected = {0};
    write_count("has", found, "matching item", &problem);
    write_count(found < least ? "at least" : "at most", bound, "item", &expected);
    buffer_append_text(&expected, bound == 1 ? " that is " : " that are each ");
    words_for_schema(visit->checker, rule_operand(visit->rule, KEYWORD_CONTAINS), SCAN_ABSENT,
                     &expected);
    return checker_fault(visit->checker, visit->value, NULL, &problem, &expected);
}

bool fault_ambiguous(const struct visit *visit, const struct datum *first,
                     const struct datum *second)
{
    if (!is_explaining(visit->checker))
        return false;
    struct buffer problem = {0};
    struct buffer expected = {0};
    buffer_append_text(&problem, "fits more than one of the alternatives");
    words_for_schema(visit->checker, first, visit->value->kind, &expected);
    buffer_append_text(&expected, " or ");
    words_for_schema(visit->checker, second, visit->value->kind, &expected);
    buffer_append_text(&expected, ", but not both");
    return checker_fault(visit->checker, visit->value, NULL, &problem, &expected);
}

void schema_report_write(const struct schema_report *report, struct buffer *out)
{
    for (size_t i = 0; i < report->count; i++) {
        const struct schema_fault *fault = &report->faults[i];
        buffer_append_text(out, i ? " " : "");
        if (fault->field[0])
            buffer_printf(out, "`%s`", fault->field);
        else
            buffer_append_text(out, "The value");
        buffer_printf(out, " %s; expected %s%s", fault->problem, fault->expected,
                      bytes_ends_with(bytes_of(fault->expected), "...") ? "" : ".");
    }
}
