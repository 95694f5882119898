#include "base/alloc.h"
#include "schema/compiler.h"
#include "schema/schema.h"

#include <stdlib.h>

enum { MAX_TEXT = 1024 * 1024, MAX_RULES = 20000, MAX_REGEX_BYTES = 1024 * 1024, MAX_NUMBER = 400 };

bool compiler_refuse(struct compiler *compiler, const struct datum *culprit, const char *format,
                     ...)
{
    struct buffer path = {0};
    char shown[SCHEMA_TEXT_SIZE];
    tree_write_path(&compiler->schema->tree, culprit, &path);
    bytes_store(shown, sizeof shown, buffer_bytes(&path));
    if (path.len)
        buffer_printf(compiler->problem, "`%s` ", shown);
    else
        buffer_append_text(compiler->problem, "the schema ");
    buffer_free(&path);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(compiler->problem, format, arguments);
    va_end(arguments);
    return false;
}

static bool demand(struct compiler *compiler, const struct datum *operand, bool holds,
                   const char *what)
{
    return holds || compiler_refuse(compiler, operand, "must be %s", what);
}

static bool add_type(struct compiler *compiler, const struct datum *name, struct rule *rule)
{
    for (unsigned type = SCAN_NULL; name->kind == SCAN_STRING && type < TYPE_COUNT; type++)
        if (bytes_is(datum_text(name), schema_type_names[type])) {
            rule->types |= 1U << type;
            return true;
        }
    return compiler_refuse(compiler, name,
                           "must be \"string\", \"number\", \"integer\", \"boolean\", \"object\", "
                           "\"array\" or \"null\"");
}

static bool add_types(struct compiler *compiler, const struct datum *operand, struct rule *rule)
{
    if (operand->kind != SCAN_ARRAY || operand->len == 0)
        return add_type(compiler, operand, rule);
    for (size_t i = 0; i < operand->len; i++)
        if (!add_type(compiler, &operand->parts[i], rule))
            return false;
    return true;
}

static bool add_enum(struct compiler *compiler, const struct datum *values)
{
    int64_t work = 4 * MAX_TEXT;
    *schema_link(compiler->schema, values) =
        (struct link){LINK_ORDER, .order = datum_sort_items(values, &work)};
    compiler->schema->size += values->len * sizeof(uint32_t);
    return work >= 0 || compiler_refuse(compiler, values, "has too many values");
}

static bool add_regex(struct compiler *compiler, const struct datum *source)
{
    struct buffer why = {0};
    struct regex *regex = regex_new(datum_text(source), &why);
    if (regex) {
        *schema_link(compiler->schema, source) = (struct link){LINK_REGEX, .regex = regex};
        compiler->regex_bytes += regex_size(regex);
    } else {
        compiler_refuse(compiler, source, "is not a usable pattern: %s", buffer_text(&why));
    }
    buffer_free(&why);
    return regex && (compiler->regex_bytes <= MAX_REGEX_BYTES ||
                     compiler_refuse(compiler, NULL, "has more than 1 MiB of compiled patterns"));
}

static bool demand_names(struct compiler *compiler, const struct datum *operand)
{
    bool names = operand->kind == SCAN_ARRAY;
    for (size_t i = 0; names && i < operand->len; i++)
        names = operand->parts[i].kind == SCAN_STRING;
    return demand(compiler, operand, names, "a list of field names");
}

static bool demand_number(struct compiler *compiler, const struct datum *operand, enum operand form)
{
    if (operand->kind != SCAN_NUMBER)
        return compiler_refuse(compiler, operand, "must be a number");
    if (operand->len > MAX_NUMBER)
        return compiler_refuse(compiler, operand, "is longer than %d characters", MAX_NUMBER);
    struct decimal number = datum_decimal(operand);
    if (form == OPERAND_COUNT)
        return demand(compiler, operand, number.sign >= 0 && decimal_is_whole(number),
                      "a whole number, 0 or more");
    return form != OPERAND_DIVISOR ||
           demand(compiler, operand, number.sign > 0 && number.digits <= DECIMAL_DIVISOR_DIGITS,
                  "above 0, with at most 18 significant digits");
}

static bool add_children(struct compiler *compiler, const struct datum *operand, enum operand form,
                         struct scope scope)
{
    for (size_t i = 0; i < operand->len; i++) {
        const struct datum *child = datum_child(operand, i);
        bool names = form == OPERAND_NAMES_MAP ||
                     (form == OPERAND_DEPENDENCY_MAP && child->kind == SCAN_ARRAY);
        if (form == OPERAND_PATTERN_MAP && !add_regex(compiler, datum_key(operand, i)))
            return false;
        if (!(names ? demand_names(compiler, child)
                    : compiler_add_subschema(compiler, child, scope)))
            return false;
    }
    return true;
}

static bool add_operand(struct compiler *compiler, struct rule *rule, enum keyword keyword,
                        struct scope scope)
{
    const struct datum *operand = rule_operand(rule, keyword);
    enum operand form = schema_keywords[keyword].operand;
    enum scan_kind kind = operand->kind;
    switch (form) {
    case OPERAND_ANY:
        return true;
    case OPERAND_FLAG:
        return demand(compiler, operand, kind == SCAN_BOOL, "true or false");
    case OPERAND_TYPES:
        return add_types(compiler, operand, rule);
    case OPERAND_VALUES:
        return demand(compiler, operand, kind == SCAN_ARRAY, "a list") &&
               add_enum(compiler, operand);
    case OPERAND_NUMBER_OR_FLAG:
        return kind == SCAN_BOOL || demand_number(compiler, operand, form);
    case OPERAND_NUMBER:
    case OPERAND_DIVISOR:
    case OPERAND_COUNT:
        return demand_number(compiler, operand, form);
    case OPERAND_PATTERN:
        return demand(compiler, operand, kind == SCAN_STRING, "a string") &&
               add_regex(compiler, operand);
    case OPERAND_NAMES:
        return demand_names(compiler, operand);
    case OPERAND_REFERENCE:
        compiler_add_reference(compiler, operand, keyword == KEYWORD_DYNAMIC_REF, scope);
        return demand(compiler, operand, kind == SCAN_STRING, "a string");
    case OPERAND_SCHEMA:
        return compiler_add_subschema(compiler, operand, scope);
    case OPERAND_SCHEMA_OR_LIST:
        if (kind != SCAN_ARRAY)
            return compiler_add_subschema(compiler, operand, scope);
        return demand(compiler, operand, scope.draft != DRAFT_2020,
                      "one schema in 2020-12, where a list is `prefixItems`") &&
               add_children(compiler, operand, form, scope);
    case OPERAND_SCHEMA_LIST:
        return demand(compiler, operand,
                      kind == SCAN_ARRAY && (operand->len > 0 || keyword == KEYWORD_PREFIX_ITEMS),
                      "a list of one or more schemas") &&
               add_children(compiler, operand, form, scope);
    default:
        return demand(compiler, operand, kind == SCAN_OBJECT, "an object") &&
               add_children(compiler, operand, form, scope);
    }
}

static enum draft draft_of(const struct datum *object, enum draft outer)
{
    const struct datum *uri = datum_member(object, BYTES("$schema"));
    if (!datum_is(uri, SCAN_STRING))
        return outer;
    if (bytes_find(datum_text(uri), BYTES("json-schema.org/draft/2020-12/")))
        return DRAFT_2020;
    return bytes_find(datum_text(uri), BYTES("json-schema.org/draft-0")) ? DRAFT_7 : DRAFT_ANY;
}

static struct rule *rule_new(struct compiler *compiler, const struct datum *object,
                             enum draft draft)
{
    /* In draft 7 a reference hides what stands beside it. */
    bool hidden = draft == DRAFT_7 && datum_member(object, BYTES("$ref"));
    const struct datum *operands[KEYWORD_COUNT];
    uint64_t present = 0;
    size_t count = 0;
    for (unsigned keyword = 0; keyword < KEYWORD_COUNT; keyword++) {
        const struct keyword_facts *facts = &schema_keywords[keyword];
        if ((facts->only_in && draft && facts->only_in != draft) ||
            (hidden && keyword != KEYWORD_REF && keyword != KEYWORD_NULLABLE &&
             keyword < KEYWORD_DEFS))
            continue;
        operands[count] = datum_member(object, bytes_of(facts->name));
        if (operands[count]) {
            present |= UINT64_C(1) << keyword;
            count++;
        }
    }
    size_t size = sizeof(struct rule) + count * sizeof(const struct datum *);
    struct rule *rule = alloc_zeroed(1, size);
    rule->present = present;
    memcpy(rule->operands, operands, size - sizeof *rule);
    compiler->schema->size += size;
    *schema_link(compiler->schema, object) = (struct link){LINK_RULE, .rule = rule};
    return rule;
}

bool compiler_add_subschema(struct compiler *compiler, const struct datum *subschema,
                            struct scope scope)
{
    if (subschema->kind != SCAN_OBJECT)
        return demand(compiler, subschema, subschema->kind == SCAN_BOOL,
                      "an object, true or false");
    if (schema_link(compiler->schema, subschema)->kind == LINK_RULE)
        return true;
    if (++compiler->rules > MAX_RULES)
        return compiler_refuse(compiler, NULL, "has more than %d subschemas", MAX_RULES);
    const struct datum *recursive = datum_member(subschema, BYTES("$recursiveRef"));
    if (recursive)
        return compiler_refuse(compiler, recursive, "is not supported; use `$ref`");
    scope.draft = draft_of(subschema, scope.draft);
    if (!compiler_add_names(compiler, subschema, &scope))
        return false;
    struct rule *rule = rule_new(compiler, subschema, scope.draft);
    for (uint64_t left = rule->present; left; left &= left - 1)
        if (!add_operand(compiler, rule, (enum keyword)__builtin_ctzll(left), scope))
            return false;
    return true;
}

static bool compile(struct compiler *compiler, struct bytes json)
{
    static const char *const troubles[] = {
        [TREE_MALFORMED] = "is not valid JSON",
        [TREE_TOO_DEEP] = "is nested more than 512 levels deep",
        [TREE_TOO_LARGE] = "is larger than 1 MiB",
        [TREE_NOT_UTF8] = "is not valid UTF-8",
        [TREE_DOUBLED_KEY] = "appears more than once",
    };
    struct schema *schema = compiler->schema;
    struct tree *tree = &schema->tree;
    enum tree_status status = TREE_TOO_LARGE;
    if (json.len <= MAX_TEXT) {
        schema->text = bytes_copy(json);
        status = tree_read(tree, (struct bytes){schema->text, json.len});
    }
    if (status != TREE_OK)
        return compiler_refuse(compiler, tree->culprit, "%s", troubles[status]);
    schema->links = alloc_zeroed(tree->count, sizeof *schema->links);
    schema->size = sizeof *schema + json.len * (tree->decoded ? 2 : 1) +
                   tree->count * (sizeof *tree->data + sizeof *schema->links);
    return compiler_add_subschema(compiler, tree->root, (struct scope){.resource = tree->root}) &&
           compiler_link(compiler);
}

struct schema *schema_compile(struct bytes json, struct buffer *problem)
{
    struct schema *schema = alloc_zeroed(1, sizeof *schema);
    atomic_init(&schema->references, 1);
    struct compiler compiler = {.schema = schema, .problem = problem};
    bool compiled = compile(&compiler, json);
    schema->size += compiler.regex_bytes;
    compiler_free(&compiler);
    if (compiled)
        return schema;
    schema_release(schema);
    return NULL;
}

const struct schema *schema_retain(const struct schema *schema)
{
    atomic_fetch_add(&((struct schema *)schema)->references, 1);
    return schema;
}

void schema_release(const struct schema *schema)
{
    struct schema *own = (struct schema *)schema;
    if (!own || atomic_fetch_sub(&own->references, 1) > 1)
        return;
    for (size_t i = 0; own->links && i < own->tree.count; i++) {
        struct link *link = &own->links[i];
        if (link->kind == LINK_RULE)
            free(link->rule);
        else if (link->kind == LINK_REGEX)
            regex_free(link->regex);
        else if (link->kind == LINK_ORDER)
            free(link->order);
    }
    tree_free(&own->tree);
    free(own->links);
    free(own->text);
    free(own);
}

size_t schema_size(const struct schema *schema)
{
    return schema->size;
}
