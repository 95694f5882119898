/* fields.h: small readings and copies of JSON values that the dialects share. */
#pragma once
#include "api/request.h"
#include "base/scan.h"

/* A string's length as written; 0 for any other kind. */
static inline size_t text_length(struct bytes value)
{
    return scan_string_raw(value).len;
}

/* As JavaScript sees it, which is how the SDKs test for an error: {} and [] are true. */
bool is_truthy(struct bytes value);

/* A number from 400 to 599. */
bool is_error_status(struct bytes code);

/* texts ends with NULL. */
bool string_is_any(struct bytes value, const char *const *texts);

/* Leaves id as it is unless value is a string that fits: a shortened id would name nothing. */
void store_id(char id[STATE_ID_SIZE], struct bytes value);

/* A member whose key is a JSON string already; with no value, one that the caller then writes. */
void emit_member(struct buffer *out, struct bytes key, struct bytes value);

/* Writes the members of object into an object that is open in out. except ends with NULL. */
void copy_members(struct buffer *out, struct bytes object, const char *const *except);

/* Writes value if it is a string, and otherwise the fallback as one. */
void copy_string_or(struct buffer *out, const char *key, struct bytes value, const char *fallback);

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
