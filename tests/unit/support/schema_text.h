/* schema_text.h: schemas and values written with ' for ", which keeps the tests readable. */
#pragma once
#include "schema/schema.h"

/* Fails the test if it does not compile. */
struct schema *quoted_schema(const char *schema);

/* Fails the test unless it is refused in words that contain these. */
void expect_bad_schema(const char *schema, const char *words);

/* Fails the test unless that is the result and, if words is given, the whole report. */
void expect_verdict(const char *schema, const char *value, enum schema_result result,
                    const char *words);

void append_unquoted(const char *text, struct buffer *out);
void append_whole_file(const char *path, struct buffer *out);
