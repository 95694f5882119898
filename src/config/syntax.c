#include "config/syntax.h"

#include "base/alloc.h"

/* Hints look for ASCII only, which UTF-16 shows too once its zero bytes are left out. */
static void copy_line(struct bytes source, size_t index, struct buffer *out)
{
    for (; index > 0; index--)
        bytes_split(&source, '\n');
    struct bytes line = bytes_split(&source, '\n');
    for (size_t i = 0; i < line.len; i++)
        if (line.data[i])
            buffer_append_char(out, line.data[i]);
}

const char *syntax_pasting_fault(struct bytes text)
{
    static const char *const odd_spaces[] = {"\u00A0", "\u200B", "\u202F", "\u3000", "\uFEFF"};
    for (size_t i = 0; i < COUNT_OF(odd_spaces); i++) {
        const char *space = odd_spaces[i];
        /* Between words it is prose. Anywhere else it stands where YAML expects a blank. */
        for (const char *at = text.data, *end = at + text.len;
             (at = bytes_find((struct bytes){at, (size_t)(end - at)}, bytes_of(space))); at++)
            if (at == text.data || strchr(":-", at[-1]) || at + strlen(space) == end)
                return "there is a no-break or invisible space here; type plain spaces, here and "
                       "further down";
    }
    if (bytes_starts_with(text, "// "))
        return "a comment starts with #, not //";
    if ((bytes_starts_with(text, "\u201C") && bytes_ends_with(text, "\u201D")) ||
        (bytes_starts_with(text, "\u2018") && bytes_ends_with(text, "\u2019")))
        return "curly quotes would become part of the value; type straight ones, here and further "
               "down";
    return NULL;
}

static const char *likely_fix(const yaml_parser_t *parser, const char *line)
{
    const char *context = parser->context ? parser->context : "";
    bool in_flow = parser->flow_level > 0 || strstr(context, "flow");
    const char *variable = strstr(line, "${");
    if (memchr(line, '\t', strspn(line, " \t-")) && !in_flow)
        return "indent with spaces, not tabs";
    if (strncmp(line, "```", 3) == 0)
        return "remove the ``` lines around the YAML";
    const char *pasted = syntax_pasting_fault(bytes_trim(bytes_of(line)));
    if (pasted)
        return pasted;
    if (strstr(context, "quoted scalar"))
        return strstr(parser->problem, "escape") || strstr(parser->problem, "hex")
                   ? "put text with backslashes in single quotes"
                   : "close the quote";
    if (variable && in_flow && (variable == line || !strchr("\"'", variable[-1])))
        return "inside {...} or [...], put a value with a variable in quotes: \"${NAME}\"";
    if (strstr(line, "{model}") && in_flow)
        return "inside {...} or [...], put a path with {model} in quotes";
    if (strstr(line, "]:") && strstr(line, "listen"))
        return "put an IPv6 address in quotes: \"[::1]:8400\"";
    if (strstr(context, "alias"))
        return "put text that starts with * in quotes";
    if (in_flow)
        return "check the commas and the closing bracket, and put text with : , [ ] { } in quotes";
    if (strstr(context, "simple key"))
        return "write it as name: value, with a space after the colon";
    if (strstr(parser->problem, "cannot start any token"))
        return "put text that starts with @, % or ` in quotes, and use spaces for tabs";
    return "check the indentation and the colons here and on the line above, and put text that "
           "holds \": \" in quotes";
}

void syntax_explain(const yaml_parser_t *parser, struct bytes source, struct problems *problems)
{
    if (parser->error == YAML_READER_ERROR) {
        problem_add(problems, line_at(source, parser->problem_offset),
                    "not readable as text (%s); save the file as UTF-8", parser->problem);
        return;
    }
    /* What was left open is noticed late, often at the end of the file. */
    const char *context = parser->context ? parser->context : "";
    bool left_open = strstr(context, "simple key") || strstr(parser->problem, "end of stream");
    size_t index = left_open ? parser->context_mark.line : parser->problem_mark.line;
    struct buffer line = {0};
    struct buffer since = {0};
    copy_line(source, index, &line);
    if (strstr(context, "flow") && parser->context_mark.line != index)
        buffer_printf(&since, " for the bracket on line %zu", parser->context_mark.line + 1);
    problem_add(problems, (int)index + 1, "not valid YAML (%s%s); %s", parser->problem,
                buffer_text(&since), likely_fix(parser, buffer_text(&line)));
    buffer_free(&line);
    buffer_free(&since);
}
