/* Which branch of an anyOf or oneOf a value was meant for, when it fits none. */
#include "schema/checker.h"

/* How much a value looks like a branch. A tag is a field that the branch allows one value for. */
struct likeness {
    bool other_type;
    int64_t score;
    const struct datum *wrong_tag; /* the value of one that does not fit */
    const struct datum *tag_schema;
};

enum { SCORE_TAG = 1000000, SCORE_KNOWN_FIELD = 2, SCORE_MISSING_FIELD = -1 };

static bool is_tag(const struct schema *schema, const struct datum *subschema)
{
    const struct rule *rule = schema_rule(schema, subschema);
    const struct datum *values = rule_operand(rule, KEYWORD_ENUM);
    const struct datum *reference = rule_operand(rule, KEYWORD_REF);
    return rule_operand(rule, KEYWORD_CONST) || (values && values->len == 1) ||
           (reference && is_tag(schema, schema_link(schema, reference)->target));
}

static void compare_fields(struct checker *checker, const struct rule *rule,
                           const struct datum *object, struct likeness *likeness)
{
    const struct datum *properties = rule_operand(rule, KEYWORD_PROPERTIES);
    const struct datum *required = rule_operand(rule, KEYWORD_REQUIRED);
    for (size_t i = 0; properties && i < object->len && checker->work >= 0; i++) {
        const struct datum *subschema = checker_member(checker, properties, datum_key(object, i));
        if (!subschema)
            continue;
        checker_spend(checker, schema_rule(checker->schema, subschema)->height);
        if (!is_tag(checker->schema, subschema)) {
            likeness->score += SCORE_KNOWN_FIELD;
        } else if (checker_try(checker, subschema, datum_child(object, i), NULL)) {
            likeness->score += SCORE_TAG;
        } else {
            likeness->score -= SCORE_TAG;
            likeness->wrong_tag = datum_child(object, i);
            likeness->tag_schema = subschema;
        }
    }
    for (size_t i = 0; required && i < required->len && checker->work >= 0; i++)
        likeness->score += checker_member(checker, object, &required->parts[i])
                               ? SCORE_KNOWN_FIELD
                               : SCORE_MISSING_FIELD;
}

static void add_likeness(struct likeness *sum, struct likeness part)
{
    sum->other_type |= part.other_type;
    sum->score += part.score;
    if (part.wrong_tag) {
        sum->wrong_tag = part.wrong_tag;
        sum->tag_schema = part.tag_schema;
    }
}

static struct likeness likeness_to(struct checker *checker, const struct datum *subschema,
                                   const struct datum *value);

/* Sets *closest to the branch that is more like the value than all the others, or to NULL. */
static struct likeness best_likeness(struct checker *checker, const struct datum *branches,
                                     const struct datum *value, const struct datum **closest)
{
    struct likeness best = {.other_type = true};
    *closest = NULL;
    for (size_t i = 0; i < branches->len && checker->work >= 0; i++) {
        struct likeness next = likeness_to(checker, &branches->parts[i], value);
        if (next.other_type)
            continue;
        if (best.other_type || next.score > best.score) {
            best = next;
            *closest = &branches->parts[i];
        } else if (next.score == best.score) {
            *closest = NULL;
        }
    }
    return best;
}

static struct likeness likeness_to(struct checker *checker, const struct datum *subschema,
                                   const struct datum *value)
{
    const struct rule *rule = schema_rule(checker->schema, subschema);
    const struct datum *operand = NULL;
    const struct datum *closest = NULL;
    unsigned kinds = 1U << value->kind | (value->kind == SCAN_NUMBER ? 1U << TYPE_INTEGER : 0);
    struct likeness likeness = {.other_type = (rule->types && !(rule->types & kinds)) ||
                                              (subschema->kind == SCAN_BOOL)};
    if (!checker_spend(checker, 4) || likeness.other_type)
        return likeness;
    if (value->kind == SCAN_OBJECT)
        compare_fields(checker, rule, value, &likeness);
    if ((operand = rule_operand(rule, KEYWORD_CONST)))
        likeness.other_type = operand->kind != value->kind;
    if ((operand = rule_operand(rule, KEYWORD_REF)))
        add_likeness(&likeness,
                     likeness_to(checker, schema_link(checker->schema, operand)->target, value));
    operand = rule_operand(rule, KEYWORD_ALL_OF);
    for (size_t i = 0; operand && i < operand->len && checker->work >= 0; i++)
        add_likeness(&likeness, likeness_to(checker, &operand->parts[i], value));
    if ((operand = rule_operand(rule, KEYWORD_ANY_OF)) ||
        (operand = rule_operand(rule, KEYWORD_ONE_OF)))
        add_likeness(&likeness, best_likeness(checker, operand, value, &closest));
    return likeness;
}

/* Appends the values that the branches allow for a tag. False if one does not object to it. */
static bool list_tags(const struct visit *visit, const struct datum *branches,
                      const struct datum *tag, struct buffer *out)
{
    for (size_t i = 0; i < branches->len && visit->checker->work >= 0; i++) {
        struct likeness likeness = likeness_to(visit->checker, &branches->parts[i], visit->value);
        if (likeness.other_type)
            continue;
        if (likeness.wrong_tag != tag)
            return false;
        if (out->len < SCHEMA_TEXT_SIZE) {
            buffer_append_text(out, out->len ? " or " : "");
            words_for_schema(visit->checker, likeness.tag_schema, tag->kind, out);
        }
    }
    return true;
}

bool fault_no_branch(const struct visit *visit, const struct datum *branches)
{
    struct checker *checker = visit->checker;
    const struct datum *place = visit->value;
    const struct datum *closest = NULL;
    if (!checker->report)
        return false;
    struct likeness best = best_likeness(checker, branches, place, &closest);
    struct buffer problem = {0};
    struct buffer expected = {0};
    if (best.wrong_tag && list_tags(visit, branches, best.wrong_tag, &expected) &&
        checker->work >= 0) {
        place = best.wrong_tag;
        words_for_value(place, false, &problem);
    } else if (closest || checker->work < 0) {
        buffer_free(&expected);
        if (closest)
            checker_apply(checker, closest, place, visit->evaluated);
        return false;
    } else {
        if (datum_is_container(place) && !best.other_type)
            buffer_append_text(&problem, "fits none of the alternatives");
        else
            words_for_value(place, best.other_type, &problem);
        expected.len = 0;
        for (size_t i = 0; i < branches->len && expected.len < SCHEMA_TEXT_SIZE; i++) {
            buffer_append_text(&expected, i ? " or " : "");
            words_for_schema(checker, &branches->parts[i], place->kind, &expected);
        }
    }
    /* With no branch to go by, no field can be called unknown. */
    if (visit->evaluated)
        memset(visit->evaluated, 0xFF, visit->value->len / 8 + 1);
    return checker_fault(checker, place, NULL, &problem, &expected);
}
