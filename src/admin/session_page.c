#include "admin/arguments.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "base/url.h"
#include "observe/describe.h"
#include "observe/escalation.h"

#include <stdlib.h>

struct session_page {
    struct deferred_page page;
    struct buffer session;
    struct session_search search;
    bool open;
    struct session_use use;
};

static void write_checkpoint(struct buffer *out, const struct checkpoint *checkpoint)
{
    const char *unsettled = checkpoint->escalation[0] ? "unknown" : "running";
    emit_open(out, NULL, '{');
    describe_time(out, checkpoint->claimed_ms);
    describe_members(out, checkpoint->caller);
    emit_text(out, "state", checkpoint->settled ? "done" : unsettled);
    emit_bool(out, "side_effect", checkpoint->side_effect);
    if (checkpoint->status)
        emit_int(out, "status", checkpoint->status);
    emit_optional(out, "escalation", checkpoint->escalation);
    emit_close(out, '}');
}

static void write_session(struct buffer *out, const struct session_page *asked)
{
    const struct session_search *search = &asked->search;
    emit_open(out, NULL, '{');
    emit_text(out, "session", search->session);
    emit_bool(out, "open", asked->open);
    if (asked->open)
        describe_session_use(out, &asked->use);
    if (search->forget)
        emit_int(out, "forgotten", search->forgotten);
    emit_int(out, "checkpoints", search->total);
    emit_open(out, "steps", '[');
    for (size_t i = 0; i < search->count; i++)
        write_checkpoint(out, &search->checkpoints[i]);
    buffer_append_text(out, "]}\n");
}

static void on_found(struct store_task *task)
{
    struct session_page *asked = CONTAINER_OF(task, struct session_page, search.task);
    struct page page = page_new();
    if (asked->search.total == 0 && !asked->search.forget && !asked->open)
        page_fail(&page, 404, "This session is not open, and has no checkpoints.");
    else
        write_session(&page.body, asked);
    page_send_deferred(&asked->page, task, &page);
    session_search_free(&asked->search);
    buffer_free(&asked->session);
    free(asked);
}

void page_session(struct admin *admin, const struct page_request *request, struct page *page)
{
    bool forget = bytes_is(request->exchange->request.method, "DELETE");
    if (forget && arguments_are_given(request)) {
        page_fail(page, 400, "DELETE takes no query, and no body but {}. Nothing was changed.");
        return;
    }
    struct buffer session = {0};
    url_decode(&session, request->argument);
    if (strlen(buffer_text(&session)) != session.len) {
        page_fail(page, 400, "A session's name cannot hold a NUL byte.");
        buffer_free(&session);
        return;
    }
    struct session_page *asked = alloc_zeroed(1, sizeof *asked);
    asked->session = session;
    asked->search.session = buffer_text(&asked->session);
    asked->search.forget = forget;
    asked->open = sessions_find(admin->sessions, buffer_bytes(&asked->session),
                                clock_now_ms(admin->clock), &asked->use);
    page_await_store(&asked->page, admin, request, page, &asked->search.task, on_found);
    store_find_session(admin->store, &asked->search);
}
