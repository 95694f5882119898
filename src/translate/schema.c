#include "translate/schema.h"

/* Each level reads its text again, so this bounds the time as well as the stack. */
enum { DEEPEST = 20 };

#define HOLDS_ONE "items additionalItems"
#define HOLDS_LIST "anyOf allOf oneOf prefixItems"
#define HOLDS_MAP "properties $defs definitions"

struct definition {
    struct bytes schema;
    enum { UNSEEN, OPEN, SEEN } state;
};

struct survey {
    struct table definitions;
    bool too_deep;
    bool recursive;
    bool open_object;
    bool any_names;
    bool merged; /* an object takes its properties from several schemas */
    bool optional_property;
    bool beyond_anthropic;
    bool beyond_openai;
};

static bool is_beyond_anthropic(struct bytes key, struct bytes value)
{
    if (scan_string_is(key, "minItems"))
        return !text_among(value, "0 1");
    if (scan_string_is(key, "format"))
        return !string_among(value,
                             "date-time time date duration email hostname uri ipv4 ipv6 uuid");
    return string_among(key, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf "
                             "minLength maxLength maxItems uniqueItems minProperties maxProperties "
                             "propertyNames contains not if then else");
}

static bool is_beyond_openai(struct bytes key, struct bytes value)
{
    if (scan_string_is(key, "format"))
        return !string_among(value, "date-time time date duration email hostname ipv4 ipv6 uuid");
    return string_among(key, "allOf oneOf not if then else dependentRequired dependentSchemas "
                             "patternProperties propertyNames uniqueItems contains");
}

static bool describes_object(struct bytes type, struct bytes properties)
{
    struct bytes item;
    for (struct scan_cursor walk = scan_array(type); scan_next_item(&walk, &item);)
        if (scan_string_is(item, "object"))
            return true;
    return scan_string_is(type, "object") || properties.len > 0;
}

static struct scan_cursor walk_children(struct bytes container)
{
    return scan_kind(container) == SCAN_ARRAY ? scan_array(container) : scan_object(container);
}

static size_t count_children(struct bytes container)
{
    size_t count = 0;
    struct bytes child;
    for (struct scan_cursor walk = walk_children(container); scan_next_item(&walk, &child);)
        count++;
    return count;
}

static void survey_object(struct survey *survey, struct bytes schema)
{
    enum { TYPE, PROPERTIES, REQUIRED, ADDITIONAL, PATTERNS, ALL_OF, ANY_OF, ONE_OF, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, schema, "type", "properties", "required", "additionalProperties",
              "patternProperties", "allOf", "anyOf", "oneOf");
    survey->merged |= count_children(field[ALL_OF]) > 1 ||
                      (field[PROPERTIES].len > 0 &&
                       field[ALL_OF].len + field[ANY_OF].len + field[ONE_OF].len > 0);
    if (!describes_object(field[TYPE], field[PROPERTIES]))
        return;
    if (!bytes_is(field[ADDITIONAL], "false")) {
        survey->open_object = true;
        /* Closing an object that lists its properties only narrows what may be answered. */
        survey->any_names |=
            scan_is_empty(field[PROPERTIES]) ||
            (scan_kind(field[ADDITIONAL]) == SCAN_OBJECT && !scan_is_empty(field[ADDITIONAL]));
    }
    survey->any_names |= field[PATTERNS].len > 0;
    survey->optional_property |=
        count_children(field[PROPERTIES]) != count_children(field[REQUIRED]);
}

static void survey_schema(struct survey *survey, struct bytes schema, int depth);

static void survey_definition(struct survey *survey, struct definition *definition, int depth)
{
    if (!definition || definition->state == OPEN) {
        survey->recursive = true;
    } else if (definition->state == UNSEEN) {
        definition->state = OPEN;
        survey_schema(survey, definition->schema, depth);
        definition->state = SEEN;
    }
}

static void survey_reference(struct survey *survey, struct bytes reference, int depth)
{
    struct bytes rest = scan_string_raw(reference);
    struct bytes name = NO_BYTES;
    while (rest.len > 0)
        name = bytes_split(&rest, '/');
    survey_definition(survey, table_get(&survey->definitions, name), depth);
}

static void survey_schema(struct survey *survey, struct bytes schema, int depth)
{
    survey->too_deep |= depth > DEEPEST;
    if (survey->too_deep)
        return;
    survey_object(survey, schema);
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(schema); scan_next_member(&walk, &key, &value);) {
        if (string_among(key, "type description required"))
            continue;
        survey->beyond_anthropic |= is_beyond_anthropic(key, value) || scan_string_is(key, "oneOf");
        survey->beyond_openai |= is_beyond_openai(key, value);
        struct bytes child;
        if (scan_string_is(key, "$ref"))
            survey_reference(survey, value, depth + 1);
        else if (string_among(key, HOLDS_ONE))
            survey_schema(survey, value, depth + 1);
        else if (string_among(key, HOLDS_LIST " " HOLDS_MAP))
            for (struct scan_cursor each = walk_children(value); scan_next_item(&each, &child);)
                survey_schema(survey, child, depth + 1);
    }
}

static struct survey survey_of(struct job *job, struct bytes schema)
{
    struct survey survey = {.definitions = job_table(job)};
    struct bytes lists[2];
    SCAN_INTO(lists, schema, "$defs", "definitions");
    for (size_t i = 0; i < 2; i++) {
        struct bytes name;
        struct bytes value;
        struct scan_cursor walk = scan_object(lists[i]);
        while (job_goes_on(job) && scan_next_member(&walk, &name, &value)) {
            struct definition *definition = arena_alloc(&job->arena, sizeof *definition);
            definition->schema = value;
            table_set(&survey.definitions, scan_string_raw(name), definition);
        }
    }
    survey_schema(&survey, schema, 0);
    return survey;
}

bool schema_is_strict_for_openai(struct job *job, struct bytes schema)
{
    struct survey survey = survey_of(job, schema);
    return scan_string_is(scan_member(schema, "type"), "object") && !survey.too_deep &&
           !survey.open_object && !survey.optional_property && !survey.beyond_openai;
}

enum schema_fit schema_fit_for_anthropic(struct job *job, struct bytes schema)
{
    struct survey survey = survey_of(job, schema);
    /* Once closed, the parts of a merged object would forbid each other's properties. */
    if (survey.too_deep || survey.recursive || survey.any_names ||
        (survey.merged && survey.open_object))
        return SCHEMA_UNFIT;
    return survey.open_object || survey.beyond_anthropic ? SCHEMA_NEEDS_REWRITING : SCHEMA_FITS;
}

static void rewrite_children(struct buffer *out, struct bytes container)
{
    bool is_list = scan_kind(container) == SCAN_ARRAY;
    emit_open(out, NULL, is_list ? '[' : '{');
    struct bytes name = NO_BYTES;
    struct bytes child;
    for (struct scan_cursor walk = walk_children(container);
         scan_next_member(&walk, &name, &child);) {
        if (!is_list)
            emit_member(out, name, NO_BYTES);
        schema_rewrite_for_anthropic(out, child);
    }
    emit_close(out, is_list ? ']' : '}');
}

static void write_description(struct buffer *out, struct bytes schema, struct bytes description)
{
    emit_open(out, "description", '"');
    buffer_append(out, scan_string_raw(description));
    const char *separator = scan_string_raw(description).len > 0 ? " (" : "(";
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(schema); scan_next_member(&walk, &key, &value);)
        if (is_beyond_anthropic(key, value)) {
            buffer_append_text(out, separator);
            buffer_append(out, scan_string_raw(key));
            buffer_append_text(out, ": ");
            emit_escaped(out, value);
            separator = ", ";
        }
    buffer_append_text(out, ")\"");
}

void schema_rewrite_for_anthropic(struct buffer *out, struct bytes schema)
{
    if (scan_kind(schema) != SCAN_OBJECT) {
        emit_raw(out, NULL, schema);
        return;
    }
    enum { TYPE, PROPERTIES, DESCRIPTION, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, schema, "type", "properties", "description");
    bool has_bounds = false;
    emit_open(out, NULL, '{');
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(schema); scan_next_member(&walk, &key, &value);) {
        if (is_beyond_anthropic(key, value)) {
            has_bounds = true;
        } else if (string_among(key, HOLDS_ONE)) {
            emit_member(out, key, NO_BYTES);
            schema_rewrite_for_anthropic(out, value);
        } else if (string_among(key, HOLDS_LIST " " HOLDS_MAP)) {
            emit_member(out, scan_string_is(key, "oneOf") ? BYTES("\"anyOf\"") : key, NO_BYTES);
            rewrite_children(out, value);
        } else if (!string_among(key, "description additionalProperties")) {
            emit_member(out, key, value);
        }
    }
    if (has_bounds)
        write_description(out, schema, field[DESCRIPTION]);
    else
        emit_raw(out, "description", field[DESCRIPTION]);
    if (describes_object(field[TYPE], field[PROPERTIES]))
        emit_bool(out, "additionalProperties", false);
    emit_close(out, '}');
}
