#include "config/section.h"

#include "base/alloc.h"

#include <assert.h>

static void *field_of(struct section *section, const struct setting *setting)
{
    void *record = setting_is_policy(setting) ? &section->policy : section->record;
    return (char *)record + setting->offset;
}

static void set_fallback(struct loader *loader, const struct setting *setting, void *record)
{
    struct node node = {.text = setting->fallback};
    struct input input = {loader, setting, &node, 0, setting->fallback};
    setting->type->read(&input, (char *)record + setting->offset);
}

struct policy policy_stock(void)
{
    struct policy policy = {0};
    for (size_t i = 0; i < setting_count; i++)
        if (setting_is_policy(&settings[i]) && settings[i].fallback)
            set_fallback(NULL, &settings[i], &policy);
    return policy;
}

static void read_list(const struct input *input, struct string_list *list)
{
    size_t count = input_item_count(input);
    list->items = storage_alloc(input->loader->storage, count, sizeof *list->items);
    for (size_t i = 0; i < count; i++) {
        struct input item = input_item(input, i);
        list->count += input_expand_item(&item) &&
                       input->setting->type->each->read(&item, (void *)&list->items[list->count]);
    }
}

/* False when the value amounts to leaving the key out: null, or ${NAME:-} with NAME unset. */
static bool read_scalar(struct input *input, void *field)
{
    const struct value_type *type = input->setting->type;
    if (!input_expand(input))
        return true;
    if (!input->text[0] && !strstr(input->node->text, "${")) {
        input_refuse(input, "has no value; give one, or remove the key");
        return true;
    }
    if (!input->text[0] || node_is_null(input->node))
        return type->clearable;
    type->read(input, field);
    return true;
}

static void read_setting(struct section *section, size_t row, const struct member *member)
{
    const struct setting *setting = &settings[row];
    const struct value_type *type = setting->type;
    struct input input = {section->loader, setting, member->value, member->line, NULL};
    if (type->read && !type->compound) {
        if (!read_scalar(&input, field_of(section, setting)))
            return;
    } else if (node_is_null(member->value)) {
        return;
    } else if (type->each) {
        read_list(&input, field_of(section, setting));
    } else if (type->read) {
        type->read(&input, field_of(section, setting));
    }
    section->given[row] = member;
}

static void read_mapping(struct section *section, const struct node *node, const char *prefix);

static void read_member(struct section *section, const struct member *member, const char *prefix)
{
    size_t prefix_length = strlen(prefix);
    size_t key_length = strlen(member->key);
    bool one_word = !strchr(member->key, '.');
    for (size_t row = 0; one_word && row < setting_count; row++) {
        const char *name = settings[row].name;
        if (!(settings[row].levels & section->level) || strncmp(name, prefix, prefix_length) != 0 ||
            strncmp(name + prefix_length, member->key, key_length) != 0)
            continue;
        size_t length = prefix_length + key_length;
        if (name[length] == '\0') {
            read_setting(section, row, member);
            return;
        }
        if (name[length] != '.')
            continue;
        const char *group =
            storage_copy(&section->loader->scratch, (struct bytes){name, length + 1});
        if (member->value->kind == NODE_MAP)
            read_mapping(section, member->value, group);
        else if (!node_is_null(member->value))
            not_a_mapping_explain(section->loader, section->level, group, member->line);
        return;
    }
    unknown_key_explain(section->loader, section->level, prefix, member);
    section->misspelt = true;
}

static void read_mapping(struct section *section, const struct node *node, const char *prefix)
{
    for (size_t i = 0; i < node->count; i++)
        read_member(section, &node->members[i], prefix);
}

static void check_required(const struct section *section, int line)
{
    for (size_t row = 0; row < setting_count; row++) {
        if (!(settings[row].levels & section->level) || !settings[row].required ||
            section->given[row])
            continue;
        struct buffer place = {0};
        levels_write(section->level, &place);
        problem_add(&section->loader->problems, line, "%s needs \"%s\"; add it",
                    buffer_text(&place), settings[row].name);
        buffer_free(&place);
    }
}

void section_fill_defaults(struct loader *loader, struct section *section)
{
    section->loader = loader;
    for (size_t row = 0; row < setting_count; row++)
        if (settings[row].levels == section->level && settings[row].fallback)
            set_fallback(loader, &settings[row], section->record);
}

bool section_read(struct loader *loader, struct section *section, const struct node *node, int line)
{
    section_fill_defaults(loader, section);
    if (node && node->kind != NODE_MAP && !node_is_null(node)) {
        not_a_mapping_explain(loader, section->level, "", line);
        return false;
    }
    size_t problems_before = loader->problems.count;
    if (node)
        read_mapping(section, node, "");
    if (!section->misspelt)
        check_required(section, line);
    section->faulty = loader->problems.count > problems_before;
    return true;
}

struct input section_input(const struct section *section, const char *name)
{
    size_t row = 0;
    while (!(settings[row].levels & section->level) || strcmp(settings[row].name, name) != 0) {
        row++;
        assert(row < setting_count);
    }
    struct input input = {.loader = section->loader, .setting = &settings[row]};
    return section->given[row] ? input_part(&input, section->given[row]) : input;
}

void section_check_audience(const struct section *section, const struct upstream *upstream)
{
    const char *const misfits[] = {
        [FOR_MODELS] = upstream_is_tool(upstream) ? "for model APIs" : NULL,
        [FOR_MCP] = upstream->api != API_MCP ? "for MCP servers" : NULL,
        [NOT_FOR_MCP] = upstream->api == API_MCP ? "not for MCP servers" : NULL,
    };
    static const char *const counterparts[][2] = {
        {"match", "write tool: NAME"},
        {"tool", "write match: METHOD /path"},
        {"verify.get", "write tool, arguments and found"},
        {"verify.tool", "write get: /path"},
        {"tools", "give this target a path"},
    };
    for (size_t row = 0; row < setting_count; row++) {
        if (!section->given[row] || !misfits[settings[row].audience])
            continue;
        const char *advice = "remove it";
        for (size_t i = 0; i < COUNT_OF(counterparts); i++)
            if (strcmp(settings[row].name, counterparts[i][0]) == 0)
                advice = counterparts[i][1];
        problem_add(&section->loader->problems, section->given[row]->line,
                    "%s: is %s, and upstream %s has api: %s; %s", settings[row].name,
                    misfits[settings[row].audience], shown(upstream->name).text,
                    upstream_api_name(upstream->api), advice);
    }
}

static void merge_statuses(struct config_storage *storage, struct status_rules *rules,
                           const struct status_rules *later)
{
    enum { FIRST = 400, COUNT = 200 };
    enum status_action actions[COUNT] = {STATUS_AS_CLASSIFIED};
    for (size_t i = 0; i < rules->count; i++)
        actions[rules->items[i].status - FIRST] = rules->items[i].action;
    for (size_t i = 0; i < later->count; i++)
        actions[later->items[i].status - FIRST] = later->items[i].action;
    rules->items = storage_alloc(storage, rules->count + later->count, sizeof *rules->items);
    rules->count = 0;
    for (int i = 0; i < COUNT; i++)
        if (actions[i] != STATUS_AS_CLASSIFIED)
            rules->items[rules->count++] = (struct status_rule){FIRST + i, actions[i]};
}

void section_apply_policy(const struct section *section, struct policy *policy)
{
    for (size_t row = 0; row < setting_count; row++) {
        const struct setting *setting = &settings[row];
        if (!section->given[row] || !setting_is_policy(setting))
            continue;
        void *field = (char *)policy + setting->offset;
        const void *value = (const char *)&section->policy + setting->offset;
        if (setting->type == &type_statuses)
            merge_statuses(section->loader->storage, field, value);
        else
            memcpy(field, value, setting->size);
    }
}
