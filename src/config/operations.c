/* Reads contracts, and refuses those that could not work or would not be safe. */
#include "config/operations.h"

#include "config/template.h"
#include "schema/schema.h"

enum { OPERATIONS_IN_ALL_MAX = 10000 };

static void refuse_if(bool condition, const struct section *section, const char *name,
                      const char *words)
{
    struct input input = section_input(section, name);
    if (condition && input.node)
        input_refuse(&input, "%s", words);
}

bool operation_is_surely_safe(const struct operation *operation)
{
    struct bytes method = bytes_of(operation->method);
    return operation->repeat == STATED_SAFE ||
           (operation->repeat == STATED_NOTHING &&
            (bytes_is(method, "GET") || bytes_is(method, "HEAD") || bytes_is(method, "OPTIONS")));
}

static void note_key(const struct hole *hole, void *found)
{
    *(bool *)found |= hole->kind == HOLE_KEY;
}

bool operation_verifies_by_key(const struct operation *operation)
{
    bool found = false;
    template_visit(operation->verify.get, note_key, &found);
    template_visit(operation->verify.arguments, note_key, &found);
    return found;
}

static bool drops_header(const struct upstream *upstream, const char *name)
{
    for (size_t i = 0; i < upstream->drop_headers.count; i++)
        if (bytes_is_caseless(bytes_of(upstream->drop_headers.items[i]), name))
            return true;
    return false;
}

static bool sets_header(const struct upstream *upstream, const char *name)
{
    for (size_t i = 0; i < upstream->headers.count; i++)
        if (bytes_is_caseless(bytes_of(upstream->headers.items[i].name), name))
            return true;
    return bytes_is_caseless(bytes_of(upstream->key_header), name);
}

static void check_keys(const struct section *section, const struct upstream *upstream)
{
    const struct operation *operation = section->record;
    const char *header = operation->idempotency_header;
    bool keyed = operation->repeat == STATED_KEYED;
    bool overwritten = sets_header(upstream, header);
    bool key_is_lost = overwritten || drops_header(upstream, header);
    refuse_if(keyed && key_is_lost, section, "repeat",
              "keyed needs the idempotency header, which the upstream's headers, key_header or "
              "drop_headers name too; remove it there");
    refuse_if(!keyed && key_is_lost && operation_verifies_by_key(operation), section,
              operation->verify.get ? "verify.get" : "verify.arguments",
              "{key} never has a value, since the upstream's headers or drop_headers keep keys "
              "from it; use a field such as {body.ref}");
    refuse_if(operation->dedupe && operation->remember_ms == 0, section, "dedupe",
              "needs the records that remember: off turns away; remove one of the two");
}

static void check_stale(const struct section *section)
{
    const struct operation *operation = section->record;
    bool stale = operation->stale_ms > 0;
    refuse_if(stale && operation->remember_ms == 0, section, "stale",
              "needs the answers that remember: off turns away; remove one of the two");
}

static void check_verification(const struct section *section, bool is_mcp)
{
    struct operation *operation = section->record;
    struct verification *verify = &operation->verify;
    const char *lack =
        is_mcp ? "has nothing to ask; add verify.tool" : "has nothing to ask; add verify.get";
    bool asks = verify->get || verify->tool;
    refuse_if(!asks, section, "verify.arguments", lack);
    refuse_if(!asks, section, "verify.found", lack);
    refuse_if(!asks, section, "verify.settle", lack);
    refuse_if(!verify->found, section, "verify.tool",
              "needs \"found\" beside it, since a tool answers even when it finds nothing; add a "
              "JSON pointer such as /items/0");
    refuse_if(verify->tool && bytes_is(bytes_of(operation->tool), verify->tool), section,
              "verify.tool",
              "is the tool in doubt, and would run it again; name one that only reads");
    if (verify->tool && !verify->arguments)
        verify->arguments = "{}";
}

static void read_operation(const struct input *item, const struct upstream *upstream,
                           struct section *section)
{
    struct loader *loader = item->loader;
    struct operation *operation = section->record;
    size_t problems_before = loader->problems.count;
    bool is_mcp = upstream->api == API_MCP;
    if (!section_read(loader, section, item->node, item->line) ||
        !loader->notes[upstream->index].api_known)
        return;
    section_check_audience(section, upstream);
    /* With a value in doubt, what follows would find false problems. */
    if (loader->problems.count > problems_before)
        return;
    if (!operation->path && !operation->tool) {
        problem_add(&loader->problems, item->line, "an operation needs %s; add it",
                    is_mcp ? "\"tool\", as in tool: create_*"
                           : "\"match\", as in match: POST /invoices");
        return;
    }
    operation->attempts = section->policy.retry.attempts;
    check_keys(section, upstream);
    check_stale(section);
    check_verification(section, is_mcp);
    if (!operation->name && !is_mcp) {
        char *name = storage_alloc(loader->storage, NAME_SIZE, 1);
        const char *label =
            storage_printf(&loader->scratch, "%s%s%s", operation->method ? operation->method : "",
                           operation->method ? " " : "", operation->path);
        bytes_store(name, NAME_SIZE, bytes_of(label));
        operation->name = name;
    }
}

void operations_read(const struct section *owner, struct upstream *upstream)
{
    struct loader *loader = owner->loader;
    struct input list = section_input(owner, "operations");
    size_t count = list.node ? input_item_count(&list) : 0;
    if (count == 0)
        return;
    if (count > MAX_OPERATIONS || loader->operation_count + count > OPERATIONS_IN_ALL_MAX) {
        input_refuse(&list, "there may be %d for one upstream, and %d in all; join some with *",
                     MAX_OPERATIONS, OPERATIONS_IN_ALL_MAX);
        return;
    }
    loader->operation_count += count;
    struct section *sections = storage_alloc(&loader->scratch, count, sizeof *sections);
    loader->notes[upstream->index].operations = sections;
    upstream->operations = storage_alloc(loader->storage, count, sizeof *upstream->operations);
    upstream->operation_count = count;
    for (size_t i = 0; i < count; i++) {
        struct input item = input_item(&list, i);
        upstream->operations[i].index = i;
        sections[i] =
            (struct section){.level = LEVEL_OPERATION, .record = &upstream->operations[i]};
        read_operation(&item, upstream, &sections[i]);
    }
}

void operations_release(const struct upstream *upstream)
{
    for (size_t i = 0; i < upstream->operation_count; i++) {
        schema_release(upstream->operations[i].request_schema);
        schema_release(upstream->operations[i].response_schema);
    }
}
