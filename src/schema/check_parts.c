#include "schema/checker.h"

#include <stdlib.h>

static void mark(const struct visit *visit, size_t n)
{
    if (visit->evaluated)
        visit->evaluated[n / 8] |= (uint8_t)(1U << n % 8);
}

static bool visit_child(const struct visit *visit, const struct datum *subschema, size_t n)
{
    mark(visit, n);
    return checker_apply(visit->checker, subschema, datum_child(visit->value, n), NULL);
}

static bool is_declared(const struct visit *visit, const struct datum *name)
{
    const struct datum *patterns = rule_operand(visit->rule, KEYWORD_PATTERN_PROPERTIES);
    if (checker_member(visit->checker, rule_operand(visit->rule, KEYWORD_PROPERTIES), name))
        return true;
    for (size_t i = 0; patterns && i < patterns->len && visit->checker->work >= 0; i++)
        if (checker_matches(visit->checker, datum_key(patterns, i), name))
            return true;
    return false;
}

/* For the keywords that take what others have left, from the child at first on. */
static bool visit_rest(const struct visit *visit, enum keyword keyword,
                       const struct datum *subschema, size_t first)
{
    bool forbidden = subschema->kind == SCAN_BOOL && !datum_is_true(subschema);
    bool valid = true;
    for (size_t i = first; i < visit->value->len && checker_goes_on(visit->checker, valid); i++) {
        visit->checker->work--;
        if (keyword == KEYWORD_ADDITIONAL_PROPERTIES
                ? is_declared(visit, datum_key(visit->value, i))
                : keyword >= KEYWORD_UNEVALUATED_ITEMS && visit->evaluated[i / 8] >> i % 8 & 1)
            continue;
        mark(visit, i);
        valid &= forbidden ? fault_surplus(visit, keyword, i) : visit_child(visit, subschema, i);
    }
    return valid;
}

static bool visit_tuple(const struct visit *visit, const struct datum *subschemas)
{
    size_t count = subschemas->len < visit->value->len ? subschemas->len : visit->value->len;
    bool valid = true;
    for (size_t i = 0; i < count && checker_goes_on(visit->checker, valid); i++)
        valid &= visit_child(visit, &subschemas->parts[i], i);
    return valid;
}

static uint32_t count_or(const struct visit *visit, enum keyword keyword, uint32_t otherwise)
{
    const struct datum *count = rule_operand(visit->rule, keyword);
    checker_spend(visit->checker, count ? count->len / 8 : 0);
    return count ? decimal_to_count(datum_decimal(count)) : otherwise;
}

static bool visit_contains(const struct visit *visit, const struct datum *subschema)
{
    uint32_t least = count_or(visit, KEYWORD_MIN_CONTAINS, 1);
    uint32_t most = count_or(visit, KEYWORD_MAX_CONTAINS, UINT32_MAX);
    uint32_t found = 0;
    for (size_t i = 0; i < visit->value->len && visit->checker->work >= 0; i++) {
        if (found >= least && most == UINT32_MAX && !visit->evaluated)
            break;
        if (checker_try(visit->checker, subschema, &visit->value->parts[i], NULL)) {
            mark(visit, i);
            found++;
        }
    }
    return (found >= least && found <= most) || fault_contains(visit, found, least, most);
}

static bool visit_unique(const struct visit *visit)
{
    const struct datum *items = visit->value->parts;
    int64_t *work = &visit->checker->work;
    uint32_t *order = datum_sort_items(visit->value, work);
    bool valid = true;
    for (size_t i = 1; i < visit->value->len && valid; i++)
        if (datum_compare(&items[order[i - 1]], &items[order[i]], work) == 0)
            valid = fault_repeated(visit, order[i - 1], order[i]);
    free(order);
    return valid;
}

static bool visit_required(const struct visit *visit, const struct datum *names,
                           const struct datum *because)
{
    bool valid = true;
    for (size_t i = 0; i < names->len && checker_goes_on(visit->checker, valid); i++)
        if (!checker_member(visit->checker, visit->value, &names->parts[i]))
            valid = fault_missing(visit, &names->parts[i], because);
    return valid;
}

/* Scalars go first. One of them is often the tag that rules out a branch of a union, and to find
 * that only after the nested values would take time exponential in their depth. */
static bool visit_properties(const struct visit *visit, const struct datum *properties)
{
    struct checker *checker = visit->checker;
    const struct datum *object = visit->value;
    bool valid = true;
    for (int nested = 0; nested < 2; nested++)
        for (size_t i = 0; i < object->len && checker_goes_on(checker, valid); i++) {
            if (datum_is_container(datum_child(object, i)) != nested) {
                checker->work -= i % 4 == 3;
                continue;
            }
            const struct datum *subschema =
                checker_member(checker, properties, datum_key(object, i));
            valid &= !subschema || visit_child(visit, subschema, i);
        }
    return valid;
}

static bool visit_patterns(const struct visit *visit, const struct datum *patterns)
{
    struct checker *checker = visit->checker;
    bool valid = true;
    for (size_t p = 0; p < patterns->len && visit->value->len && checker->work >= 0; p++)
        for (size_t i = 0; i < visit->value->len && checker_goes_on(checker, valid); i++)
            if (checker_matches(checker, datum_key(patterns, p), datum_key(visit->value, i)))
                valid &= visit_child(visit, datum_child(patterns, p), i);
    checker_spend(checker, valid ? 0 : patterns->len / 4);
    return valid;
}

static bool visit_names(const struct visit *visit, const struct datum *subschema)
{
    bool valid = true;
    for (size_t i = 0; i < visit->value->len && checker_goes_on(visit->checker, valid); i++)
        if (!checker_try(visit->checker, subschema, datum_key(visit->value, i), NULL))
            valid = fault_in_name(visit, datum_key(visit->value, i));
    return valid;
}

static bool visit_dependents(const struct visit *visit, const struct datum *dependents)
{
    bool valid = true;
    for (size_t i = 0; i < dependents->len && checker_goes_on(visit->checker, valid); i++) {
        const struct datum *name = datum_key(dependents, i);
        const struct datum *demand = datum_child(dependents, i);
        if (checker_member(visit->checker, visit->value, name))
            valid &= demand->kind == SCAN_ARRAY
                         ? visit_required(visit, demand, name)
                         : checker_apply(visit->checker, demand, visit->value, visit->evaluated);
    }
    return valid;
}

bool visit_parts(const struct visit *visit, enum keyword keyword, const struct datum *operand)
{
    const struct datum *tuple = NULL;
    switch (keyword) {
    case KEYWORD_PREFIX_ITEMS:
        return visit_tuple(visit, operand);
    case KEYWORD_ITEMS:
        tuple = rule_operand(visit->rule, KEYWORD_PREFIX_ITEMS);
        return operand->kind == SCAN_ARRAY
                   ? visit_tuple(visit, operand)
                   : visit_rest(visit, keyword, operand, tuple ? tuple->len : 0);
    case KEYWORD_ADDITIONAL_ITEMS:
        tuple = rule_operand(visit->rule, KEYWORD_ITEMS);
        return !datum_is(tuple, SCAN_ARRAY) || visit_rest(visit, keyword, operand, tuple->len);
    case KEYWORD_ADDITIONAL_PROPERTIES:
    case KEYWORD_UNEVALUATED_ITEMS:
    case KEYWORD_UNEVALUATED_PROPERTIES:
        return visit_rest(visit, keyword, operand, 0);
    case KEYWORD_CONTAINS:
        return visit_contains(visit, operand);
    case KEYWORD_UNIQUE_ITEMS:
        return !datum_is_true(operand) || visit_unique(visit);
    case KEYWORD_REQUIRED:
        return visit_required(visit, operand, NULL);
    case KEYWORD_PROPERTIES:
        return visit_properties(visit, operand);
    case KEYWORD_PATTERN_PROPERTIES:
        return visit_patterns(visit, operand);
    case KEYWORD_PROPERTY_NAMES:
        return visit_names(visit, operand);
    case KEYWORD_DEPENDENT_REQUIRED:
    case KEYWORD_DEPENDENT_SCHEMAS:
    case KEYWORD_DEPENDENCIES:
        return visit_dependents(visit, operand);
    default:
        return true;
    }
}
