/* The references in the manual and the man page are written from the settings table. This fails
 * when they differ from it; with UPDATE_SNAPSHOTS=1 it writes them instead. */
#include "config/files.h"
#include "config/presets.h"
#include "config/settings.h"
#include "support/unit.h"

#include <ctype.h>
#include <stdio.h>

#define MARK "The rest is written by: UPDATE_SNAPSHOTS=1 make unit UNIT=config_reference"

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

struct format {
    void (*write_heading)(const struct part *part, struct buffer *out);
    void (*write_setting)(const struct setting *setting, struct buffer *out);
    void (*write_presets)(struct buffer *out);
};

static void write_type(const struct setting *setting, struct buffer *out)
{
    struct buffer range = {0};
    setting_write_range(setting, &range);
    const char *separator = range.len ? ", " : "";
    buffer_printf(out, "%s%s%s", setting->type->name, setting->choices ? " " : separator,
                  buffer_text(&range));
    buffer_free(&range);
}

static void write_meaning(const struct setting *setting, struct buffer *out)
{
    static const char *const audiences[] = {[FOR_ALL] = "",
                                            [FOR_MODELS] = " Not for tools.",
                                            [FOR_MCP] = " Only for MCP.",
                                            [NOT_FOR_MCP] = " Not for MCP."};
    buffer_printf(out, "%s%s%s", setting->help, audiences[setting->audience],
                  setting->needs_restart ? " A change needs a restart." : "");
}

static void markdown_heading(const struct part *part, struct buffer *out)
{
    buffer_printf(out, "\n### %s\n\n%s\n\n| Key | Value | Default | Meaning |\n", part->heading,
                  part->place);
    buffer_append_text(out, "| --- | --- | --- | --- |\n");
}

static void markdown_setting(const struct setting *setting, struct buffer *out)
{
    buffer_printf(out, "| `%s` | ", setting->name);
    write_type(setting, out);
    buffer_append_text(out, " | ");
    if (setting->fallback)
        buffer_printf(out, "`%s`", setting->fallback);
    buffer_printf(out, "%s | ", setting->required ? "required" : "");
    write_meaning(setting, out);
    buffer_append_text(out, " |\n");
}

static void markdown_presets(struct buffer *out)
{
    buffer_append_text(out, "\n### Presets\n\n| Name | `url` | `api` |\n| --- | --- | --- |\n");
    for (size_t i = 0; i < preset_count; i++)
        buffer_printf(out, "| `%s` | `%s` | `%s` |\n", presets[i].name, presets[i].url,
                      upstream_api_name(presets[i].api));
}

/* One line, with `code` in bold. */
static void man_line(const char *text, struct buffer *out)
{
    bool bold = false;
    for (; *text; text++) {
        if (*text == '`') {
            bold = !bold;
            buffer_append_text(out, bold ? "\\fB" : "\\fR");
        } else {
            buffer_printf(out, "%s%c", bold && *text == '-' ? "\\" : "", *text);
        }
    }
    buffer_append_text(out, "\n");
}

static void man_heading(const struct part *part, struct buffer *out)
{
    buffer_append_text(out, ".SH ");
    for (const char *letter = part->heading; *letter; letter++)
        buffer_printf(out, "%c", toupper((unsigned char)*letter));
    buffer_append_text(out, "\n");
    man_line(part->place, out);
}

static void man_setting(const struct setting *setting, struct buffer *out)
{
    struct buffer text = {0};
    buffer_printf(&text, ".TP\n`%s` (", setting->name);
    write_type(setting, &text);
    if (setting->fallback)
        buffer_printf(&text, "; default `%s`", setting->fallback);
    buffer_printf(&text, "%s)\n", setting->required ? "; required" : "");
    write_meaning(setting, &text);
    man_line(buffer_text(&text), out);
    buffer_free(&text);
}

static void man_presets(struct buffer *out)
{
    buffer_append_text(out, ".SH PRESETS\n");
    for (size_t i = 0; i < preset_count; i++)
        buffer_printf(out, ".TP\n.B %s\n%s (%s)\n", presets[i].name, presets[i].url,
                      upstream_api_name(presets[i].api));
}

static void write_reference(const struct format *format, struct buffer *out)
{
    size_t written = 0;
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        format->write_heading(part, out);
        for (size_t row = 0; row < setting_count; row++) {
            if (settings[row].levels == part->levels) {
                format->write_setting(&settings[row], out);
                written++;
            }
        }
    }
    assert_int_equal(written, setting_count);
    format->write_presets(out);
}

static void check_page(const char *path, const struct format *format)
{
    struct buffer page = {0};
    struct buffer wanted = {0};
    assert_int_equal(file_read(path, 1 << 20, &page), 0);
    const char *mark = strstr(buffer_text(&page), MARK);
    assert_non_null(mark);
    buffer_printf(&wanted, "%.*s\n", (int)(mark + strcspn(mark, "\n") - page.data), page.data);
    write_reference(format, &wanted);
    if (getenv("UPDATE_SNAPSHOTS")) {
        FILE *file = fopen(path, "w");
        assert_non_null(file);
        fputs(buffer_text(&wanted), file);
        assert_int_equal(fclose(file), 0);
    } else if (!bytes_equal(buffer_bytes(&page), buffer_bytes(&wanted))) {
        fail_msg("%s differs from the settings table.\n" MARK "\n", path);
    }
    buffer_free(&page);
    buffer_free(&wanted);
}

TEST(the_manual_matches_the_table)
{
    check_page("docs/configuration.md",
               &(struct format){markdown_heading, markdown_setting, markdown_presets});
}

TEST(the_man_page_matches_the_table)
{
    check_page("man/breakwater.yaml.5", &(struct format){man_heading, man_setting, man_presets});
}

RUN_TESTS(cmocka_unit_test(the_manual_matches_the_table),
          cmocka_unit_test(the_man_page_matches_the_table))
