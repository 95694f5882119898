/* POST /reload and GET /config. */
#include "admin/arguments.h"
#include "admin/reloader.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "config/effective.h"

#include <stdlib.h>

struct reload_page {
    struct reload_waiter waiter;
    struct deferred_page deferred;
};

static void on_reloaded(struct reload_waiter *waiter, int status, struct bytes errors)
{
    struct reload_page *reload = CONTAINER_OF(waiter, struct reload_page, waiter);
    struct page page = page_new();
    if (status == 200)
        buffer_append_text(&page.body, "{\"reloaded\":true}\n");
    else
        page_fail(&page, status, "%.*s", BYTES_ARG(bytes_trim(errors)));
    if (status == 400) {
        page.body.len -= strlen("}}\n");
        emit_open(&page.body, "errors", '[');
        while (errors.len > 0)
            emit_string(&page.body, NULL, bytes_split(&errors, '\n'));
        buffer_append_text(&page.body, "]}}\n");
    }
    page_send(reload->deferred.admin, reload->deferred.exchange, &page);
    free(reload);
}

void page_reload(struct admin *admin, const struct page_request *request, struct page *page)
{
    if (arguments_are_given(request)) {
        page_fail(page, 400,
                  "This takes no query, and no body but {}: it reads the file given with -c.");
        return;
    }
    struct reload_page *reload = alloc_zeroed(1, sizeof *reload);
    reload->waiter.done = on_reloaded;
    reload->deferred = page_defer_answer(admin, request, page);
    reloader_request(admin->reloader, &reload->waiter);
}

void page_config(struct admin *admin, const struct page_request *request, struct page *page)
{
    (void)request;
    effective_write(admin->config, &page->body);
    buffer_append_char(&page->body, '\n');
}
