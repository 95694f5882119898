/* terminal.h: text for people to read. All that goes through here has been made printable, so a
 * client's words cannot steer the terminal. */
#pragma once
#include "base/buffer.h"
#include "base/duration.h"

/* Appends formatted text. Even a newline is replaced: end a line with say_end. */
void say(struct buffer *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
void say_end(struct buffer *out);

/* Rounded for reading: "41ms", "8.43s", "2m5s", "3h20m". */
struct duration_text brief_duration(int64_t ms);

enum { GRID_MAX_COLUMNS = 10 };

/* A table. Start it as {.layout = "llr"}: a letter for each column, to align it left or right. */
struct grid {
    const char *layout;
    struct buffer cells; /* each ends with a NUL */
    size_t count;
    size_t widths[GRID_MAX_COLUMNS];
};

/* Cells fill the rows from left to right. */
void grid_cell(struct grid *grid, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Several at once, as in a heading; they are separated by tabs. */
void grid_cells(struct grid *grid, const char *cells);

size_t grid_rows(const struct grid *grid);

/* Appends the table to out, unless that is NULL, and frees it. */
void grid_finish(struct grid *grid, struct buffer *out);
