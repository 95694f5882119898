/* Questions that a loaded config answers, and its lifetime. */
#include "config/config.h"

#include "base/alloc.h"
#include "config/operations.h"
#include "config/storage.h"

#include <stdlib.h>

enum {
    TOOL_RESPONSE_MS = 60 * 1000,
    REPLACEABLE_RESPONSE_MS = 4 * 60 * 1000,
    LAST_RESPONSE_MS = 10 * 60 * 1000,
};

static const struct {
    const char *name;
    enum api_family family;
} apis[] = {
    [API_OPENAI] = {"openai", FAMILY_OPENAI},
    [API_OPENAI_CHAT] = {"openai-chat", FAMILY_OPENAI},
    [API_ANTHROPIC] = {"anthropic", FAMILY_ANTHROPIC},
    [API_GEMINI] = {"gemini", FAMILY_GEMINI},
    [API_MCP] = {"mcp", FAMILY_HTTP},
    [API_HTTP] = {"http", FAMILY_HTTP},
};

enum api_family api_family_of(enum upstream_api api)
{
    return apis[api].family;
}

const char *upstream_api_name(enum upstream_api api)
{
    return apis[api].name;
}

const struct config *config_retain(const struct config *config)
{
    atomic_fetch_add(&((struct config *)config)->references, 1);
    return config;
}

struct attachment {
    void (*release)(void *thing);
    void *thing;
    struct attachment *next;
};

void config_attach(const struct config *config, void (*release)(void *thing), void *thing)
{
    struct attachment *attachment = storage_alloc(config->storage, 1, sizeof *attachment);
    *attachment = (struct attachment){release, thing, config->attachments};
    ((struct config *)config)->attachments = attachment;
}

void config_release(const struct config *config)
{
    struct config *owned = (struct config *)config;
    if (!owned || atomic_fetch_sub(&owned->references, 1) > 1)
        return;
    for (const struct attachment *at = owned->attachments; at; at = at->next)
        at->release(at->thing);
    for (size_t i = 0; i < owned->upstream_count; i++)
        operations_release(&owned->upstreams[i]);
    storage_free(owned->storage);
    free(owned->storage);
    free(owned);
}

bool config_is_credential_header(const struct config *config, struct bytes name)
{
    if (bytes_is_caseless(name, "Authorization") || bytes_is_caseless(name, "Cookie") ||
        bytes_is_caseless(name, "x-api-key") || bytes_is_caseless(name, "x-goog-api-key") ||
        bytes_is_caseless(name, "api-key"))
        return true;
    for (size_t i = 0; i < config->credential_headers.count; i++)
        if (bytes_is_caseless(name, config->credential_headers.items[i]))
            return true;
    return false;
}

int64_t response_timeout_ms(const struct target *target, bool another_target_available)
{
    if (target->policy.timeouts.response_ms > 0)
        return target->policy.timeouts.response_ms;
    if (upstream_is_tool(target->upstream))
        return TOOL_RESPONSE_MS;
    return another_target_available ? REPLACEABLE_RESPONSE_MS : LAST_RESPONSE_MS;
}

const struct price *upstream_price(const struct upstream *upstream, struct bytes model)
{
    for (size_t i = 0; i < upstream->prices.count; i++)
        if (bytes_match_glob(model, upstream->prices.items[i].model))
            return &upstream->prices.items[i];
    return NULL;
}
