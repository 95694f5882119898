#include "config/problems.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHOWN_MAX = 64, SECRET_RUN = 20, COMPARED_MAX = 64 };

struct problem {
    int line;
    char *message;
};

void problem_add(struct problems *problems, int line, const char *format, ...)
{
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    if (problems->count == problems->capacity) {
        problems->capacity = problems->capacity ? 2 * problems->capacity : 8;
        problems->items =
            alloc_resize(problems->items, problems->capacity, sizeof *problems->items);
    }
    problems->items[problems->count++] = (struct problem){line, bytes_copy(buffer_bytes(&message))};
    buffer_free(&message);
}

int line_at(struct bytes source, size_t offset)
{
    int line = 1;
    for (size_t i = 0; i < offset && i < source.len; i++)
        line += source.data[i] == '\n';
    return line;
}

static int compare_problems(const void *left, const void *right)
{
    const struct problem *a = left;
    const struct problem *b = right;
    return a->line != b->line ? a->line - b->line : strcmp(a->message, b->message);
}

static void append_printable(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        /* U+0080 to U+009F steer terminals too. */
        bool upper_control = text[0] == '\xC2' && ((unsigned char)text[1] & 0xE0) == 0x80;
        text += upper_control;
        buffer_append_char(out, upper_control || iscntrl((unsigned char)*text) ? '?' : *text);
    }
}

void problems_write(struct problems *problems, const char *file, struct buffer *out)
{
    if (problems->count > 1)
        qsort(problems->items, problems->count, sizeof *problems->items, compare_problems);
    for (size_t i = 0; i < problems->count; i++) {
        const struct problem *problem = &problems->items[i];
        /* Each use of an anchor finds its faults again. */
        if (i > 0 && compare_problems(problem - 1, problem) == 0)
            continue;
        append_printable(out, file ? file : "breakwater");
        if (problem->line > 0)
            buffer_printf(out, ":%d", problem->line);
        buffer_append_text(out, ": ");
        append_printable(out, problem->message);
        buffer_append_char(out, '\n');
    }
}

void problems_free(struct problems *problems)
{
    for (size_t i = 0; i < problems->count; i++)
        free(problems->items[i].message);
    free(problems->items);
    *problems = (struct problems){0};
}

/* How much of text precedes a likely secret: what follows a separator, or a long random word. */
static size_t harmless_length(const char *text)
{
    size_t word = 0;
    size_t at = 0;
    for (; text[at] && at <= SHOWN_MAX + SECRET_RUN; at++) {
        if (at == word && strncmp(text + at, "sk-", 3) == 0)
            return at;
        if (strchr(":=?", text[at]))
            return at + 1;
        if (!isalnum((unsigned char)text[at]))
            word = at + 1;
        else if (at + 1 - word >= SECRET_RUN)
            return word;
    }
    return at;
}

struct shown shown(const char *text)
{
    char part[SHOWN_MAX + 1];
    bytes_store(part, sizeof part, (struct bytes){text, harmless_length(text)});
    struct shown out;
    snprintf(out.text, sizeof out.text, "\"%s%s\"", part, text[strlen(part)] ? "..." : "");
    return out;
}

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b) ||
           (strchr("-_ ", a) && strchr("-_ ", b));
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(struct bytes a, struct bytes b)
{
    size_t rows[3][COMPARED_MAX + 1] = {{0}};
    for (size_t j = 0; j <= b.len; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.len; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i - 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b.len; j++) {
            row[j] = least(least(above[j], row[j - 1]) + 1,
                           above[j - 1] + !alike(a.data[i - 1], b.data[j - 1]));
            if (i > 1 && j > 1 && alike(a.data[i - 1], b.data[j - 2]) &&
                alike(a.data[i - 2], b.data[j - 1]))
                row[j] = least(row[j], rows[(i - 2) % 3][j - 2] + 1);
        }
    }
    return rows[a.len % 3][b.len];
}

void nearest_offer(struct nearest *nearest, struct bytes name)
{
    struct bytes typed = {nearest->typed, strnlen(nearest->typed, COMPARED_MAX)};
    size_t distance = edit_distance(typed, bytes_take(name, COMPARED_MAX));
    /* api_key for key, base_url for url, max_attempts for attempts: the last word is the noun. */
    if (name.len >= 3 && typed.len > name.len &&
        bytes_equal_caseless(bytes_skip(typed, typed.len - name.len), name))
        distance = least(distance, 2);
    else if (name.len >= 3 && typed.len >= 3 &&
             (bytes_find(typed, name) || bytes_find(name, typed)))
        distance = least(distance, 3);
    if (nearest->best.len == 0 || distance < nearest->distance) {
        nearest->best = name;
        nearest->distance = distance;
    }
}

bool nearest_is_close(const struct nearest *nearest)
{
    return nearest->best.len > 0 && nearest->distance <= 1 + strlen(nearest->typed) / 3 &&
           nearest->distance <= 3;
}
