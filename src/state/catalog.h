/* catalog.h: what MCP servers have said of their tools in tools/list. Bounded in bytes, forgetting
 * the least recently used; any thread may use it. */
#pragma once
#include "policy/ledger.h"
#include "schema/schema.h"

struct catalog *catalog_new(uint64_t seed);
void catalog_free(struct catalog *catalog);

/* audience stands for an upstream, the credentials that it is sent, and the MCP session: a server
 * may describe its tools differently to each. result is that of a reply to tools/list. */
void catalog_learn(struct catalog *catalog, uint64_t audience, struct bytes result, int64_t now_ms);

/* The caller releases the schemas. One that cannot be compiled is left out. */
struct listed_tool {
    enum repeat repeat; /* REPEAT_NEVER for a tool that is not known */
    const struct schema *input;
    const struct schema *output;
};

struct listed_tool catalog_find(struct catalog *catalog, uint64_t audience, struct bytes tool,
                                int64_t now_ms);
