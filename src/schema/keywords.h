/* keywords.h: the keywords that are checked, and the compiled form of a schema. */
#pragma once
#include "schema/decimal.h"
#include "schema/regex.h"
#include "schema/tree.h"

#include <stdatomic.h>

/* In the order of checking: what is cheap comes first, and the unevaluated ones last. */
enum keyword {
    KEYWORD_NULLABLE,
    KEYWORD_TYPE,
    KEYWORD_CONST,
    KEYWORD_ENUM,
    KEYWORD_MINIMUM,
    KEYWORD_EXCLUSIVE_MINIMUM,
    KEYWORD_MAXIMUM,
    KEYWORD_EXCLUSIVE_MAXIMUM,
    KEYWORD_MULTIPLE_OF,
    KEYWORD_MIN_LENGTH,
    KEYWORD_MAX_LENGTH,
    KEYWORD_PATTERN,
    KEYWORD_MIN_ITEMS,
    KEYWORD_MAX_ITEMS,
    KEYWORD_PREFIX_ITEMS,
    KEYWORD_ITEMS,
    KEYWORD_ADDITIONAL_ITEMS,
    KEYWORD_CONTAINS,
    KEYWORD_MIN_CONTAINS,
    KEYWORD_MAX_CONTAINS,
    KEYWORD_UNIQUE_ITEMS,
    KEYWORD_REQUIRED,
    KEYWORD_MIN_PROPERTIES,
    KEYWORD_MAX_PROPERTIES,
    KEYWORD_PROPERTIES,
    KEYWORD_PATTERN_PROPERTIES,
    KEYWORD_ADDITIONAL_PROPERTIES,
    KEYWORD_PROPERTY_NAMES,
    KEYWORD_DEPENDENT_REQUIRED,
    KEYWORD_DEPENDENT_SCHEMAS,
    KEYWORD_DEPENDENCIES,
    KEYWORD_REF,
    KEYWORD_DYNAMIC_REF,
    KEYWORD_ALL_OF,
    KEYWORD_ANY_OF,
    KEYWORD_ONE_OF,
    KEYWORD_NOT,
    KEYWORD_IF,
    KEYWORD_THEN,
    KEYWORD_ELSE,
    KEYWORD_UNEVALUATED_ITEMS,
    KEYWORD_UNEVALUATED_PROPERTIES,
    KEYWORD_DEFS,
    KEYWORD_DEFINITIONS,
    KEYWORD_COUNT,
};

/* What a keyword's value must be. */
enum operand {
    OPERAND_ANY,
    OPERAND_FLAG,
    OPERAND_TYPES,
    OPERAND_VALUES,
    OPERAND_NUMBER,
    OPERAND_NUMBER_OR_FLAG,
    OPERAND_DIVISOR,
    OPERAND_COUNT,
    OPERAND_PATTERN,
    OPERAND_NAMES,
    OPERAND_REFERENCE,
    OPERAND_SCHEMA,
    OPERAND_SCHEMA_LIST,
    OPERAND_SCHEMA_OR_LIST,
    OPERAND_SCHEMA_MAP,
    OPERAND_PATTERN_MAP,
    OPERAND_NAMES_MAP,
    OPERAND_DEPENDENCY_MAP,
};

enum draft { DRAFT_ANY, DRAFT_7, DRAFT_2020 };

struct keyword_facts {
    const char *name;
    enum operand operand;
    enum scan_kind about; /* the one kind of value that it concerns, if any */
    enum draft only_in;
    bool in_place; /* its schemas apply to the value itself, not to a part */
};

extern const struct keyword_facts schema_keywords[KEYWORD_COUNT];

/* A set of types has a bit for each enum scan_kind, and this one. */
enum { TYPE_INTEGER = SCAN_OBJECT + 1, TYPE_COUNT };
extern const char *const schema_type_names[TYPE_COUNT];

/* One object of a schema. */
struct rule {
    uint64_t present; /* a bit for each keyword */
    unsigned types;   /* 0 without `type` */
    int height;       /* of the in-place schemas under it, from 1; -1 while that is measured */
    const struct datum *operands[]; /* of those present, in order */
};

/* What compiling adds to a datum. */
struct link {
    enum { LINK_NONE, LINK_RULE, LINK_REGEX, LINK_ORDER, LINK_TARGET } kind;
    union {
        struct rule *rule;          /* of an object */
        struct regex *regex;        /* of a pattern */
        uint32_t *order;            /* of an enum's items */
        const struct datum *target; /* of a reference */
    };
};

struct schema {
    atomic_size_t references;
    size_t size;
    char *text;
    struct tree tree;
    struct link *links; /* one for each datum */
};

static inline struct link *schema_link(const struct schema *schema, const struct datum *datum)
{
    return &schema->links[datum - schema->tree.data];
}

/* NULL when it is absent. */
static inline const struct datum *rule_operand(const struct rule *rule, enum keyword keyword)
{
    uint64_t bit = UINT64_C(1) << keyword;
    return rule->present & bit ? rule->operands[__builtin_popcountll(rule->present & (bit - 1))]
                               : NULL;
}

/* Of a subschema; true and false have one with no keywords. */
const struct rule *schema_rule(const struct schema *schema, const struct datum *subschema);

/* Whether its `type`, if any, allows the value. */
bool rule_allows_type(const struct rule *rule, const struct datum *value);

static inline struct decimal datum_decimal(const struct datum *number)
{
    return decimal_read(datum_text(number));
}
