/* catalog.h: what MCP servers have said of their tools in tools/list. Bounded in bytes, forgetting
 * the least recently used; any thread may use it. */
#pragma once
#include "policy/ledger.h"
#include "schema/schema.h"

enum {
    CATALOG_MAX_BYTES = 32 * 1024 * 1024,
    CATALOG_SCHEMA_MAX = 256 * 1024, /* a longer one is left out */
    CATALOG_PAGE_MAX = 10000,        /* tools; the rest of a page is not read */
    /* The bounds on a list's ttlMs. Servers say 0 by default, and clients go on using the list. */
    CATALOG_LEAST_LIFE_MS = 5 * 60 * 1000,
    CATALOG_MOST_LIFE_MS = 24 * 60 * 60 * 1000,
};

struct catalog *catalog_new(uint64_t seed);
void catalog_free(struct catalog *catalog);

/* audience stands for an upstream, the credentials that it is sent, and the MCP session: a server
 * may describe its tools differently to each. result is that of a reply to tools/list;
 * it replaces what is known of the tools that it names, so pages add up. */
void catalog_learn(struct catalog *catalog, uint64_t audience, struct bytes result, int64_t now_ms);

/* The caller releases the schemas. One that cannot be compiled is left out. */
struct listed_tool {
    enum repeat repeat; /* REPEAT_NEVER for a tool that is not known */
    const struct schema *input;
    const struct schema *output;
};

struct listed_tool catalog_find(struct catalog *catalog, uint64_t audience, struct bytes tool,
                                int64_t now_ms);
