/* The values that only contracts have: patterns, pointers and templates. */
#include "config/values.h"

#include "base/alloc.h"
#include "base/pointer.h"
#include "config/base_url.h"
#include "config/path_pattern.h"
#include "config/template.h"

static bool read_method(const struct input *input, struct bytes word, const char **method)
{
    static const char *const methods[] = {
        "GET",  "HEAD", "POST",  "PUT",  "PATCH",  "DELETE", "OPTIONS",  "QUERY",     "SEARCH",
        "COPY", "MOVE", "MKCOL", "LOCK", "UNLOCK", "REPORT", "PROPFIND", "PROPPATCH", "PURGE",
    };
    struct nearest nearest = {.typed = storage_copy(&input->loader->scratch, word)};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (bytes_is_caseless(word, methods[i]))
            *method = methods[i];
        nearest_offer(&nearest, bytes_of(methods[i]));
    }
    if (*method || word.len == 0 || bytes_is(word, "*"))
        return true;
    if (nearest_is_close(&nearest) && !strpbrk(nearest.typed, ",| "))
        return input_refuse(input, "%s has an unknown method; did you mean %.*s?",
                            input_shown(input).text, BYTES_ARG(nearest.best));
    return input_refuse(input, "%s must have one method or none, then a path, as in POST /invoices",
                        input_shown(input).text);
}

static const char *pattern_fault(struct bytes pattern)
{
    if (pattern.len > PATTERN_MAX)
        return "is longer than 512 bytes";
    if (bytes_find(pattern, BYTES("?")))
        return "has a query, but only the path is matched; remove it";
    if (bytes_find(pattern, BYTES("{")) || bytes_find(pattern, BYTES("/:")) ||
        bytes_find(pattern, BYTES("<")))
        return "has a named parameter; write * for a segment that varies";
    for (struct bytes rest = pattern; rest.len > 0;) {
        struct bytes segment = bytes_split(&rest, '/');
        if (segment.len > 2 && bytes_find(segment, BYTES("**")))
            return "has ** inside a segment; write *, or put ** between slashes";
    }
    return url_path_fault(pattern);
}

static bool read_match(const struct input *input, void *field)
{
    struct operation *operation = CONTAINER_OF(field, struct operation, path);
    const char *pattern = strchr(input->text, '/');
    if (!pattern || (pattern > input->text && !strchr(" \t", pattern[-1])))
        return input_refuse(input,
                            "%s needs a path that starts with a slash, below the upstream's url, "
                            "as in POST /invoices or GET /**",
                            input_shown(input).text);
    struct bytes method = bytes_trim((struct bytes){input->text, (size_t)(pattern - input->text)});
    if (!read_method(input, method, &operation->method))
        return false;
    const char *fault = pattern_fault(bytes_of(pattern));
    if (fault)
        return input_refuse(input, "%s %s", input_shown(input).text, fault);
    struct buffer folded = {0};
    pattern_fold(bytes_of(pattern), &folded);
    operation->path = storage_copy(input->loader->storage, buffer_bytes(&folded));
    buffer_free(&folded);
    return true;
}

static bool read_pointer(const struct input *input, void *field)
{
    if (input->text[0] != '/' || bytes_ends_with(bytes_of(input->text), "/") ||
        strstr(input->text, "//"))
        return input_refuse(input,
                            "%s is not a JSON pointer to a field; put one slash before each name "
                            "or index, as in /data/0/id",
                            input_shown(input).text);
    if (!pointer_is_valid(bytes_of(input->text)))
        return input_refuse(input, "%s has a bare ~; write ~0 for it, and ~1 for a slash in a name",
                            input_shown(input).text);
    if (strstr(input->text, "/*"))
        return input_refuse(input,
                            "%s has a wildcard, which pointers lack; give a name or an index",
                            input_shown(input).text);
    return type_text.read(input, field);
}

static bool read_pairs(const struct input *input, const struct value_type *names,
                       struct pair_list *list)
{
    list->items = storage_alloc(input->loader->storage, input->node->count, sizeof *list->items);
    for (size_t i = 0; i < input->node->count; i++) {
        const struct member *member = &input->node->members[i];
        struct pair *pair = &list->items[list->count];
        struct input value = input_part(input, member);
        struct input name = {input->loader, input->setting, &(struct node){.text = member->key},
                             member->line, member->key};
        if (!names->read(&name, (void *)&pair->name) || !input_expand(&value))
            continue;
        if (value.text[0])
            list->count += type_text.read(&value, (void *)&pair->value);
        else
            input_refuse(&value, "%s has no value; give one", shown(member->key).text);
    }
    return list->count == input->node->count;
}

static bool read_conditions(const struct input *input, void *field)
{
    return input_is_mapping(input, "{/action: \"get*\"}") &&
           read_pairs(input, &type_pointer, field);
}

static bool read_tool_names(const struct input *input, void *field)
{
    const struct pair_list *list = field;
    if (!input_is_mapping(input, "{search: find}") || !read_pairs(input, &type_text, field))
        return false;
    for (size_t i = 0; i < list->count; i++)
        if (strchr(list->items[i].name, '*') || strchr(list->items[i].value, '*'))
            return input_refuse(input, "takes no wildcards; list each tool by its name");
    return true;
}

static void write_pairs(const struct setting *setting, const void *field, struct buffer *out)
{
    (void)setting;
    const struct pair_list *list = field;
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s%s: %s%s", i ? ", " : "{", list->items[i].name, list->items[i].value,
                      i + 1 == list->count ? "}" : "");
}

static bool read_repeat(const struct input *input, void *field)
{
    int choice = input_choice(input);
    *(enum stated_repeat *)field = (enum stated_repeat)(STATED_SAFE + choice);
    return choice >= 0;
}

static void write_repeat(const struct setting *setting, const void *field, struct buffer *out)
{
    enum stated_repeat repeat = *(const enum stated_repeat *)field;
    if (repeat != STATED_NOTHING)
        buffer_append_text(out, setting->choices[repeat - STATED_SAFE]);
}

static bool read_dedupe(const struct input *input, void *field)
{
    struct operation *operation = CONTAINER_OF(field, struct operation, dedupe);
    struct string_list *fields = &operation->dedupe_fields;
    struct input word = *input;
    if (input->node->kind != NODE_LIST && !input_expand(&word))
        return false;
    if (input->node->kind != NODE_LIST && word.text[0] != '/')
        return bool_parse(word.text, field) ||
               input_refuse(input,
                            "%s is neither true, false nor JSON pointers such as [/order_id]",
                            input_shown(input).text);
    size_t count = input_item_count(input);
    if (count == 0)
        return input_refuse(input,
                            "names no field; list some, or write true for the whole payload");
    fields->items = storage_alloc(input->loader->storage, count, sizeof *fields->items);
    for (size_t i = 0; i < count; i++) {
        struct input item = input_item(input, i);
        fields->count +=
            input_expand_item(&item) && read_pointer(&item, (void *)&fields->items[fields->count]);
    }
    operation->dedupe = true;
    return fields->count == count;
}

static void write_dedupe(const struct setting *setting, const void *field, struct buffer *out)
{
    const struct operation *operation = CONTAINER_OF(field, struct operation, dedupe);
    if (operation->dedupe_fields.count > 0)
        type_texts.write(setting, &operation->dedupe_fields, out);
    else
        type_bool.write(setting, field, out);
}

static bool read_lifetime(const struct input *input, void *field)
{
    bool on = true;
    if (!bool_parse(input->text, &on) || on)
        return type_duration.read(input, field);
    *(int64_t *)field = 0;
    return true;
}

static void write_lifetime(const struct setting *setting, const void *field, struct buffer *out)
{
    if (*(const int64_t *)field == 0)
        buffer_append_text(out, "off");
    else
        type_duration.write(setting, field, out);
}

static void write_lifetime_end(double ms, struct buffer *out)
{
    type_duration.write_number(ms, out);
}

static void check_hole(const struct hole *hole, void *context)
{
    const struct input *input = context;
    if (hole->kind == HOLE_UNKNOWN)
        input_refuse(input,
                     "%s is not a hole; write {body.FIELD}, {key}, {path.N} (from 1), {query.NAME} "
                     "or {header.NAME}",
                     shown(storage_copy(&input->loader->scratch, hole->text)).text);
    else if (hole->kind == HOLE_HEADER &&
             config_is_credential_header(input->loader->config, hole->name))
        input_refuse(input,
                     "{header.%.*s} would copy a credential to where it gets logged; remove it",
                     BYTES_ARG(hole->name));
}

static bool check_holes(const struct input *input, const char *template)
{
    struct input context = *input;
    size_t problems_before = input->loader->problems.count;
    template_visit(template, check_hole, &context);
    return input->loader->problems.count == problems_before;
}

static bool read_url_template(const struct input *input, void *field)
{
    const char *text = input->text;
    if (strncasecmp(text, "GET /", strlen("GET /")) == 0)
        text += strlen("GET ");
    const char *template =
        storage_printf(input->loader->storage, "%s%s", text[0] == '/' ? "" : "/", text);
    *(const char **)field = template;
    char *filled = storage_copy(&input->loader->scratch, bytes_of(template));
    struct bytes literal;
    struct hole hole;
    for (struct bytes rest = bytes_of(template); template_next(&rest, &literal, &hole);)
        memset(filled + (hole.text.data - template), 'x', hole.text.len);
    if (strpbrk(filled, "{}"))
        return input_refuse(input,
                            "has a stray brace; write a hole like {body.ref}, with no blanks");
    struct input path = *input;
    path.text = filled + (text[0] != '/');
    const char *checked = NULL;
    return check_holes(input, template) && type_probe_path.read(&path, (void *)&checked);
}

static void write_url_template(const struct setting *setting, const void *field, struct buffer *out)
{
    type_probe_path.write(setting, field, out);
}

static bool read_json_template(const struct input *input, void *field)
{
    struct buffer json = {0};
    bool fine = input_is_mapping(input, "{ref: \"{body.ref}\"}") &&
                input_write_json(input, &json) && check_holes(input, buffer_text(&json));
    if (fine)
        *(const char **)field = storage_copy(input->loader->storage, buffer_bytes(&json));
    buffer_free(&json);
    return fine;
}

static void write_pointer(const struct setting *setting, const void *field, struct buffer *out)
{
    type_text.write(setting, field, out);
}

const struct value_type type_match = {"method and path", sizeof(char *), .read = read_match};
const struct value_type type_pointer = {"JSON pointer", sizeof(char *), .read = read_pointer,
                                        .write = write_pointer};
const struct value_type type_conditions = {"mapping", sizeof(struct pair_list), .compound = true,
                                           .read = read_conditions, .write = write_pairs};
const struct value_type type_tool_names = {"mapping", sizeof(struct pair_list), .compound = true,
                                           .read = read_tool_names, .write = write_pairs};
const struct value_type type_repeat = {"one of", sizeof(enum stated_repeat), .read = read_repeat,
                                       .write = write_repeat};
const struct value_type type_dedupe = {"true, false or JSON pointers", sizeof(bool),
                                       .compound = true, .read = read_dedupe,
                                       .write = write_dedupe};
const struct value_type type_lifetime = {"off or duration", sizeof(int64_t), .read = read_lifetime,
                                         .write = write_lifetime,
                                         .write_number = write_lifetime_end};
const struct value_type type_url_template = {
    "path with holes", sizeof(char *), .read = read_url_template, .write = write_url_template};
const struct value_type type_json_template = {"mapping with holes", sizeof(char *),
                                              .compound = true, .read = read_json_template};
