#include "admin/call_filter.h"
#include "admin/pages.h"
#include "base/emit.h"
#include "observe/describe.h"
#include "observe/recent.h"

static void open_call(struct buffer *out, const struct ledger *ledger)
{
    emit_open(out, NULL, '{');
    describe_time(out, ledger_wall_ms(ledger, ledger->ended_ms));
    describe_identity(out, ledger);
    describe_result(out, ledger);
}

static void list_calls(struct recent *recent, const struct call_filter *filter, struct buffer *out)
{
    struct ledger *found[FILTER_MAX_LIMIT];
    size_t count = recent_select(recent, call_filter_matches, filter, found, filter->limit);
    emit_open(out, NULL, '{');
    emit_open(out, "requests", '[');
    for (size_t i = 0; i < count; i++) {
        open_call(out, found[i]);
        emit_close(out, '}');
        ledger_free(found[i]);
    }
    buffer_append_text(out, "]}\n");
}

void page_requests(struct admin *admin, const struct page_request *request, struct page *page)
{
    struct call_filter filter;
    struct buffer problem = {0};
    if (call_filter_parse(&filter, request->query, &problem))
        list_calls(observer_recent(admin->observer), &filter, &page->body);
    else
        page_fail(page, 400, "%s", buffer_text(&problem));
    call_filter_free(&filter);
    buffer_free(&problem);
}

static bool has_id(const struct ledger *ledger, const void *id)
{
    return bytes_is_caseless(*(const struct bytes *)id, ledger->request_id);
}

void page_one_request(struct admin *admin, const struct page_request *request, struct page *page)
{
    struct ledger *ledger = NULL;
    if (!recent_select(observer_recent(admin->observer), has_id, &request->argument, &ledger, 1)) {
        page_fail(page, 404,
                  "No recent call has this id. A call is listed once it has ended, until newer "
                  "ones with the same outcome replace it or the daemon restarts.");
        return;
    }
    open_call(&page->body, ledger);
    describe_steps(&page->body, ledger);
    buffer_append_text(&page->body, "}\n");
    ledger_free(ledger);
}
