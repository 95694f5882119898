/* A JSON Schema: inline, or in a file of JSON or YAML. */
#include "base/scan.h"
#include "config/files.h"
#include "schema/schema.h"

#include <errno.h>
#include <sys/stat.h>

/* What came of reading one file. */
struct schema_file {
    const struct schema *schema; /* held by the operation that first named it */
    const char *problem;
};

static void convert_yaml(const struct input *input, struct bytes text, struct loader *own,
                         struct buffer *json)
{
    const struct node *root = document_read(text, &own->scratch, &own->problems);
    if (root && root->kind != NODE_MAP)
        problem_add(&own->problems, root->line,
                    "holds no schema; expected a mapping such as {\"type\": \"object\"}");
    else if (root)
        input_write_json(&(struct input){own, input->setting, root, root->line, NULL}, json);
}

/* The last line up to which broken JSON is still well-formed. */
static int line_of_fault(struct bytes text)
{
    const char *good = text.data;
    struct bytes rest = text;
    struct bytes key;
    struct bytes value;
    /* Passes the parts that are whole, and enters the one that is not. */
    for (int depth = 0; depth < DOCUMENT_MAX_DEPTH && rest.len > 0; depth++) {
        bool is_array = scan_kind(rest) == SCAN_ARRAY;
        struct scan_cursor cursor = is_array ? scan_array(rest) : scan_object(rest);
        const char *opened = cursor.at ? cursor.at : good;
        for (good = opened;
             is_array ? scan_next_item(&cursor, &value) : scan_next_member(&cursor, &key, &value);)
            good = value.data + value.len;
        rest = bytes_skip(text, (size_t)(good - text.data));
        bool has_comma = bytes_starts_with(rest, ",");
        if (!has_comma && good != opened)
            break;
        rest = bytes_trim(bytes_skip(rest, has_comma));
        if (!is_array && scan_kind(rest) == SCAN_STRING)
            bytes_split(&rest, ':');
        rest = bytes_trim(rest);
        if (!bytes_starts_with(rest, "{") && !bytes_starts_with(rest, "["))
            break;
    }
    return line_at(text, (size_t)(good - text.data));
}

/* Appends the file as JSON, or adds a problem of its own. */
static void read_as_json(const struct input *input, const char *path, struct loader *own,
                         struct buffer *json)
{
    struct stat status;
    struct buffer contents = {0};
    bool is_special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    int error = is_special ? 0 : file_read(path, DOCUMENT_MAX_BYTES, &contents);
    struct bytes text = buffer_bytes(&contents);
    struct bytes value;
    bool is_utf16 = bytes_starts_with(text, "\xFF\xFE") || bytes_starts_with(text, "\xFE\xFF");
    if (is_special)
        problem_add(&own->problems, 0, "is not a regular file");
    else if (error == EFBIG)
        problem_add(&own->problems, 0, "is larger than %d MiB", DOCUMENT_MAX_BYTES >> 20);
    else if (error)
        problem_add(&own->problems, 0, "cannot be read: %s", strerror(error));
    else if (scan_document(text, &value) == SCAN_OK)
        buffer_append(json, value);
    else if (scan_document(text, &value) == SCAN_TOO_DEEP)
        problem_add(&own->problems, 0, "is nested deeper than %d levels", SCAN_MAX_DEPTH);
    /* As YAML, a comment or a lost comma would quietly become part of a keyword. */
    else if (bytes_ends_with(bytes_of(path), ".json") && !is_utf16)
        problem_add(&own->problems, line_of_fault(text),
                    "is not valid JSON from here on; look for a comment, a comma too many or too "
                    "few, or an unclosed bracket");
    else
        convert_yaml(input, text, own, json);
    buffer_free(&contents);
}

static struct schema_file load_file(const struct input *input, const char *path)
{
    struct schema_file file = {0};
    struct loader own = {.verbatim = true};
    struct buffer json = {0};
    struct buffer words = {0};
    read_as_json(input, path, &own, &json);
    if (own.problems.count == 0 && !(file.schema = schema_compile(buffer_bytes(&json), &words)))
        problem_add(&own.problems, 0, "%s", buffer_text(&words));
    words.len = 0;
    problems_write(&own.problems, path, &words);
    struct bytes lines = buffer_bytes(&words);
    file.problem = storage_copy(&input->loader->scratch, bytes_split(&lines, '\n'));
    buffer_free(&words);
    buffer_free(&json);
    problems_free(&own.problems);
    storage_free(&own.scratch);
    return file;
}

static bool read_from_file(const struct input *input, const struct schema **schema)
{
    struct loader *loader = input->loader;
    const char *path = NULL;
    if (strstr(input->text, "://"))
        return input_refuse(input, "schemas are not fetched; save it in a file, and name that");
    if (!type_file.read(input, (void *)&path))
        return false;
    struct schema_file *file = names_get(&loader->schemas, path);
    if (!file) {
        file = storage_alloc(&loader->scratch, 1, sizeof *file);
        *file = load_file(input, path);
        *names_slot(&loader->schemas, path) = file;
    } else if (file->schema) {
        schema_retain(file->schema);
    }
    *schema = file->schema;
    return *schema || input_refuse(input, "%s", file->problem);
}

static bool read_schema(const struct input *input, void *field)
{
    const struct schema **schema = field;
    struct input scalar = *input;
    bool is_scalar = input->node->kind == NODE_SCALAR;
    if (is_scalar ? !input_expand(&scalar) : !input_is_mapping(input, "{type: object}"))
        return false;
    if (is_scalar && !scalar.text[0])
        return strstr(input->node->text, "${") ||
               input_refuse(input, "has no value; give one, or remove the key");
    if (is_scalar && scalar.text[0] != '{')
        return read_from_file(&scalar, schema);
    struct buffer json = {0};
    struct buffer problem = {0};
    buffer_append_text(&json, is_scalar ? scalar.text : "");
    if ((is_scalar || input_write_json(input, &json)) &&
        !(*schema = schema_compile(buffer_bytes(&json), &problem)))
        input_refuse(input, "%s", buffer_text(&problem));
    buffer_free(&json);
    buffer_free(&problem);
    return *schema != NULL;
}

static void write_schema(const struct setting *setting, const void *field, struct buffer *out)
{
    (void)setting;
    buffer_append_text(out, *(const struct schema *const *)field ? "checked" : "");
}

const struct value_type type_schema = {"file or mapping", sizeof(void *), .compound = true,
                                       .read = read_schema, .write = write_schema};
