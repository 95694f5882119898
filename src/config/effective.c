#include "config/effective.h"

#include "base/alloc.h"
#include "base/emit.h"
#include "config/presets.h"
#include "config/values.h"

#include <inttypes.h>

#define MASK "***"

/* One setting of one record, on its way out. A writer that appends nothing leaves it out. */
struct shown_value {
    const struct config *config;
    const struct setting *setting;
    const void *record;
    const void *field;
    bool with_secrets;
    struct buffer *out;
};

static void write_members(const struct config *config, unsigned levels, const void *record,
                          struct buffer *out);

static const char *masked(const struct shown_value *value, const char *secret)
{
    return value->with_secrets ? secret : MASK;
}

static void emit_and_free(struct buffer *out, struct buffer *text)
{
    if (text->len > 0)
        emit_string(out, NULL, buffer_bytes(text));
    buffer_free(text);
}

/* As emit_key, for a name that the user chose. */
static void emit_name(struct buffer *out, const char *name)
{
    emit_text(out, NULL, name);
    buffer_append_char(out, ':');
}

static void write_text(const struct shown_value *value)
{
    const char *text = *(const char *const *)value->field;
    if (text)
        emit_text(value->out, NULL, text);
}

static void write_hidden_text(const struct shown_value *value)
{
    const char *text = *(const char *const *)value->field;
    if (text)
        emit_text(value->out, NULL, masked(value, text));
}

static void write_list(const struct shown_value *value)
{
    const struct string_list *list = value->field;
    if (list->count == 0)
        return;
    emit_open(value->out, NULL, '[');
    for (size_t i = 0; i < list->count; i++)
        emit_text(value->out, NULL,
                  value->setting->type->secret ? masked(value, list->items[i]) : list->items[i]);
    emit_close(value->out, ']');
}

static void write_pairs(const struct shown_value *value, bool hidden)
{
    const struct pair_list *list = value->field;
    if (list->count == 0)
        return;
    emit_open(value->out, NULL, '{');
    for (const struct pair *pair = list->items; pair < list->items + list->count; pair++) {
        emit_name(value->out, pair->name);
        emit_text(value->out, NULL, hidden ? masked(value, pair->value) : pair->value);
    }
    emit_close(value->out, '}');
}

static void write_plain_pairs(const struct shown_value *value)
{
    write_pairs(value, false);
}

static void write_hidden_pairs(const struct shown_value *value)
{
    write_pairs(value, true);
}

static void write_as_typed(const struct shown_value *value)
{
    struct buffer text = {0};
    setting_write_value(value->setting, value->record, &text);
    emit_and_free(value->out, &text);
}

static void write_bare(const struct shown_value *value)
{
    setting_write_value(value->setting, value->record, value->out);
}

static void write_count(const struct shown_value *value)
{
    int64_t count = *(const int64_t *)value->field;
    if ((double)count >= value->setting->min)
        emit_int(value->out, NULL, count);
    else
        write_as_typed(value);
}

static void write_address(const struct shown_value *value)
{
    emit_text(value->out, NULL, ((const struct address *)value->field)->text);
}

static void write_forwarding(const struct shown_value *value)
{
    unsigned choice = *(const unsigned *)value->field;
    if (choice != FORWARD_UNSET)
        emit_bool(value->out, NULL, choice == FORWARD_YES);
}

static void write_route_path(const struct shown_value *value)
{
    const char *path = *(const char *const *)value->field;
    emit_text(value->out, NULL, path[0] ? path : "/");
}

static void write_match(const struct shown_value *value)
{
    const struct operation *operation = value->record;
    struct buffer text = {0};
    if (operation->method)
        buffer_printf(&text, "%s ", operation->method);
    if (operation->path)
        buffer_append_text(&text, operation->path[0] ? operation->path : "/");
    emit_and_free(value->out, &text);
}

static void write_choices(const struct shown_value *value)
{
    unsigned chosen = *(const unsigned *)value->field;
    if (!chosen)
        return;
    emit_open(value->out, NULL, '[');
    for (size_t i = 0; value->setting->choices[i]; i++)
        if (chosen & (1U << i))
            emit_text(value->out, NULL, value->setting->choices[i]);
    emit_close(value->out, ']');
}

static void write_statuses(const struct shown_value *value)
{
    const struct status_rules *rules = value->field;
    for (size_t i = 0; i < rules->count; i++)
        buffer_printf(value->out, "%c\"%d\":\"%s\"%s", i ? ',' : '{', rules->items[i].status,
                      value->setting->choices[rules->items[i].action - STATUS_RETRY],
                      i + 1 == rules->count ? "}" : "");
}

static void write_dedupe(const struct shown_value *value)
{
    const struct operation *operation = value->record;
    struct shown_value fields = *value;
    fields.field = &operation->dedupe_fields;
    if (operation->dedupe_fields.count > 0)
        write_list(&fields);
    else
        emit_bool(value->out, NULL, operation->dedupe);
}

static void write_proxy(const struct shown_value *value)
{
    const char *proxy = *(const char *const *)value->field;
    const char *host = proxy ? strrchr(proxy, '@') : NULL;
    struct buffer text = {0};
    if (host && !value->with_secrets)
        buffer_printf(&text, "%.*s://" MASK "%s", (int)strcspn(proxy, ":"), proxy, host);
    else
        buffer_append_text(&text, proxy && proxy[0] ? proxy : "none");
    emit_and_free(value->out, &text);
}

static void write_url_of(const struct shown_value *value, const struct upstream *upstream)
{
    if (!upstream)
        return;
    struct buffer text = {0};
    buffer_append_text(&text, upstream->origin);
    if (upstream_path_is_public(upstream))
        buffer_append_text(&text, upstream->base_path);
    else
        buffer_printf(&text, "/%s", masked(value, upstream->base_path + 1));
    if (upstream->query[0])
        buffer_printf(&text, "?%s", masked(value, upstream->query));
    emit_and_free(value->out, &text);
}

static void write_url(const struct shown_value *value)
{
    write_url_of(value, value->record);
}

static void write_notify_url(const struct shown_value *value)
{
    write_url_of(value, value->config->notify.upstream);
}

static void write_otlp_url(const struct shown_value *value)
{
    write_url_of(value, value->config->otlp.upstream);
}

static void write_redis_url(const struct shown_value *value)
{
    const struct config *config = value->config;
    if (!config->redis.host)
        return;
    struct buffer text = {0};
    buffer_append_text(&text, "redis://");
    if (config->redis.user)
        buffer_printf(&text, "%s@", masked(value, config->redis.user));
    buffer_printf(&text, strchr(config->redis.host, ':') ? "[%s]" : "%s", config->redis.host);
    buffer_printf(&text, ":%d/%" PRId64, config->redis.port, config->redis.database);
    emit_and_free(value->out, &text);
}

static void write_object(const struct shown_value *value, enum level level, const void *record,
                         const struct policy *policy)
{
    emit_open(value->out, NULL, '{');
    write_members(value->config, level, record, value->out);
    if (policy)
        write_members(value->config, level | LEVEL_DEFAULTS, policy, value->out);
    emit_close(value->out, '}');
}

static void write_prices(const struct shown_value *value)
{
    const struct price_list *prices = value->field;
    if (prices->count == 0)
        return;
    emit_open(value->out, NULL, '{');
    for (size_t i = 0; i < prices->count; i++) {
        emit_name(value->out, prices->items[i].model);
        write_object(value, LEVEL_PRICE, &prices->items[i], NULL);
    }
    emit_close(value->out, '}');
}

static void write_tenants(const struct shown_value *value)
{
    emit_open(value->out, NULL, '{');
    for (size_t i = 0; i < value->config->tenant_count; i++) {
        emit_name(value->out, value->config->tenants[i].name);
        write_object(value, LEVEL_TENANT, &value->config->tenants[i], NULL);
    }
    emit_close(value->out, '}');
}

/* The rest of `defaults` shows where it has been merged. */
static void write_waiting_room(const struct shown_value *value)
{
    const struct bulkhead_policy *room = &value->config->waiting_room;
    buffer_printf(value->out, "{\"bulkhead\":{\"queue\":%" PRId64 ",\"wait\":\"", room->queue);
    type_duration.write_number((double)room->wait_ms, value->out);
    buffer_append_text(value->out, "\"}}");
}

static void write_upstreams(const struct shown_value *value)
{
    emit_open(value->out, NULL, '{');
    for (size_t i = 0; i < value->config->upstream_count; i++) {
        const struct upstream *upstream = &value->config->upstreams[i];
        emit_name(value->out, upstream->name);
        write_object(value, LEVEL_UPSTREAM, upstream, &upstream->policy);
    }
    emit_close(value->out, '}');
}

static void write_operations(const struct shown_value *value)
{
    const struct upstream *upstream = value->record;
    if (upstream->operation_count == 0)
        return;
    emit_open(value->out, NULL, '[');
    for (size_t i = 0; i < upstream->operation_count; i++)
        write_object(value, LEVEL_OPERATION, &upstream->operations[i], NULL);
    emit_close(value->out, ']');
}

static void write_routes(const struct shown_value *value)
{
    emit_open(value->out, NULL, '[');
    for (size_t i = 0; i < value->config->route_count; i++)
        write_object(value, LEVEL_ROUTE, &value->config->routes[i], NULL);
    emit_close(value->out, ']');
}

static void write_targets(const struct shown_value *value)
{
    const struct route *route = value->record;
    emit_open(value->out, NULL, '[');
    for (size_t i = 0; i < route->target_count; i++)
        write_object(value, LEVEL_TARGET, &route->targets[i], &route->targets[i].policy);
    emit_close(value->out, ']');
}

static void write_summarizer(const struct shown_value *value)
{
    const struct route *own = ((const struct route *)value->record)->recover.summary_route;
    if (own)
        write_object(value, LEVEL_TARGET, own->targets, &own->targets->policy);
}

static void write_reference(const struct shown_value *value)
{
    emit_text(value->out, NULL, ((const struct target *)value->record)->upstream->name);
}

static const struct writer {
    const struct value_type *type;
    const char *name; /* optional: only for the setting of that name */
    void (*write)(const struct shown_value *value);
} writers[] = {
    {&type_bool, NULL, write_bare},
    {&type_number, NULL, write_bare},
    {&type_count, NULL, write_count},
    {&type_limit, NULL, write_count},
    {&type_file, NULL, write_text},
    {&type_host, NULL, write_text},
    {&type_preset, NULL, write_text},
    {&type_parameter, NULL, write_text},
    {&type_route_name, NULL, write_text},
    {&type_secret, NULL, write_hidden_text},
    {&type_prose, NULL, write_hidden_text},
    {&type_json_template, NULL, write_hidden_text},
    {&type_headers, NULL, write_hidden_pairs},
    {&type_json_fields, NULL, write_hidden_pairs},
    {&type_conditions, NULL, write_plain_pairs},
    {&type_tool_names, NULL, write_plain_pairs},
    {&type_address, NULL, write_address},
    {&type_forwarding, NULL, write_forwarding},
    {&type_route_path, NULL, write_route_path},
    {&type_match, NULL, write_match},
    {&type_choice_set, NULL, write_choices},
    {&type_statuses, NULL, write_statuses},
    {&type_dedupe, NULL, write_dedupe},
    {&type_proxy, NULL, write_proxy},
    {&type_prices, NULL, write_prices},
    {&type_reference, NULL, write_reference},
    {&type_url, "url", write_url},
    {&type_url, "notify.url", write_notify_url},
    {&type_url, "otlp.url", write_otlp_url},
    {&type_url, "redis.url", write_redis_url},
    {&type_mapping, "tenants", write_tenants},
    {&type_mapping, "defaults", write_waiting_room},
    {&type_mapping, "upstreams", write_upstreams},
    {&type_mapping, "recover.summarize_with", write_summarizer},
    {&type_list, "routes", write_routes},
    {&type_list, "operations", write_operations},
    {&type_list, "to", write_targets},
};

/* NULL for a type that nothing here knows to be safe to show. */
static const struct writer *writer_of(const struct setting *setting)
{
    static const struct writer list = {.write = write_list};
    static const struct writer typed = {.write = write_as_typed};
    for (const struct writer *writer = writers; writer < writers + COUNT_OF(writers); writer++)
        if (writer->type == setting->type &&
            (!writer->name || strcmp(writer->name, setting->name) == 0))
            return writer;
    return setting->type->each ? &list : setting->type->write ? &typed : NULL;
}

bool effective_can_show(const struct setting *setting)
{
    return writer_of(setting) != NULL;
}

static void write_value(struct shown_value value)
{
    const struct writer *writer = writer_of(value.setting);
    value.field = (const char *)value.record + value.setting->offset;
    if (writer)
        writer->write(&value);
}

/* With LEVEL_DEFAULTS among levels, record is a policy. The rows of a group are neighbours. */
static void write_members(const struct config *config, unsigned levels, const void *record,
                          struct buffer *out)
{
    struct buffer json = {0};
    struct bytes open_group = NO_BYTES;
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        json.len = 0;
        if ((setting->levels & levels) == levels &&
            setting_is_policy(setting) == !!(levels & LEVEL_DEFAULTS))
            write_value((struct shown_value){config, setting, record, .out = &json});
        if (json.len == 0)
            continue;
        const char *dot = strchr(setting->name, '.');
        struct bytes group = {setting->name, dot ? (size_t)(dot - setting->name) : 0};
        if (!bytes_equal(group, open_group) && open_group.len > 0)
            emit_close(out, '}');
        if (!bytes_equal(group, open_group) && group.len > 0) {
            emit_string(out, NULL, group);
            buffer_append_text(out, ":{");
        }
        open_group = group;
        emit_raw(out, dot ? dot + 1 : setting->name, buffer_bytes(&json));
    }
    if (open_group.len > 0)
        emit_close(out, '}');
    buffer_free(&json);
}

void effective_write(const struct config *config, struct buffer *out)
{
    write_object(&(struct shown_value){.config = config, .out = out}, LEVEL_TOP, config, NULL);
}

void effective_write_setting(const struct config *config, const struct setting *setting,
                             bool with_secrets, struct buffer *out)
{
    write_value((struct shown_value){config, setting, config, NULL, with_secrets, out});
}
