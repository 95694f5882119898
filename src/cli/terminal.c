#include "cli/terminal.h"

#include "base/utf8.h"
#include "observe/printable.h"

#include <assert.h>

__attribute__((format(printf, 2, 0))) static void say_list(struct buffer *out, const char *format,
                                                           va_list arguments)
{
    struct buffer raw = {0};
    buffer_vprintf(&raw, format, arguments);
    printable_append(out, buffer_bytes(&raw));
    buffer_free(&raw);
}

void say(struct buffer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(out, format, arguments);
    va_end(arguments);
}

void say_end(struct buffer *out)
{
    while (out->len > 0 && out->data[out->len - 1] == ' ')
        out->len--;
    buffer_append_char(out, '\n');
}

struct duration_text brief_duration(int64_t ms)
{
    static const struct {
        int64_t from_ms;
        int64_t unit_ms;
    } precisions[] = {{3600000, 60000}, {60000, 1000}, {10000, 100}, {1000, 10}, {1, 1}};
    if (ms <= 0)
        return (struct duration_text){"0ms"};
    size_t i = 0;
    while (ms < precisions[i].from_ms)
        i++;
    int64_t unit_ms = precisions[i].unit_ms;
    ms = ms < DURATION_MAX_MS ? ms : DURATION_MAX_MS;
    return duration_text((ms + unit_ms / 2) / unit_ms * unit_ms);
}

void grid_cell(struct grid *grid, const char *format, ...)
{
    size_t start = grid->cells.len;
    va_list arguments;
    va_start(arguments, format);
    say_list(&grid->cells, format, arguments);
    va_end(arguments);
    buffer_append_char(&grid->cells, '\0');

    size_t column = grid->count++ % strlen(grid->layout);
    assert(column < GRID_MAX_COLUMNS);
    size_t width = utf8_count(bytes_of(grid->cells.data + start));
    if (width > grid->widths[column])
        grid->widths[column] = width;
}

void grid_cells(struct grid *grid, const char *cells)
{
    for (struct bytes rest = bytes_of(cells); rest.len > 0;) {
        struct bytes cell = bytes_split(&rest, '\t');
        grid_cell(grid, "%.*s", BYTES_ARG(cell));
    }
}

size_t grid_rows(const struct grid *grid)
{
    return grid->count / strlen(grid->layout);
}

void grid_finish(struct grid *grid, struct buffer *out)
{
    size_t columns = strlen(grid->layout);
    const char *cell = grid->cells.data;
    for (size_t i = 0; out && i < grid->count; i++) {
        size_t column = i % columns;
        int padding = (int)(grid->widths[column] - utf8_count(bytes_of(cell)));
        int before = grid->layout[column] == 'r' ? padding : 0;
        buffer_printf(out, "%*s%s%*s", before, "", cell, padding - before + 2, "");
        if (column + 1 == columns)
            say_end(out);
        cell += strlen(cell) + 1;
    }
    buffer_free(&grid->cells);
}
