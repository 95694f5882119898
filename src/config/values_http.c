/* Headers, parameters and paths: text that ends up in a request. */
#include "config/values.h"

#include "base/alloc.h"
#include "base/headers.h"
#include "config/base_url.h"

/* written is the name as the file has it, with its variables unexpanded. */
static bool check_header_name(const struct input *input, const char *name, const char *written)
{
    return header_name_is_valid(bytes_of(name)) ||
           input_refuse(input, "%s is not a header name; use letters, digits and -",
                        shown(written).text);
}

static bool check_sendable(const struct input *input, const char *name, const char *written)
{
    static const char *const framing[] = {
        "Connection",        "Content-Length",   "Expect", "Keep-Alive",
        "Proxy-Connection",  "Content-Encoding", "TE",     "Trailer",
        "Transfer-Encoding", "Upgrade",
    };
    for (size_t i = 0; i < COUNT_OF(framing); i++)
        if (bytes_is_caseless(bytes_of(name), framing[i]))
            return input_refuse(input, "%s is part of a request's framing; remove it", framing[i]);
    if (bytes_starts_with_caseless(bytes_of(name), "Breakwater-"))
        return input_refuse(input, "Breakwater-* headers never go upstream; remove %s",
                            shown(written).text);
    return check_header_name(input, name, written);
}

static bool read_key_header(const struct input *input, void *field)
{
    return check_sendable(input, input->text, input->node->text) && input_keep(input, field);
}

static bool read_header_name(const struct input *input, void *field)
{
    return check_header_name(input, input->text, input->node->text) && input_keep(input, field);
}

static bool read_header(struct input *header, const char *name, struct names *seen,
                        struct pair *out)
{
    struct loader *loader = header->loader;
    if (!check_sendable(header, name, name) || !input_expand(header))
        return false;
    void **earlier = names_slot(seen, storage_copy_lower(&loader->scratch, bytes_of(name)));
    if (*earlier)
        return input_refuse(header, "%s is already given in another letter case; keep one",
                            shown(name).text);
    *earlier = out;
    if (node_is_null(header->node))
        return input_refuse(header,
                            "%s has no value; give one, or remove it. To withhold a client's "
                            "header, use an upstream's drop_headers",
                            shown(name).text);
    if (!header_value_is_valid(bytes_of(header->text)))
        return input_refuse(header, "%s has a line break or control character in it; remove that",
                            shown(name).text);
    out->name = storage_copy(loader->storage, bytes_of(name));
    return input_keep(header, (void *)&out->value);
}

static bool read_headers(const struct input *input, void *field)
{
    if (!input_is_mapping(input, "{X-Team: search}"))
        return false;
    struct pair_list *list = field;
    struct names seen = {0};
    list->items = storage_alloc(input->loader->storage, input->node->count, sizeof *list->items);
    for (size_t i = 0; i < input->node->count; i++) {
        const struct member *member = &input->node->members[i];
        struct input header = input_part(input, member);
        list->count += read_header(&header, member->key, &seen, &list->items[list->count]);
    }
    names_free(&seen);
    return list->count == input->node->count;
}

static bool read_parameter(const struct input *input, void *field)
{
    if (!name_is_valid(input->text, "._-~"))
        return input_refuse(input,
                            "give only the parameter's name, in letters, digits and . _ - ~");
    return input_keep(input, field);
}

static const char *with_leading_slash(const struct input *input)
{
    return storage_printf(input->loader->storage, "%s%s", input->text[0] == '/' ? "" : "/",
                          input->text);
}

static bool check_path(const struct input *input, const char *path)
{
    if (memmem(path, strcspn(path, "?"), "://", 3))
        return input_refuse(input, "give a path such as /v1, not a whole URL");
    const char *fault = url_path_fault(bytes_of(path));
    return !fault || input_refuse(input, "%s %s", input_shown(input).text, fault);
}

static bool read_route_path(const struct input *input, void *field)
{
    struct bytes path = bytes_of(with_leading_slash(input));
    if (!check_path(input, path.data))
        return false;
    if (strpbrk(path.data, "*?"))
        return input_refuse(input,
                            "%s has a wildcard or a query; give just the start, such as /v1, which "
                            "matches all below it",
                            input_shown(input).text);
    while (bytes_ends_with(path, "/"))
        path.len--;
    if (bytes_find(path, BYTES("//")))
        return input_refuse(input, "%s has a doubled slash; remove one", input_shown(input).text);
    *(const char **)field = storage_copy(input->loader->storage, path);
    return true;
}

static bool read_probe_path(const struct input *input, void *field)
{
    *(const char **)field = with_leading_slash(input);
    return check_path(input, *(const char **)field);
}

static bool read_target_path(const struct input *input, void *field)
{
    *(const char **)field = with_leading_slash(input);
    char *filled = storage_copy(&input->loader->scratch, bytes_of(*(const char **)field));
    for (char *at = filled; (at = strstr(at, "{model}"));)
        memset(at, 'm', strlen("{model}"));
    return check_path(input, filled);
}

/* A query can hold a key. */
static void write_path(const struct setting *setting, const void *field, struct buffer *out)
{
    (void)setting;
    struct bytes query = bytes_of(*(const char *const *)field);
    buffer_append(out, bytes_split(&query, '?'));
    if (query.len > 0)
        buffer_append_text(out, "?...");
}

static void write_header_name(const struct setting *setting, const void *field, struct buffer *out)
{
    type_text.write(setting, field, out);
}

static const struct value_type any_header_name = {.read = read_header_name};

const struct value_type type_header_name = {"header name", sizeof(char *), .read = read_key_header,
                                            .write = write_header_name};
const struct value_type type_header_names = {"list of header names", sizeof(struct string_list),
                                             .each = &any_header_name};
const struct value_type type_headers = {"mapping", sizeof(struct pair_list), .secret = true,
                                        .compound = true, .read = read_headers};
const struct value_type type_parameter = {"name", sizeof(char *), .read = read_parameter};
const struct value_type type_route_path = {"path", sizeof(char *), .read = read_route_path};
const struct value_type type_target_path = {"path", sizeof(char *), .read = read_target_path,
                                            .write = write_path};
const struct value_type type_probe_path = {"path", sizeof(char *), .clearable = true,
                                           .read = read_probe_path, .write = write_path};
