#include "schema_text.h"

#include "unit.h"

#include <stdio.h>

void append_unquoted(const char *text, struct buffer *out)
{
    for (; *text; text++)
        buffer_append_char(out, *text == '\'' ? '"' : *text);
}

void append_whole_file(const char *path, struct buffer *out)
{
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    for (size_t got = 1; got > 0; out->len += got)
        got = fread(buffer_reserve(out, BUFSIZ), 1, BUFSIZ, file);
    fclose(file);
}

static struct schema *compile(const char *schema, struct buffer *problem)
{
    struct buffer text = {0};
    append_unquoted(schema, &text);
    struct schema *compiled = schema_compile(buffer_bytes(&text), problem);
    buffer_free(&text);
    return compiled;
}

struct schema *quoted_schema(const char *schema)
{
    struct buffer problem = {0};
    struct schema *compiled = compile(schema, &problem);
    if (!compiled)
        fail_msg("%.300s: %s", schema, buffer_text(&problem));
    return compiled;
}

void expect_bad_schema(const char *schema, const char *words)
{
    struct buffer problem = {0};
    if (compile(schema, &problem) || !strstr(buffer_text(&problem), words))
        fail_msg("%.300s: \"%s\" does not say \"%s\"", schema, buffer_text(&problem), words);
    buffer_free(&problem);
}

void expect_verdict(const char *schema, const char *value, enum schema_result result,
                    const char *words)
{
    struct schema *compiled = quoted_schema(schema);
    struct schema_report report;
    struct buffer text = {0};
    append_unquoted(value, &text);
    enum schema_result actual = schema_check(compiled, buffer_bytes(&text), &report);
    text.len = 0;
    schema_report_write(&report, &text);
    if (actual != result || (report.count == 0) != (result == SCHEMA_VALID))
        fail_msg("%.300s on %.100s gave %d: %s", schema, value, actual, buffer_text(&text));
    if (words) {
        struct buffer wanted = {0};
        append_unquoted(words, &wanted);
        assert_string_equal(buffer_text(&text), buffer_text(&wanted));
        buffer_free(&wanted);
    }
    buffer_free(&text);
    schema_release(compiled);
}
