#include "base/alloc.h"
#include "schema/checker.h"

#include <stdlib.h>

enum { WORK_ALLOWANCE = 500000, WORK_PER_BYTE = 16, MAX_DEPTH = 2048 };

const struct datum *checker_member(struct checker *checker, const struct datum *object,
                                   const struct datum *name)
{
    if (!object)
        return NULL;
    int64_t probes = 32 - __builtin_clz(object->len | 1);
    checker_spend(checker, 1 + probes * (32 + (int64_t)name->len) / 64);
    return datum_member(object, datum_text(name));
}

bool checker_matches(struct checker *checker, const struct datum *pattern,
                     const struct datum *string)
{
    return regex_search(schema_link(checker->schema, pattern)->regex, datum_text(string),
                        &checker->matcher, &checker->work);
}

static bool is_listed(const struct visit *visit, const struct datum *values)
{
    const uint32_t *order = schema_link(visit->checker->schema, values)->order;
    for (size_t low = 0, high = values->len; low < high;) {
        size_t middle = (low + high) / 2;
        int side =
            datum_compare(visit->value, &values->parts[order[middle]], &visit->checker->work);
        if (side == 0)
            return true;
        if (side < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

/* side is 1 for a lower bound and -1 for an upper one. */
static bool is_within(const struct visit *visit, const struct datum *bound, int side, bool strictly)
{
    return bound->kind == SCAN_BOOL ||
           side * datum_compare(visit->value, bound, &visit->checker->work) >= (int)strictly;
}

static int64_t size_beyond(const struct visit *visit, const struct datum *bound)
{
    const struct datum *value = visit->value;
    bool text = value->kind == SCAN_STRING;
    checker_spend(visit->checker, bound->len / 8 + (text ? value->len / 16 : 0));
    return (int64_t)(text ? datum_characters(value) : value->len) -
           decimal_to_count(datum_decimal(bound));
}

/* The keywords that judge the value as a whole. True for any other. */
static bool holds(const struct visit *visit, enum keyword keyword, const struct datum *operand)
{
    struct checker *checker = visit->checker;
    const struct datum *value = visit->value;
    switch (keyword) {
    case KEYWORD_TYPE:
        checker_spend(checker, value->kind == SCAN_NUMBER ? value->len / 8 : 0);
        return rule_allows_type(visit->rule, value);
    case KEYWORD_CONST:
        return datum_compare(value, operand, &checker->work) == 0;
    case KEYWORD_ENUM:
        return is_listed(visit, operand);
    case KEYWORD_MINIMUM:
    case KEYWORD_MAXIMUM:
        /* Draft 4 and OpenAPI 3.0 make a bound exclusive with a flag beside it. */
        return is_within(visit, operand, keyword == KEYWORD_MINIMUM ? 1 : -1,
                         datum_is_true(rule_operand(visit->rule, keyword + 1)));
    case KEYWORD_EXCLUSIVE_MINIMUM:
        return is_within(visit, operand, 1, true);
    case KEYWORD_EXCLUSIVE_MAXIMUM:
        return is_within(visit, operand, -1, true);
    case KEYWORD_MULTIPLE_OF:
        checker_spend(checker, 16 + (int64_t)value->len + operand->len / 8);
        return decimal_is_multiple(datum_decimal(value), datum_decimal(operand));
    case KEYWORD_MIN_LENGTH:
    case KEYWORD_MIN_ITEMS:
    case KEYWORD_MIN_PROPERTIES:
        return size_beyond(visit, operand) >= 0;
    case KEYWORD_MAX_LENGTH:
    case KEYWORD_MAX_ITEMS:
    case KEYWORD_MAX_PROPERTIES:
        return size_beyond(visit, operand) <= 0;
    case KEYWORD_PATTERN:
        return checker_matches(checker, operand, value);
    case KEYWORD_NOT:
        return !checker_try(checker, operand, value, NULL);
    default:
        return true;
    }
}

static bool visit_also(const struct visit *visit, const struct datum *subschema)
{
    return !subschema || checker_apply(visit->checker, subschema, visit->value, visit->evaluated);
}

static bool visit_all(const struct visit *visit, const struct datum *branches)
{
    bool valid = true;
    for (size_t i = 0; i < branches->len && checker_goes_on(visit->checker, valid); i++)
        valid &= visit_also(visit, &branches->parts[i]);
    return valid;
}

static bool visit_branches(const struct visit *visit, const struct datum *branches, bool only_one)
{
    const struct datum *fitting = NULL;
    for (size_t i = 0; i < branches->len && visit->checker->work >= 0; i++) {
        const struct datum *branch = &branches->parts[i];
        if (!checker_try(visit->checker, branch, visit->value, visit->evaluated))
            continue;
        if (fitting && only_one)
            return fault_ambiguous(visit, fitting, branch);
        if (!only_one && !visit->evaluated)
            return true;
        fitting = branch;
    }
    return fitting || fault_no_branch(visit, branches);
}

static bool visit_keyword(const struct visit *visit, enum keyword keyword,
                          const struct datum *operand)
{
    switch (keyword) {
    case KEYWORD_REF:
    case KEYWORD_DYNAMIC_REF:
        return visit_also(visit, schema_link(visit->checker->schema, operand)->target);
    case KEYWORD_ALL_OF:
        return visit_all(visit, operand);
    case KEYWORD_ANY_OF:
    case KEYWORD_ONE_OF:
        return visit_branches(visit, operand, keyword == KEYWORD_ONE_OF);
    case KEYWORD_IF: {
        bool met = checker_try(visit->checker, operand, visit->value, visit->evaluated);
        return visit_also(visit, rule_operand(visit->rule, met ? KEYWORD_THEN : KEYWORD_ELSE));
    }
    default:
        return holds(visit, keyword, operand) ? visit_parts(visit, keyword, operand)
                                              : fault_in_value(visit, keyword);
    }
}

static bool visit_keywords(const struct visit *visit)
{
    const struct datum *const *operand = visit->rule->operands;
    bool valid = true;
    for (uint64_t left = visit->rule->present; left && checker_goes_on(visit->checker, valid);
         left &= left - 1, operand++) {
        enum keyword keyword = (enum keyword)__builtin_ctzll(left);
        enum scan_kind about = schema_keywords[keyword].about;
        visit->checker->work--;
        if (about && about != visit->value->kind)
            continue;
        valid &= visit_keyword(visit, keyword, *operand);
        if (!valid && keyword <= KEYWORD_ENUM)
            break; /* more about a value of the wrong sort would not help */
    }
    return valid;
}

static uint8_t *marks_new(struct checker *checker, const struct datum *container)
{
    checker_spend(checker, 4 + container->len / 64);
    return alloc_zeroed(container->len / 8 + 1, 1);
}

/* Adds them to into, if given, and frees them. */
static void marks_finish(uint8_t *marks, const struct datum *container, uint8_t *into)
{
    for (size_t i = 0; marks && into && i <= container->len / 8; i++)
        into[i] |= marks[i];
    free(marks);
}

bool checker_apply(struct checker *checker, const struct datum *subschema,
                   const struct datum *value, uint8_t *evaluated)
{
    const struct rule *rule = schema_rule(checker->schema, subschema);
    struct visit visit = {checker, subschema, rule, value, evaluated};
    bool valid = false;
    if (checker->depth == MAX_DEPTH || !checker_spend(checker, 1)) {
        checker->work = -1;
    } else if (subschema->kind == SCAN_BOOL) {
        valid = datum_is_true(subschema) || fault_in_value(&visit, KEYWORD_CONST);
    } else if (value->kind == SCAN_NULL && datum_is_true(rule_operand(rule, KEYWORD_NULLABLE))) {
        valid = true;
    } else {
        /* These keywords see only what was evaluated under their own rule. */
        bool asks = datum_is_container(value) &&
                    rule_operand(rule, value->kind == SCAN_ARRAY ? KEYWORD_UNEVALUATED_ITEMS
                                                                 : KEYWORD_UNEVALUATED_PROPERTIES);
        uint8_t *own = asks ? marks_new(checker, value) : NULL;
        visit.evaluated = asks ? own : evaluated;
        checker->depth++;
        valid = visit_keywords(&visit);
        checker->depth--;
        marks_finish(own, value, evaluated);
    }
    if (checker->work < 0 && !checker->stuck)
        checker->stuck = value;
    return valid;
}

bool checker_try(struct checker *checker, const struct datum *subschema, const struct datum *value,
                 uint8_t *evaluated)
{
    struct schema_report *report = checker->report;
    uint8_t *marks = evaluated ? marks_new(checker, value) : NULL;
    checker->report = NULL;
    bool valid = checker_apply(checker, subschema, value, marks);
    checker->report = report;
    marks_finish(marks, value, valid ? evaluated : NULL);
    return valid;
}

static void report_plainly(struct checker *checker, const struct datum *place,
                           const char *const words[2])
{
    struct buffer problem = {0};
    struct buffer expected = {0};
    buffer_append_text(&problem, words[0]);
    buffer_append_text(&expected, words[1]);
    checker->work = INT64_MAX;
    checker_fault(checker, place, NULL, &problem, &expected);
}

static enum schema_result judge(struct checker *checker, struct schema_report *report)
{
    static const char *const costly[] = {"is too costly to check", "a smaller or simpler value"};
    static const char *const unexplained[] = {"does not fit the schema", "a value that does"};
    const struct datum *root = checker->schema->tree.root;
    int64_t budget = checker->work;
    bool valid = checker_apply(checker, root, checker->tree.root, NULL);
    checker->report = report;
    if (checker->work < 0) {
        report_plainly(checker, checker->stuck, costly);
        return SCHEMA_UNDECIDED;
    }
    if (valid)
        return SCHEMA_VALID;
    checker->work = 2 * budget;
    checker_apply(checker, root, checker->tree.root, NULL);
    if (report->count == 0)
        report_plainly(checker, NULL, unexplained);
    return SCHEMA_INVALID;
}

enum schema_result schema_check(const struct schema *schema, struct bytes text,
                                struct schema_report *report)
{
    static const char *const unreadable[][2] = {
        [TREE_MALFORMED] = {"is not valid JSON", "one complete JSON value"},
        [TREE_TOO_DEEP] = {"is nested too deeply", "at most 512 levels"},
        [TREE_TOO_LARGE] = {"is too large to check", "at most 2,000,000 values and keys"},
        [TREE_NOT_UTF8] = {"holds bytes that are not UTF-8", "text in UTF-8"},
        /* Parsers differ on which of the two counts, so neither can be vouched for. */
        [TREE_DOUBLED_KEY] = {"appears more than once", "each field once"},
    };
    struct checker checker = {.schema = schema,
                              .work = WORK_ALLOWANCE + WORK_PER_BYTE * (int64_t)text.len};
    enum tree_status status = tree_read(&checker.tree, text);
    enum schema_result result = status == TREE_TOO_LARGE ? SCHEMA_UNDECIDED : SCHEMA_INVALID;
    report->count = 0;
    if (status == TREE_OK) {
        result = judge(&checker, report);
    } else {
        checker.report = report;
        report_plainly(&checker, checker.tree.culprit, unreadable[status]);
    }
    tree_free(&checker.tree);
    regex_matcher_free(checker.matcher);
    return result;
}
