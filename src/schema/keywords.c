#include "schema/keywords.h"

#define ROW(keyword, word, value, ...) \
    [KEYWORD_##keyword] = {.name = (word), .operand = OPERAND_##value, __VA_ARGS__}
#define NUMBERS .about = SCAN_NUMBER
#define STRINGS .about = SCAN_STRING
#define ARRAYS .about = SCAN_ARRAY
#define OBJECTS .about = SCAN_OBJECT
#define ALL .about = SCAN_ABSENT
#define OLD .only_in = DRAFT_7
#define NEW .only_in = DRAFT_2020
#define IN_PLACE .in_place = true

const struct keyword_facts schema_keywords[KEYWORD_COUNT] = {
    ROW(NULLABLE, "nullable", ANY, ALL),
    ROW(TYPE, "type", TYPES, ALL),
    ROW(CONST, "const", ANY, ALL),
    ROW(ENUM, "enum", VALUES, ALL),
    ROW(MINIMUM, "minimum", NUMBER, NUMBERS),
    ROW(EXCLUSIVE_MINIMUM, "exclusiveMinimum", NUMBER_OR_FLAG, NUMBERS),
    ROW(MAXIMUM, "maximum", NUMBER, NUMBERS),
    ROW(EXCLUSIVE_MAXIMUM, "exclusiveMaximum", NUMBER_OR_FLAG, NUMBERS),
    ROW(MULTIPLE_OF, "multipleOf", DIVISOR, NUMBERS),
    ROW(MIN_LENGTH, "minLength", COUNT, STRINGS),
    ROW(MAX_LENGTH, "maxLength", COUNT, STRINGS),
    ROW(PATTERN, "pattern", PATTERN, STRINGS),
    ROW(MIN_ITEMS, "minItems", COUNT, ARRAYS),
    ROW(MAX_ITEMS, "maxItems", COUNT, ARRAYS),
    ROW(PREFIX_ITEMS, "prefixItems", SCHEMA_LIST, ARRAYS, NEW),
    ROW(ITEMS, "items", SCHEMA_OR_LIST, ARRAYS),
    ROW(ADDITIONAL_ITEMS, "additionalItems", SCHEMA, ARRAYS, OLD),
    ROW(CONTAINS, "contains", SCHEMA, ARRAYS),
    ROW(MIN_CONTAINS, "minContains", COUNT, ARRAYS, NEW),
    ROW(MAX_CONTAINS, "maxContains", COUNT, ARRAYS, NEW),
    ROW(UNIQUE_ITEMS, "uniqueItems", FLAG, ARRAYS),
    ROW(REQUIRED, "required", NAMES, OBJECTS),
    ROW(MIN_PROPERTIES, "minProperties", COUNT, OBJECTS),
    ROW(MAX_PROPERTIES, "maxProperties", COUNT, OBJECTS),
    ROW(PROPERTIES, "properties", SCHEMA_MAP, OBJECTS),
    ROW(PATTERN_PROPERTIES, "patternProperties", PATTERN_MAP, OBJECTS),
    ROW(ADDITIONAL_PROPERTIES, "additionalProperties", SCHEMA, OBJECTS),
    ROW(PROPERTY_NAMES, "propertyNames", SCHEMA, OBJECTS),
    ROW(DEPENDENT_REQUIRED, "dependentRequired", NAMES_MAP, OBJECTS, NEW),
    ROW(DEPENDENT_SCHEMAS, "dependentSchemas", SCHEMA_MAP, OBJECTS, NEW, IN_PLACE),
    ROW(DEPENDENCIES, "dependencies", DEPENDENCY_MAP, OBJECTS, OLD, IN_PLACE),
    ROW(REF, "$ref", REFERENCE, IN_PLACE),
    ROW(DYNAMIC_REF, "$dynamicRef", REFERENCE, NEW, IN_PLACE),
    ROW(ALL_OF, "allOf", SCHEMA_LIST, IN_PLACE),
    ROW(ANY_OF, "anyOf", SCHEMA_LIST, IN_PLACE),
    ROW(ONE_OF, "oneOf", SCHEMA_LIST, IN_PLACE),
    ROW(NOT, "not", SCHEMA, IN_PLACE),
    ROW(IF, "if", SCHEMA, IN_PLACE),
    ROW(THEN, "then", SCHEMA, IN_PLACE),
    ROW(ELSE, "else", SCHEMA, IN_PLACE),
    ROW(UNEVALUATED_ITEMS, "unevaluatedItems", SCHEMA, ARRAYS, NEW),
    ROW(UNEVALUATED_PROPERTIES, "unevaluatedProperties", SCHEMA, OBJECTS, NEW),
    ROW(DEFS, "$defs", SCHEMA_MAP, ALL),
    ROW(DEFINITIONS, "definitions", SCHEMA_MAP, ALL),
};

const char *const schema_type_names[TYPE_COUNT] = {
    [SCAN_NULL] = "null",       [SCAN_BOOL] = "boolean", [SCAN_NUMBER] = "number",
    [SCAN_STRING] = "string",   [SCAN_ARRAY] = "array",  [SCAN_OBJECT] = "object",
    [TYPE_INTEGER] = "integer",
};

const struct rule *schema_rule(const struct schema *schema, const struct datum *subschema)
{
    static const struct rule empty;
    return subschema->kind == SCAN_OBJECT ? schema_link(schema, subschema)->rule : &empty;
}

bool rule_allows_type(const struct rule *rule, const struct datum *value)
{
    return !rule->types || rule->types >> value->kind & 1 ||
           (value->kind == SCAN_NUMBER && rule->types >> TYPE_INTEGER & 1 &&
            decimal_is_whole(datum_decimal(value)));
}
