/* Booleans, choices, names and free text. */
#include "config/values.h"

#include "base/alloc.h"

#include <ctype.h>

enum { TEXT_MAX = 512 };

bool bool_parse(const char *text, bool *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (bytes_is_caseless(bytes_of(text), words[i])) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}

static bool read_bool(const struct input *input, void *field)
{
    return bool_parse(input->text, field) ||
           input_refuse(input, "%s is neither true nor false", input_shown(input).text);
}

static void write_bool(const struct setting *setting, const void *field, struct buffer *out)
{
    (void)setting;
    buffer_append_text(out, *(const bool *)field ? "true" : "false");
}

static bool read_forwarding(const struct input *input, void *field)
{
    bool forward = false;
    if (!read_bool(input, &forward))
        return false;
    *(unsigned *)field = forward ? FORWARD_YES : FORWARD_NO;
    return true;
}

static bool read_choice(const struct input *input, void *field)
{
    int choice = input_choice(input);
    if (choice >= 0)
        *(unsigned *)field = (unsigned)choice;
    return choice >= 0;
}

static void write_choice(const struct setting *setting, const void *field, struct buffer *out)
{
    buffer_append_text(out, setting->choices[*(const unsigned *)field]);
}

static bool read_choice_set(const struct input *input, void *field)
{
    bool fine = true;
    for (size_t i = 0; i < input_item_count(input); i++) {
        struct input item = input_item(input, i);
        int choice = input_expand_item(&item) ? input_choice(&item) : -1;
        if (choice >= 0)
            *(unsigned *)field |= 1U << choice;
        fine &= choice >= 0;
    }
    return fine;
}

static void write_choice_set(const struct setting *setting, const void *field, struct buffer *out)
{
    size_t written = 0;
    for (size_t i = 0; setting->choices[i]; i++)
        if (*(const unsigned *)field & (1U << i))
            buffer_printf(out, "%s%s", written++ ? ", " : "", setting->choices[i]);
}

static bool read_text(const struct input *input, void *field)
{
    if (strlen(input->text) > TEXT_MAX)
        return input_refuse(input, "%s is longer than %d bytes", input_shown(input).text, TEXT_MAX);
    for (const char *at = input->text; *at; at++)
        if (iscntrl((unsigned char)*at))
            return input_refuse(input, "%s has a line break or control character; remove it",
                                input_shown(input).text);
    return input_keep(input, field);
}

static void write_text(const struct setting *setting, const void *field, struct buffer *out)
{
    (void)setting;
    buffer_append_text(out, *(const char *const *)field);
}

static void write_texts(const struct setting *setting, const void *field, struct buffer *out)
{
    (void)setting;
    const struct string_list *list = field;
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "", list->items[i]);
}

bool name_is_valid(const char *name, const char *others)
{
    size_t length = 0;
    while (name[length] && (isalnum((unsigned char)name[length]) || strchr(others, name[length])))
        length++;
    return length > 0 && length < NAME_SIZE && !name[length];
}

static bool read_route_name(const struct input *input, void *field)
{
    if (!name_is_valid(input->text, "._-/#"))
        return input_refuse(input, "%s must be at most %d ASCII letters, digits and . _ - / #",
                            input_shown(input).text, NAME_SIZE - 1);
    return input_keep(input, field);
}

static bool read_status_rule(struct input *rule, const char *key, struct status_rule *out)
{
    int64_t status = 0;
    if (strlen(key) != 3 || !bytes_to_int(bytes_of(key), &status) || status < 400 || status > 599)
        return input_refuse(rule, "%s is not a status from 400 to 599; list each one by its number",
                            shown(key).text);
    int choice = input_expand_item(rule) ? input_choice(rule) : -1;
    *out = (struct status_rule){(int)status, (enum status_action)(STATUS_RETRY + choice)};
    return choice >= 0;
}

static bool read_statuses(const struct input *input, void *field)
{
    if (!input_is_mapping(input, "{409: retry, 404: failover}"))
        return false;
    struct status_rules *rules = field;
    rules->items = storage_alloc(input->loader->storage, input->node->count, sizeof *rules->items);
    for (size_t i = 0; i < input->node->count; i++) {
        const struct member *member = &input->node->members[i];
        struct input rule = input_part(input, member);
        rules->count += read_status_rule(&rule, member->key, &rules->items[rules->count]);
    }
    return rules->count == input->node->count;
}

static void write_statuses(const struct setting *setting, const void *field, struct buffer *out)
{
    const struct status_rules *rules = field;
    for (size_t i = 0; i < rules->count; i++)
        buffer_printf(out, "%s%d: %s%s", i ? ", " : "{", rules->items[i].status,
                      setting->choices[rules->items[i].action - STATUS_RETRY],
                      i + 1 == rules->count ? "}" : "");
}

const struct value_type type_bool = {"true or false", sizeof(bool), .read = read_bool,
                                     .write = write_bool};
const struct value_type type_forwarding = {"true or false", sizeof(unsigned),
                                           .read = read_forwarding};
const struct value_type type_choice = {"one of", sizeof(unsigned), .read = read_choice,
                                       .write = write_choice};
const struct value_type type_choice_set = {"list of", sizeof(unsigned), .compound = true,
                                           .read = read_choice_set, .write = write_choice_set};
const struct value_type type_text = {"text", sizeof(char *), .read = read_text,
                                     .write = write_text};
const struct value_type type_texts = {"list of text", sizeof(struct string_list),
                                      .each = &type_text, .write = write_texts};
const struct value_type type_prose = {"text", sizeof(char *), .read = input_keep};
const struct value_type type_route_name = {"name", sizeof(char *), .read = read_route_name};
const struct value_type type_statuses = {"mapping of status to", sizeof(struct status_rules),
                                         .compound = true, .read = read_statuses,
                                         .write = write_statuses};
