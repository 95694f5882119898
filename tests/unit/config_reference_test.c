/* The reference in docs/configuration.md is written from the settings table. This fails when the
 * two differ; with UPDATE_SNAPSHOTS=1 it writes the page instead. */
#include "config/files.h"
#include "config/presets.h"
#include "config/settings.h"
#include "support/unit.h"

#include <stdio.h>

#define PAGE "docs/configuration.md"
#define MARK "<!-- The rest is written by: UPDATE_SNAPSHOTS=1 make unit UNIT=config_reference -->\n"

static const struct part {
    unsigned levels;
    const char *heading;
    const char *place;
} parts[] = {
    {LEVEL_TOP, "Daemon", "At the top level."},
    {LEVEL_POLICY, "Policy", "Under `defaults`, an upstream, an operation, a route or a target."},
    {LEVEL_DEFAULTS | LEVEL_UPSTREAM, "Breaker, bulkhead and throttle",
     "Under `defaults` or an upstream."},
    {LEVEL_UPSTREAM, "Upstream", "Under each name in `upstreams`."},
    {LEVEL_OPERATION, "Operation", "In each entry of an upstream's `operations`."},
    {LEVEL_PRICE, "Price", "Under each model pattern in an upstream's `prices`."},
    {LEVEL_ROUTE, "Route", "In each entry of `routes`."},
    {LEVEL_TARGET, "Target", "In each entry of a route's `to`."},
    {LEVEL_TENANT, "Tenant", "Under each name in `tenants`. An unset limit is no limit."},
};

static void write_row(const struct setting *setting, struct buffer *out)
{
    static const char *const audiences[] = {[FOR_ALL] = "",
                                            [FOR_MODELS] = " Not for tools.",
                                            [FOR_MCP] = " Only for MCP.",
                                            [NOT_FOR_MCP] = " Not for MCP."};
    struct buffer range = {0};
    setting_write_range(setting, &range);
    buffer_printf(out, "| `%s` | %s%s%s | ", setting->name, setting->type->name,
                  setting->choices ? " "
                  : range.len      ? ", "
                                   : "",
                  buffer_text(&range));
    if (setting->fallback)
        buffer_printf(out, "`%s`", setting->fallback);
    buffer_printf(out, "%s | %s%s |\n", setting->required ? "required" : "", setting->help,
                  audiences[setting->audience]);
    buffer_free(&range);
}

static void write_reference(struct buffer *out)
{
    size_t written = 0;
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        buffer_printf(out, "\n### %s\n\n%s\n\n| Key | Value | Default | Meaning |\n", part->heading,
                      part->place);
        buffer_append_text(out, "| --- | --- | --- | --- |\n");
        for (size_t row = 0; row < setting_count; row++) {
            if (settings[row].levels == part->levels) {
                write_row(&settings[row], out);
                written++;
            }
        }
    }
    assert_int_equal(written, setting_count);
    buffer_append_text(out, "\n### Presets\n\n| Name | `url` | `api` |\n| --- | --- | --- |\n");
    for (size_t i = 0; i < preset_count; i++)
        buffer_printf(out, "| `%s` | `%s` | `%s` |\n", presets[i].name, presets[i].url,
                      upstream_api_name(presets[i].api));
}

TEST(the_page_matches_the_table)
{
    struct buffer page = {0};
    struct buffer wanted = {0};
    assert_int_equal(file_read(PAGE, 1 << 20, &page), 0);
    const char *mark = strstr(buffer_text(&page), MARK);
    assert_non_null(mark);
    buffer_printf(&wanted, "%.*s" MARK, (int)(mark - page.data), page.data);
    write_reference(&wanted);
    if (getenv("UPDATE_SNAPSHOTS")) {
        FILE *file = fopen(PAGE, "w");
        assert_non_null(file);
        fputs(buffer_text(&wanted), file);
        assert_int_equal(fclose(file), 0);
    } else if (!bytes_equal(buffer_bytes(&page), buffer_bytes(&wanted))) {
        fail_msg(PAGE " differs from the settings table.\n" MARK);
    }
    buffer_free(&page);
    buffer_free(&wanted);
}

RUN_TESTS(cmocka_unit_test(the_page_matches_the_table))
