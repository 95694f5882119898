/* database.h: one SQLite file: its lock, its version, transactions and statements. For one thread.
 *
 * The first failure in a transaction sticks: later statements do nothing and find nothing, and
 * database_commit reports it. So code between the two need not check each step. */
#pragma once
#include "base/bytes.h"

struct database_format {
    int application_id;
    int version;
    const char *schema;
};

/* Touches no file yet. path and format are borrowed. */
struct database *database_new(const char *path, const struct database_format *format);
void database_free(struct database *db);

bool database_exists(const struct database *db);
bool database_is_open(const struct database *db);

/* Each problem here is NULL, or static words. This one: why the file could not be created. */
const char *database_foresee_problem(const struct database *db);

/* Opens or creates the file if need be; returns whether it did. A commit must follow. */
bool database_begin(struct database *db);
const char *database_problem(const struct database *db);

/* Makes it all durable, or undoes it all and returns the problem. */
const char *database_commit(struct database *db);

/* Writes a page without changing it, to learn whether writing works. */
void database_touch(struct database *db);

/* Whether this transaction has changed a row. */
bool database_has_written(const struct database *db);

/* The bytes of the pages that are in use. */
int64_t database_size(struct database *db);

extern const char DISK_IS_FULL[];

struct sql_value {
    enum { SQL_END, SQL_NUMBER, SQL_TEXT, SQL_BLOB } kind;
    int64_t number;
    struct bytes bytes; /* borrowed until the statement has ended */
};

#define NUMBER(value)                                  \
    {                                                  \
        .kind = SQL_NUMBER, .number = (int64_t)(value) \
    }
#define TEXT(text)                                \
    {                                             \
        .kind = SQL_TEXT, .bytes = bytes_of(text) \
    }
#define BLOB(data)                        \
    {                                     \
        .kind = SQL_BLOB, .bytes = (data) \
    }
#define VALUES(...) ((const struct sql_value[]){__VA_ARGS__, {.kind = SQL_END}})

/* sql is static, and is compiled once. values may be NULL. Call rows_next until it is false. */
struct rows *database_query(struct database *db, const char *sql, const struct sql_value *values);
bool rows_next(struct rows *rows);

/* Each reads the row's next column. Bytes last until rows_next. */
int64_t rows_number(struct rows *rows);
struct bytes rows_bytes(struct rows *rows);

/* SQLite does not check what a row holds. A number out of range fails the transaction, as damage,
 * and reads as least. */
int64_t rows_within(struct rows *rows, int64_t least, int64_t most);

/* Returns how many rows it changed. */
int64_t database_run(struct database *db, const char *sql, const struct sql_value *values);

/* The first column of the last row, or 0. */
int64_t database_number(struct database *db, const char *sql, const struct sql_value *values);
