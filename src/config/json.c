/* YAML as JSON, and a target's `set` and `drop`. Values become JSON by the types of YAML 1.2;
 * digits are copied, never converted, and what older YAML reads differently is refused. */
#include "base/alloc.h"
#include "base/emit.h"
#include "config/environment.h"
#include "config/values.h"

#include <ctype.h>

#define DIGITS "0123456789"

/* Appends text as a JSON number, if it is a decimal one. */
static bool write_number(const char *text, struct buffer *out)
{
    const char *start = text + (text[0] == '-' || text[0] == '+');
    struct bytes whole = {start, strspn(start, DIGITS)};
    const char *at = start + whole.len;
    bool point = *at == '.';
    struct bytes fraction = {at + point, point ? strspn(at + 1, DIGITS) : 0};
    const char *exponent = fraction.data + fraction.len;
    at = exponent;
    if (*at == 'e' || *at == 'E') {
        at += 1 + (at[1] == '-' || at[1] == '+');
        if (!isdigit((unsigned char)*at))
            return false;
        at += strspn(at, DIGITS);
    }
    if (*at || whole.len + fraction.len == 0 || (whole.len > 1 && start[0] == '0'))
        return false;
    buffer_append_text(out, text[0] == '-' ? "-" : "");
    buffer_append(out, whole.len ? whole : BYTES("0"));
    if (point) {
        buffer_append_char(out, '.');
        buffer_append(out, fraction.len ? fraction : BYTES("0"));
    }
    buffer_append_text(out, exponent);
    return true;
}

/* Text to some readers of YAML and a number or a boolean to others, or a number that JSON lacks. */
static bool is_ambiguous(const char *text)
{
    static const char *const words[] = {"yes", "no", "on", "off", ".inf", ".nan"};
    text += text[0] == '-' || text[0] == '+';
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (bytes_is_caseless(bytes_of(text), words[i]))
            return true;
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'o'))
        return text[2] && !text[2 + strspn(text + 2, DIGITS "abcdefABCDEF")];
    return isdigit((unsigned char)text[0]) && !text[strspn(text, DIGITS "_,.")] &&
           strchr(text, '.') == strrchr(text, '.');
}

static bool write_scalar(const struct input *input, struct buffer *out)
{
    const char *text = environment_expand(input->loader, input->node);
    if (!text)
        return false;
    if (input->node->plain && !input->node->text[0])
        return input_refuse(input, "a field has no value; %s",
                            input->setting->type == &type_json_fields
                                ? "give one, write null, or list it in drop"
                                : "give one, and put text that starts with { in quotes");
    struct bytes word = input->node->plain ? bytes_of(text) : NO_BYTES;
    if (node_is_null(input->node))
        buffer_append_text(out, "null");
    else if (bytes_is_caseless(word, "true") || bytes_is_caseless(word, "false"))
        buffer_append_text(out, word.len == strlen("true") ? "true" : "false");
    else if (word.len > 0 && write_number(text, out))
        return true;
    else if (word.len > 0 && is_ambiguous(text))
        return input_refuse(input,
                            "%s is ambiguous; write true, false or a plain decimal number, or put "
                            "it in quotes to send text",
                            input_shown(input).text);
    else {
        buffer_append_char(out, '"');
        emit_escaped(out, bytes_of(text));
        buffer_append_char(out, '"');
    }
    return true;
}

bool input_write_json(const struct input *input, struct buffer *out)
{
    const struct node *node = input->node;
    if (node->kind == NODE_SCALAR)
        return write_scalar(input, out);
    bool fine = true;
    buffer_append_char(out, node->kind == NODE_MAP ? '{' : '[');
    for (size_t i = 0; i < node->count; i++) {
        if (i > 0)
            buffer_append_char(out, ',');
        if (node->kind == NODE_MAP) {
            buffer_append_char(out, '"');
            emit_escaped(out, bytes_of(node->members[i].key));
            buffer_append_text(out, "\":");
        }
        struct input part = input_part(input, &node->members[i]);
        fine &= input_write_json(&part, out);
    }
    buffer_append_char(out, node->kind == NODE_MAP ? '}' : ']');
    return fine;
}

static bool read_field_name(const struct input *input, void *field)
{
    if (strcmp(input->text, "stream") == 0)
        return input_refuse(input, "\"stream\" is the client's choice, since it must read the "
                                   "answer; remove it");
    return type_text.read(input, field);
}

static bool read_fields(const struct input *input, void *field)
{
    if (!input_is_mapping(input, "{max_tokens: 8192}"))
        return false;
    struct pair_list *list = field;
    struct buffer json = {0};
    list->items = storage_alloc(input->loader->storage, input->node->count, sizeof *list->items);
    for (size_t i = 0; i < input->node->count; i++) {
        const struct member *member = &input->node->members[i];
        struct pair *pair = &list->items[list->count];
        struct input value = input_part(input, member);
        struct input name = value;
        name.node = &(struct node){.text = member->key};
        name.text = member->key;
        json.len = 0;
        if (read_field_name(&name, (void *)&pair->name) && input_write_json(&value, &json)) {
            pair->value = storage_copy(input->loader->storage, buffer_bytes(&json));
            list->count++;
        }
    }
    buffer_free(&json);
    return list->count == input->node->count;
}

/* Names only: a value can be a secret. */
static void write_fields(const struct setting *setting, const void *field, struct buffer *out)
{
    (void)setting;
    const struct pair_list *list = field;
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "", list->items[i].name);
}

static void write_field_names(const struct setting *setting, const void *field, struct buffer *out)
{
    type_texts.write(setting, field, out);
}

static const struct value_type field_name = {.read = read_field_name};

const struct value_type type_json_fields = {"mapping", sizeof(struct pair_list), .compound = true,
                                            .read = read_fields, .write = write_fields};
const struct value_type type_field_names = {"list of names", sizeof(struct string_list),
                                            .each = &field_name, .write = write_field_names};
