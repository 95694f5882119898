/* toolbox.h: the tools that a request offers, by name, and which of them it allows. */
#pragma once
#include "api/expectation.h"
#include "api/output.h"
#include "schema/schema.h"

/* A client's schema, compiled when it is first needed. Start it as {.json = ...}. */
struct lazy_schema {
    struct bytes json;
    bool tried;
    const struct schema *compiled; /* NULL if it does not compile; its owner releases it */
};

const struct schema *lazy_schema_get(struct lazy_schema *schema);

struct offered_tool {
    struct bytes space; /* JSON strings, like the name; empty outside a namespace */
    struct bytes name;
    struct lazy_schema schema;
    bool free_text;
    bool allowed; /* by tool_choice */
};

struct toolbox {
    struct offered_tool *tools; /* sorted */
    size_t count;
    bool open;     /* the model may know of others */
    bool requires; /* tool_choice demands a call */
    bool names_one;
};

void toolbox_open(struct toolbox *toolbox, const struct expectation *expected);
void toolbox_free(struct toolbox *toolbox);

/* NULL for a tool that is not listed. */
struct offered_tool *toolbox_find(const struct toolbox *toolbox, const struct output_call *call);

/* Appends the allowed names as words, about SCHEMA_TEXT_SIZE bytes at most. */
void toolbox_describe(const struct toolbox *toolbox, struct buffer *out);
