/* Which changes a running daemon cannot take up. */
#include "config/effective.h"

static bool is_unchanged(const struct config *running, const struct config *next,
                         const struct setting *setting)
{
    struct buffer before = {0};
    struct buffer after = {0};
    effective_write_setting(running, setting, true, &before);
    effective_write_setting(next, setting, true, &after);
    bool same = bytes_equal(buffer_bytes(&before), buffer_bytes(&after));
    buffer_free(&before);
    buffer_free(&after);
    return same;
}

static void refuse(const struct config *running, const struct setting *setting,
                   struct buffer *errors)
{
    struct buffer value = {0};
    effective_write_setting(running, setting, false, &value);
    buffer_printf(errors, "%s: %s: a change needs a restart; it is %s now\n", running->file,
                  setting->name, value.len > 0 ? buffer_text(&value) : "unset");
    buffer_free(&value);
}

static bool lists_nothing(const struct config *config)
{
    return config->only_presets && config->routes->implicit && config->tenant_count == 0;
}

bool effective_may_follow(const struct config *running, const struct config *next,
                          struct buffer *errors)
{
    size_t before = errors->len;
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++)
        if (setting->needs_restart && !is_unchanged(running, next, setting))
            refuse(running, setting, errors);
    /* Connections that are open would go on in the other protocol. */
    if (!running->tls.cert != !next->tls.cert)
        buffer_printf(errors, "%s: tls.cert: turning TLS %s needs a restart\n", running->file,
                      next->tls.cert ? "on" : "off");
    /* That is how a file reads while it is being written, and it would drop every route and lock.
     */
    if (lists_nothing(next) && !lists_nothing(running))
        buffer_printf(errors,
                      "%s: lists no upstreams, routes or tenants; if it is complete, and you mean "
                      "to serve the presets, restart\n",
                      running->file);
    return errors->len == before;
}
