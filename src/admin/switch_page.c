/* switch_page.c: an operator takes an upstream out, or puts it back. */
#include "admin/arguments.h"
#include "base/emit.h"
#include "state/health.h"

static void set_disabled(struct admin *admin, const struct page_request *request, struct page *page,
                         bool disabled)
{
    const struct upstream *upstream = page_upstream(admin, request, page);
    if (!upstream)
        return;
    if (arguments_are_given(request)) {
        page_fail(page, 400, "This takes no query, and no body but {}. Nothing was changed.");
        return;
    }
    health_set_disabled(admin->health, upstream, disabled, clock_now_ms(admin->clock));
    report_upstream_switch(admin->observer, upstream->name, disabled, clock_wall_ms(admin->clock));
    emit_open(&page->body, NULL, '{');
    emit_text(&page->body, "upstream", upstream->name);
    emit_bool(&page->body, "disabled", disabled);
    buffer_append_text(&page->body, "}\n");
}

void page_disable(struct admin *admin, const struct page_request *request, struct page *page)
{
    set_disabled(admin, request, page, true);
}

void page_enable(struct admin *admin, const struct page_request *request, struct page *page)
{
    set_disabled(admin, request, page, false);
}
