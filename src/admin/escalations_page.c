#include "admin/arguments.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "base/url.h"
#include "observe/escalation.h"

#include <ctype.h>
#include <stdlib.h>

enum { DEFAULT_LIMIT = 100, MAX_LIMIT = 1000 };

#define EXAMPLE "{\"resolution\": \"executed\"}"

struct searching {
    struct deferred_page page;
    struct escalation_search search;
};

struct resolving {
    struct deferred_page page;
    struct resolution resolution;
};

static void show_one(struct page *page, const struct escalation_list *found)
{
    if (found->count == 0) {
        page_fail(page, 404, "No escalation has this id. A closed one is kept for seven days.");
        return;
    }
    describe_escalation(&page->body, NULL, found->items);
    buffer_append_char(&page->body, '\n');
}

/* The search asked for one more than is shown. */
static void show_list(struct buffer *out, const struct escalation_search *search)
{
    size_t shown = (size_t)earlier((int64_t)search->found.count, search->limit - 1);
    emit_open(out, NULL, '{');
    emit_open(out, "escalations", '[');
    for (size_t i = 0; i < shown; i++)
        describe_escalation(out, NULL, &search->found.items[i]);
    emit_close(out, ']');
    emit_bool(out, "more", shown < search->found.count);
    buffer_append_text(out, "}\n");
}

static void on_found(struct store_task *task)
{
    struct searching *searching = CONTAINER_OF(task, struct searching, search.task);
    struct page page = page_new();
    if (searching->search.filter == FIND_BY_ID)
        show_one(&page, &searching->search.found);
    else
        show_list(&page.body, &searching->search);
    page_send_deferred(&searching->page, task, &page);
    escalation_list_free(&searching->search.found);
    free(searching);
}

static void find(struct admin *admin, const struct page_request *request, struct page *page,
                 const struct escalation_search *search)
{
    struct searching *searching = alloc_zeroed(1, sizeof *searching);
    searching->search = *search;
    page_await_store(&searching->page, admin, request, page, &searching->search.task, on_found);
    store_find_escalations(admin->store, &searching->search);
}

static bool read_parameter(struct escalation_search *search, struct bytes name, struct bytes value)
{
    static const char *const states[] = {
        [FIND_OPEN] = "open", [FIND_CLOSED] = "closed", [FIND_ALL] = "all"};
    if (bytes_is_caseless(name, "limit"))
        return bytes_to_int(value, &search->limit) && search->limit >= 1 &&
               search->limit <= MAX_LIMIT;
    for (size_t i = 0; i < COUNT_OF(states); i++)
        if (bytes_is_caseless(name, "state") && bytes_is_caseless(value, states[i])) {
            search->filter = (enum escalation_filter)i;
            return true;
        }
    return name.len == 0;
}

void page_escalations(struct admin *admin, const struct page_request *request, struct page *page)
{
    struct escalation_search search = {.filter = FIND_OPEN, .limit = DEFAULT_LIMIT};
    for (struct bytes rest = request->query; rest.len > 0;) {
        struct bytes value = bytes_split(&rest, '&');
        struct bytes name = bytes_split(&value, '=');
        if (!read_parameter(&search, name, value)) {
            page_fail(page, 400, "The query takes state=open, closed or all, and limit=1 to %d.",
                      MAX_LIMIT);
            return;
        }
    }
    search.limit++;
    find(admin, request, page, &search);
}

static void on_resolved(struct store_task *task)
{
    struct resolving *resolving = CONTAINER_OF(task, struct resolving, resolution.task);
    struct resolution *resolution = &resolving->resolution;
    struct page page = page_new();
    if (resolution->result == RESOLUTION_NOT_OFFERED)
        page_fail(&page, 400, "No side effect is in doubt here, so it can only be dismissed.");
    else if (resolution->result == RESOLUTION_TOO_LATE)
        page_fail(&page, 409, "It has already been resolved as %s.",
                  escalation_state_name(resolution->found.items->state));
    else if (resolution->result == RESOLUTION_IN_USE)
        page_fail(&page, 409, "A call under its key is under way, and may settle it. Try again.");
    else
        show_one(&page, &resolution->found);
    page_send_deferred(&resolving->page, task, &page);
    escalation_list_free(&resolution->found);
    free(resolving);
}

static bool read_resolution(const struct page_request *request, enum escalation_state *state,
                            struct page *page)
{
    static const char *const names[] = {"resolution"};
    char *word;
    bool read = arguments_read(request, names, 1, EXAMPLE, &word, page);
    *state = resolution_named(bytes_of(word));
    if (read && *state == ESCALATION_OPEN)
        page_fail(page, 400, "Send " EXAMPLE ", \"not_executed\" or \"dismissed\".");
    arguments_free(&word, 1);
    return page->status == 200;
}

static void read_id(struct bytes argument, char id[ESCALATION_ID_SIZE])
{
    struct buffer decoded = {0};
    url_decode(&decoded, argument);
    bytes_store(id, ESCALATION_ID_SIZE, bytes_trim(buffer_bytes(&decoded)));
    buffer_free(&decoded);
    for (; *id; id++)
        *id = (char)tolower((unsigned char)*id);
}

void page_one_escalation(struct admin *admin, const struct page_request *request, struct page *page)
{
    if (!bytes_is(request->exchange->request.method, "POST")) {
        struct escalation_search search = {.filter = FIND_BY_ID, .limit = 1};
        read_id(request->argument, search.id);
        find(admin, request, page, &search);
        return;
    }
    enum escalation_state state;
    if (!read_resolution(request, &state, page))
        return;
    struct resolving *resolving = alloc_zeroed(1, sizeof *resolving);
    resolving->resolution.state = state;
    read_id(request->argument, resolving->resolution.id);
    page_await_store(&resolving->page, admin, request, page, &resolving->resolution.task,
                     on_resolved);
    store_resolve_escalation(admin->store, &resolving->resolution);
}
