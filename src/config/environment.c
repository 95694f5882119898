#include "config/environment.h"

#include <ctype.h>

void environment_index(struct loader *loader, char *const *environment)
{
    for (; environment && *environment; environment++) {
        char *equals = strchr(*environment, '=');
        if (!equals)
            continue;
        struct bytes name = {*environment, (size_t)(equals - *environment)};
        void **value = names_slot(&loader->variables, storage_copy(&loader->scratch, name));
        if (!*value)
            *value = equals + 1;
    }
}

struct bytes environment_get(const struct loader *loader, const char *name)
{
    return bytes_trim(bytes_of(names_get(&loader->variables, name)));
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return isdigit((unsigned char)text[0]) ? 0 : length;
}

/* inside is what stands between ${ and }. */
static bool expand_variable(struct loader *loader, int line, struct bytes inside,
                            struct buffer *out)
{
    struct bytes name = {inside.data, name_length(inside.data)};
    struct bytes rest = bytes_skip(inside, name.len);
    if (name.len == 0 || (rest.len > 0 && !bytes_starts_with(rest, ":-")) ||
        bytes_find(rest, BYTES("${"))) {
        problem_add(&loader->problems, line,
                    "write a variable as ${NAME} or ${NAME:-default}, not nested, and a literal "
                    "${ as $${");
        return false;
    }
    const char *variable = storage_copy(&loader->scratch, name);
    struct bytes value = environment_get(loader, variable);
    if (value.len == 0 && rest.len == 0) {
        problem_add(&loader->problems, line,
                    "the variable %s is %s; export it, or give a default with ${NAME:-default}",
                    shown(variable).text,
                    names_get(&loader->variables, variable) ? "empty" : "not set");
        return false;
    }
    if (loader->expanded_bytes + value.len > DOCUMENT_MAX_TEXT) {
        problem_add(&loader->problems, 0, "variables add more than %d MiB of text",
                    DOCUMENT_MAX_TEXT >> 20);
        return false;
    }
    loader->expanded_bytes += value.len;
    buffer_append(out, value.len > 0 ? value : bytes_skip(rest, 2));
    return true;
}

const char *environment_expand(struct loader *loader, const struct node *scalar)
{
    if (loader->verbatim || !strstr(scalar->text, "${"))
        return scalar->text;
    struct buffer out = {0};
    bool fine = true;
    for (const char *at = scalar->text; *at;) {
        if (strncmp(at, "$${", 3) == 0) {
            buffer_append_text(&out, "${");
            at += 3;
        } else if (strncmp(at, "${", 2) == 0) {
            const char *end = strchr(at, '}');
            if (!end) {
                problem_add(&loader->problems, scalar->line,
                            "${ is not closed; add the }, or write $${ for a literal ${");
                fine = false;
                break;
            }
            struct bytes inside = {at + 2, (size_t)(end - at) - 2};
            fine &= expand_variable(loader, scalar->line, inside, &out);
            at = end + 1;
        } else {
            buffer_append_char(&out, *at++);
        }
    }
    const char *text = fine ? storage_copy(&loader->scratch, buffer_bytes(&out)) : NULL;
    buffer_free(&out);
    return text;
}

bool environment_check_spelling(struct loader *loader, const struct node *scalar)
{
    static const char *const spellings[][2] = {
        {"$", ""}, {"$(", ")"}, {"%", "%"}, {"$env:", ""}, {"os.environ/", ""}, {NULL, NULL},
    };
    const char *space = strrchr(scalar->text, ' ');
    const char *word = space ? space + 1 : scalar->text;
    for (size_t i = 0; spellings[i][0]; i++) {
        if (!bytes_starts_with(bytes_of(word), spellings[i][0]))
            continue;
        const char *start = word + strlen(spellings[i][0]);
        size_t length = name_length(start);
        if (length == 0 || strcmp(start + length, spellings[i][1]) != 0)
            continue;
        /* It may be the secret after all, so it is named only if such a variable exists. */
        const char *name = storage_copy(&loader->scratch, (struct bytes){start, length});
        bool exists = names_get(&loader->variables, name) != NULL;
        if (!exists && strpbrk(name, "abcdefghijklmnopqrstuvwxyz"))
            continue;
        problem_add(&loader->problems, scalar->line,
                    "this looks like a variable, but would be used as it stands; write ${%s}",
                    exists ? name : "NAME");
        return false;
    }
    return true;
}
