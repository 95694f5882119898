#include "config/values.h"

#include "config/environment.h"

const struct value_type type_mapping = {.name = "mapping"};
const struct value_type type_list = {.name = "list"};
const struct value_type type_url = {.name = "URL", .secret = true};
const struct value_type type_reference = {.name = "name"};

bool input_refuse(const struct input *input, const char *format, ...)
{
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    problem_add(&input->loader->problems, input->line, "%s: %s", input->setting->name,
                buffer_text(&message));
    buffer_free(&message);
    return false;
}

struct shown input_shown(const struct input *input)
{
    return input->setting->type->secret ? (struct shown){"the value"} : shown(input->node->text);
}

bool input_expand(struct input *input)
{
    if (input->node->kind != NODE_SCALAR)
        return input_refuse(input, "expected one value, not a %s; if it is text, put it in quotes",
                            input->node->kind == NODE_LIST ? "list" : "mapping");
    if (input->setting->type->secret && !environment_check_spelling(input->loader, input->node))
        return false;
    const char *text = environment_expand(input->loader, input->node);
    if (text)
        input->text = storage_copy(&input->loader->scratch, bytes_trim(bytes_of(text)));
    return text != NULL;
}

struct input input_part(const struct input *input, const struct member *member)
{
    return (struct input){input->loader, input->setting, member->value, member->line, NULL};
}

size_t input_item_count(const struct input *input)
{
    return input->node->kind == NODE_LIST ? input->node->count : !node_is_null(input->node);
}

struct input input_item(const struct input *input, size_t index)
{
    return input->node->kind == NODE_LIST ? input_part(input, &input->node->members[index])
                                          : *input;
}

bool input_expand_item(struct input *item)
{
    if (!input_expand(item))
        return false;
    if (!item->text[0] || node_is_null(item->node))
        return input_refuse(item, "an entry is empty; fill it in or remove it");
    if (strchr(item->text, ','))
        return input_refuse(item, "%s has a comma; write a list in brackets: [a, b]",
                            input_shown(item).text);
    return true;
}

bool input_is_mapping(const struct input *input, const char *example)
{
    return input->node->kind == NODE_MAP ||
           input_refuse(input, "expected a mapping such as %s, with a space after each colon",
                        example);
}

bool input_keep(const struct input *input, void *field)
{
    *(const char **)field = storage_copy(input->loader->storage, bytes_of(input->text));
    return true;
}

int input_choice(const struct input *input)
{
    const char *const *choices = input->setting->choices;
    struct nearest nearest = {.typed = input->text};
    for (int i = 0; choices[i]; i++) {
        if (bytes_is_caseless(bytes_of(input->text), choices[i]))
            return i;
        nearest_offer(&nearest, bytes_of(choices[i]));
    }
    struct buffer advice = {0};
    setting_write_range(input->setting, &advice);
    if (nearest_is_close(&nearest))
        buffer_printf(&advice, "; did you mean \"%.*s\"?", BYTES_ARG(nearest.best));
    input_refuse(input, "%s is not one of %s", input_shown(input).text, buffer_text(&advice));
    buffer_free(&advice);
    return -1;
}
