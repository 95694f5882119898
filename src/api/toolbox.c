#include "api/toolbox.h"

#include "base/alloc.h"

#include <stdlib.h>

/* No provider takes as many. Past it, a name that is not found proves nothing. */
enum { MOST_TOOLS = 16 * 1024 };

/* Nor one so long, which each of many comparisons would have to decode. */
enum { LONGEST_NAME = 1024 };

const struct schema *lazy_schema_get(struct lazy_schema *schema)
{
    if (!schema->tried && scan_kind(schema->json) == SCAN_OBJECT) {
        struct buffer problem = {0};
        schema->compiled = schema_compile(schema->json, &problem);
        buffer_free(&problem);
    }
    schema->tried = true;
    return schema->compiled;
}

/* Names are compared by meaning, since one writer escapes what another does not. */
static int compare_strings(struct bytes a, struct bytes b)
{
    struct buffer decoded[2] = {0};
    struct bytes texts[2] = {scan_string_raw(a), scan_string_raw(b)};
    for (size_t i = 0; i < 2; i++) {
        if (!bytes_find(texts[i], BYTES("\\")))
            continue;
        scan_string_decode(i == 0 ? a : b, &decoded[i]);
        texts[i] = buffer_bytes(&decoded[i]);
    }
    size_t shared = texts[0].len < texts[1].len ? texts[0].len : texts[1].len;
    int order = shared > 0 ? memcmp(texts[0].data, texts[1].data, shared) : 0;
    buffer_free(&decoded[0]);
    buffer_free(&decoded[1]);
    return order != 0 ? order : (texts[0].len > shared) - (texts[1].len > shared);
}

static int compare_tools(const void *left, const void *right)
{
    const struct offered_tool *a = left;
    const struct offered_tool *b = right;
    int order = compare_strings(a->name, b->name);
    return order != 0 ? order : compare_strings(a->space, b->space);
}

static struct offered_tool *find(const struct toolbox *toolbox, const struct offered_tool *key)
{
    return toolbox->count == 0
               ? NULL
               : bsearch(key, toolbox->tools, toolbox->count, sizeof *key, compare_tools);
}

struct offered_tool *toolbox_find(const struct toolbox *toolbox, const struct output_call *call)
{
    return find(toolbox, &(struct offered_tool){.space = call->space, .name = call->name});
}

/* For an entry of tools, or one that tool_choice names. Chat nests what the others do not. */
static struct offered_tool read_tool(enum dialect dialect, struct bytes entry)
{
    enum { NAME, SPACE, PARAMETERS, INPUT_SCHEMA, ALL };
    struct bytes field[ALL];
    bool custom =
        dialect != DIALECT_MESSAGES && scan_string_is(scan_member(entry, "type"), "custom");
    if (dialect == DIALECT_CHAT)
        entry = scan_member(entry, custom ? "custom" : "function");
    scan_members(entry, NAMES("name", "namespace", "parameters", "input_schema"), ALL, field);
    return (struct offered_tool){
        .space = field[SPACE],
        .name = field[NAME],
        .schema.json = field[dialect == DIALECT_MESSAGES ? INPUT_SCHEMA : PARAMETERS],
        .free_text = custom,
    };
}

static void add_tool(struct toolbox *toolbox, struct buffer *list, struct offered_tool tool)
{
    if (list->len / sizeof tool == MOST_TOOLS || tool.name.len + tool.space.len > LONGEST_NAME)
        toolbox->open = true;
    else
        buffer_append(list, (struct bytes){(const char *)&tool, sizeof tool});
}

static void list_tools(struct toolbox *toolbox, const struct expectation *expected)
{
    struct buffer list = {0};
    struct bytes entry;
    for (struct scan_cursor walk = scan_array(expected->tools); scan_next_item(&walk, &entry);) {
        struct offered_tool tool = read_tool(expected->dialect, entry);
        struct bytes type = scan_member(entry, "type");
        if (scan_string_is(type, "namespace")) {
            struct scan_cursor inside = scan_array(scan_member(entry, "tools"));
            for (struct bytes member; scan_next_item(&inside, &member);) {
                struct offered_tool inner = read_tool(expected->dialect, member);
                inner.space = tool.name;
                add_tool(toolbox, &list, inner);
            }
        } else if (scan_kind(tool.name) == SCAN_STRING) {
            add_tool(toolbox, &list, tool);
        } else {
            /* A hosted tool of Responses has items of its own. Any other entry may bring names. */
            toolbox->open |=
                expected->dialect != DIALECT_RESPONSES || scan_string_is(type, "tool_search");
        }
    }
    if (!list.data)
        return;
    toolbox->tools = (void *)list.data;
    toolbox->count = list.len / sizeof *toolbox->tools;
    qsort(toolbox->tools, toolbox->count, sizeof *toolbox->tools, compare_tools);
}

/* False if entry names no listed tool. */
static bool allow(struct toolbox *toolbox, enum dialect dialect, struct bytes entry)
{
    struct offered_tool key = read_tool(dialect, entry);
    struct offered_tool *tool = find(toolbox, &key);
    if (tool)
        tool->allowed = true;
    return tool != NULL;
}

static void read_choice(struct toolbox *toolbox, enum dialect dialect, struct bytes choice)
{
    struct bytes mode = scan_kind(choice) == SCAN_OBJECT ? scan_member(choice, "type") : choice;
    bool allows_all = !scan_string_is(mode, "none");
    if (scan_string_is(mode, "allowed_tools")) {
        if (dialect == DIALECT_CHAT)
            choice = scan_member(choice, "allowed_tools");
        mode = scan_member(choice, "mode");
        allows_all = false;
        struct scan_cursor walk = scan_array(scan_member(choice, "tools"));
        for (struct bytes entry; scan_next_item(&walk, &entry);)
            allows_all |= !allow(toolbox, dialect, entry) &&
                          read_tool(dialect, entry).name.len > 0; /* a namespace, perhaps */
    } else if (string_is_any(mode, NAMES("function", "custom", "tool"))) {
        toolbox->names_one = allow(toolbox, dialect, choice);
        allows_all = !toolbox->names_one;
    }
    toolbox->requires = toolbox->names_one || string_is_any(mode, NAMES("required", "any"));
    for (size_t i = 0; allows_all && i < toolbox->count; i++)
        toolbox->tools[i].allowed = true;
}

void toolbox_open(struct toolbox *toolbox, const struct expectation *expected)
{
    /* The conversation itself can add tools. In a text, these quotes would be escaped. */
    *toolbox = (struct toolbox){
        .open = expected->stored_tools ||
                bytes_find(expected->body, BYTES("\"additional_tools\"")) ||
                bytes_find(expected->body, BYTES("\"tool_addition\"")),
    };
    list_tools(toolbox, expected);
    read_choice(toolbox, expected->dialect, expected->tool_choice);
    /* Of two tools with one name, either may be meant. */
    for (size_t i = 1; i < toolbox->count; i++)
        if (compare_tools(&toolbox->tools[i - 1], &toolbox->tools[i]) == 0)
            toolbox->tools[i - 1].schema.json = toolbox->tools[i].schema.json = NO_BYTES;
}

void toolbox_free(struct toolbox *toolbox)
{
    for (size_t i = 0; i < toolbox->count; i++)
        schema_release(toolbox->tools[i].schema.compiled);
    free(toolbox->tools);
}

void toolbox_describe(const struct toolbox *toolbox, struct buffer *out)
{
    enum { ROOM = SCHEMA_TEXT_SIZE - 20 };
    size_t start = out->len;
    for (size_t i = 0; i < toolbox->count; i++) {
        struct bytes name = toolbox->tools[i].name;
        if (!toolbox->tools[i].allowed)
            continue;
        if (out->len - start + name.len > ROOM) {
            buffer_append_text(out, out->len > start ? ", or another" : "a call of a listed tool");
            return;
        }
        buffer_append_text(out, out->len > start ? ", " : "a call of ");
        buffer_append(out, name);
    }
    if (out->len == start)
        buffer_append_text(out, toolbox->requires ? "a tool call" : "an answer without tool calls");
}
