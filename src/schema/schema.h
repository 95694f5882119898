/* schema.h: JSON Schema, 2020-12 and draft 7, with local references only. */
#pragma once
#include "base/buffer.h"

/* Copies what it needs of json. The result is immutable and counted by reference, and any thread
 * may use it. On failure returns NULL and appends where in the schema the trouble is, and what. */
struct schema *schema_compile(struct bytes json, struct buffer *problem);
const struct schema *schema_retain(const struct schema *schema);

/* Accepts NULL. */
void schema_release(const struct schema *schema);

/* The memory that it holds. */
size_t schema_size(const struct schema *schema);

enum schema_result {
    SCHEMA_VALID,
    SCHEMA_INVALID,
    SCHEMA_UNDECIDED, /* the check ran into its limit on work, or a pattern into its match limit */
};

enum { SCHEMA_FAULTS_MAX = 8, SCHEMA_TEXT_SIZE = 200 };

/* In words that a model can act on. They can quote the value, so they are never logged. */
struct schema_fault {
    char field[SCHEMA_TEXT_SIZE];    /* "lines[2].amount"; empty for the value as a whole */
    char problem[SCHEMA_TEXT_SIZE];  /* "is a string", "is missing" */
    char expected[SCHEMA_TEXT_SIZE]; /* "an integer of at least 1" */
};

struct schema_report {
    struct schema_fault faults[SCHEMA_FAULTS_MAX]; /* the first ones; at least one unless valid */
    size_t count;
};

/* text is any bytes: what is not JSON is invalid. The work is bounded by a small multiple of the
 * size of text plus a fixed allowance of some milliseconds, whatever the schema. */
enum schema_result schema_check(const struct schema *schema, struct bytes text,
                                struct schema_report *report);

/* Appends a sentence for each fault: "`amount` is a string; expected an integer." */
void schema_report_write(const struct schema_report *report, struct buffer *out);
