#include "admin/admin.h"

#include "admin/pages.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "base/hash.h"
#include "base/url.h"
#include "base/version.h"
#include "call/call.h"
#include "net/browser.h"

#define JSON_TYPE "application/json"
#define READ_ONLY "GET, HEAD"

/* Trusted Types, with no policy allowed, make it an error to give any string to innerHTML. */
#define CONTENT_SECURITY_POLICY                                                         \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const char *error_code(int status)
{
    switch (status) {
    case 401:
        return "UNAUTHORIZED";
    case 403:
        return "FORBIDDEN";
    case 404:
        return "NOT_FOUND";
    case 405:
        return "METHOD_NOT_ALLOWED";
    case 409:
        return "CONFLICT";
    case 413:
    case 431:
        return "TOO_LARGE";
    case 503:
        return "OVERLOADED";
    default:
        return "BAD_REQUEST";
    }
}

struct page page_new(void)
{
    return (struct page){.status = 200, .content_type = JSON_TYPE};
}

/* Frees message. */
static void fail_as(struct page *page, int status, const char *code, struct buffer *message)
{
    page->status = status;
    page->content_type = JSON_TYPE;
    page->body.len = 0;
    emit_open(&page->body, NULL, '{');
    emit_open(&page->body, "error", '{');
    emit_text(&page->body, "code", code);
    emit_text(&page->body, "type", "breakwater_error");
    emit_string(&page->body, "message", buffer_bytes(message));
    buffer_append_text(&page->body, "}}\n");
    buffer_free(message);
}

void page_fail(struct page *page, int status, const char *format, ...)
{
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    fail_as(page, status, error_code(status), &message);
}

const struct upstream *page_upstream(const struct admin *admin, const struct page_request *request,
                                     struct page *page)
{
    struct buffer name = {0};
    url_decode(&name, request->argument);
    const struct upstream *found = NULL;
    for (size_t i = 0; !found && i < admin->config->upstream_count; i++)
        if (bytes_is(buffer_bytes(&name), admin->config->upstreams[i].name))
            found = &admin->config->upstreams[i];
    buffer_free(&name);
    if (!found)
        page_fail(page, 404, "No upstream is named \"%.*s\". GET /status lists them.",
                  (int)bytes_take(request->argument, NAME_SIZE).len, request->argument.data);
    return found;
}

static void page_health(struct admin *admin, const struct page_request *request, struct page *page)
{
    (void)admin;
    (void)request;
    buffer_append_text(&page->body, "{\"status\":\"ok\"}\n");
}

static void page_ready(struct admin *admin, const struct page_request *request, struct page *page)
{
    if (!admin->draining) {
        page_health(admin, request, page);
        return;
    }
    page->status = 503;
    buffer_append_text(&page->body, "{\"status\":\"draining\"}\n");
}

static void page_index(struct admin *admin, const struct page_request *request, struct page *page);

static const struct admin_route {
    const char *path; /* one word in capitals stands for any text */
    void (*answer)(struct admin *admin, const struct page_request *request, struct page *page);
    bool needs_token;
    const char *summary;
    const char *methods;
} routes[] = {
    {"/", page_dashboard, false, "The dashboard.", READ_ONLY},
    {"/dashboard/NAME", page_dashboard_file, false, "Its scripts and styles.", READ_ONLY},
    {"/help", page_index, true, "This list.", READ_ONLY},
    {"/healthz", page_health, false, "200 while the process runs.", READ_ONLY},
    {"/readyz", page_ready, false, "200, or 503 while draining.", READ_ONLY},
    {"/metrics", page_metrics, true, "Prometheus text.", READ_ONLY},
    {"/status", page_status, true, "Breakers, holds, latency and traffic.", READ_ONLY},
    {"/config", page_config, true, "The config in force, with its secrets masked.", READ_ONLY},
    {"/reload", page_reload, true, "POST reads the config file again.", "POST"},
    {"/history", page_history, true, "The last hour, minute by minute.", READ_ONLY},
    {"/upstreams/NAME/disable", page_disable, true, "POST takes an upstream out.", "POST"},
    {"/upstreams/NAME/enable", page_enable, true,
     "POST puts it back, with no breaker open and no hold.", "POST"},
    {"/upstreams/NAME/fault", page_fault, true,
     "PUT injects a fault that expires, and DELETE removes it. Needs admin.faults.", "PUT, DELETE"},
    {"/drill", page_drill, true, "POST proves a route's chain with test calls.", "POST"},
    {"/requests", page_requests, true, "Recent calls, newest first.", READ_ONLY},
    {"/requests/ID", page_one_request, true, "One call, with every attempt and wait.", READ_ONLY},
    {"/escalations", page_escalations, true, "What waits for a person, newest first.", READ_ONLY},
    {"/escalations/ID", page_one_escalation, true, "One escalation. POST resolves it.",
     READ_ONLY ", POST"},
    {"/sessions/ID", page_session, true, "A session's checkpoints. DELETE forgets them.",
     READ_ONLY ", DELETE"},
};

static void page_index(struct admin *admin, const struct page_request *request, struct page *page)
{
    (void)admin;
    (void)request;
    emit_open(&page->body, NULL, '{');
    emit_text(&page->body, "name", "breakwater");
    emit_text(&page->body, "version", BREAKWATER_VERSION);
    emit_open(&page->body, "routes", '{');
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        emit_text(&page->body, routes[i].path, routes[i].summary);
    buffer_append_text(&page->body, "}}\n");
}

static bool path_matches(struct bytes path, const char *pattern, struct bytes *argument)
{
    static const char capitals[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    size_t before = strcspn(pattern, capitals);
    if (!pattern[before])
        return bytes_is(path, pattern);
    const char *after = pattern + before + strspn(pattern + before, capitals);
    if (path.len <= before + strlen(after) || memcmp(path.data, pattern, before) != 0 ||
        !bytes_ends_with(path, after))
        return false;
    *argument = bytes_skip(bytes_take(path, path.len - strlen(after)), before);
    return true;
}

static const struct admin_route *find_route(struct bytes path, struct bytes *argument)
{
    if (path.len > 1 && bytes_ends_with(path, "/"))
        path.len--;
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (path_matches(path, routes[i].path, argument))
            return &routes[i];
    return NULL;
}

static enum access access_of(const struct config *config, const struct http_request *request)
{
    if (!config->admin.token)
        return ACCESS_FULL;
    struct bytes rest = headers_get(&request->headers, "Authorization");
    if (!bytes_is_caseless(bytes_split(&rest, ' '), "Bearer"))
        return ACCESS_NONE;
    struct bytes given = bytes_trim(rest);
    if (secrets_equal(given, bytes_of(config->admin.token)))
        return ACCESS_FULL;
    const char *read_token = config->admin.read_token;
    return read_token && secrets_equal(given, bytes_of(read_token)) ? ACCESS_READ : ACCESS_NONE;
}

static bool is_listed(struct bytes method, const char *methods)
{
    for (struct bytes rest = bytes_of(methods); rest.len > 0;)
        if (bytes_equal(bytes_trim(bytes_split(&rest, ',')), method))
            return true;
    return false;
}

static void make_page(struct admin *admin, struct exchange *exchange, struct page *page)
{
    const struct http_request *request = &exchange->request;
    struct page_request asked = {
        .query = request->query, .access = access_of(admin->config, request), .exchange = exchange};
    const struct admin_route *route = find_route(request->path, &asked.argument);
    page->allow = route ? route->methods : NULL;
    const char *refusal = browser_refusal(admin->config, PORT_ADMIN, request);
    if (refusal)
        page_fail(page, 403, "%s", refusal);
    else if (browser_is_preflight(admin->config, request))
        page->status = 204;
    else if ((!route || route->needs_token) && asked.access == ACCESS_NONE)
        page_fail(page, 401, "Send admin.token as \"Authorization: Bearer TOKEN\".");
    else if (!route)
        page_fail(page, 404,
                  "This is the admin port, and it has no such route. GET /help lists them.");
    else if (!is_listed(request->method, route->methods))
        page_fail(page, 405, "%s takes only %s.", route->path, route->methods);
    else if (asked.access != ACCESS_FULL && !is_listed(request->method, READ_ONLY))
        page_fail(page, 403, "admin.read_token can only read. This needs admin.token.");
    else
        route->answer(admin, &asked, page);
}

void page_send(const struct admin *admin, struct exchange *exchange, struct page *page)
{
    struct headers headers = {0};
    if (page->body.len > 0)
        headers_add(&headers, BYTES("Content-Type"), bytes_of(page->content_type));
    headers_add(&headers, BYTES("Cache-Control"), BYTES("no-store"));
    headers_add(&headers, BYTES("X-Content-Type-Options"), BYTES("nosniff"));
    headers_add(&headers, BYTES("Content-Security-Policy"), BYTES(CONTENT_SECURITY_POLICY));
    if (page->status == 401)
        headers_add(&headers, BYTES("WWW-Authenticate"), BYTES("Bearer"));
    if (page->status == 405)
        headers_add(&headers, BYTES("Allow"), bytes_of(page->allow));
    if (browser_origin_is_listed(admin->config, &exchange->request))
        browser_add_cors(&exchange->request, &headers);
    exchange->ops->send_head(exchange, page->status, &headers, (int64_t)page->body.len);
    exchange->ops->send(exchange, buffer_bytes(&page->body));
    exchange->ops->finish(exchange);
    headers_free(&headers);
    buffer_free(&page->body);
}

/* The answer always comes within a bound, so a client that has left changes nothing. */
static void ignore(void *owner)
{
    (void)owner;
}

struct deferred_page page_defer_answer(struct admin *admin, const struct page_request *request,
                                       struct page *page)
{
    static const struct exchange_listener listener = {ignore, ignore};
    request->exchange->listener = &listener;
    page->deferred = true;
    return (struct deferred_page){.admin = admin, .exchange = request->exchange};
}

static void fail_for_store(struct page *page, const char *problem)
{
    struct buffer message = {0};
    buffer_printf(&message, "The store cannot be used: %s.", problem);
    fail_as(page, 503, error_code_name(ERROR_STORE_UNAVAILABLE), &message);
}

static void give_up_on_store(struct timer *timer)
{
    struct deferred_page *deferred = CONTAINER_OF(timer, struct deferred_page, patience);
    struct page page = page_new();
    fail_for_store(&page, "it has not answered in time, though it may yet do what was asked");
    page_send(deferred->admin, deferred->exchange, &page);
    deferred->exchange = NULL;
}

void page_await_store(struct deferred_page *deferred, struct admin *admin,
                      const struct page_request *request, struct page *page,
                      struct store_task *task, void (*done)(struct store_task *task))
{
    *task = (struct store_task){.home = admin->offload, .done = done};
    *deferred = page_defer_answer(admin, request, page);
    deferred->patience.fire = give_up_on_store;
    struct clock *clock = admin->desk->runtime.clock;
    timer_set(clock, &deferred->patience, clock_now_ms(clock) + STORE_STALL_MS);
}

void page_send_deferred(struct deferred_page *deferred, const struct store_task *task,
                        struct page *page)
{
    timer_stop(deferred->admin->desk->runtime.clock, &deferred->patience);
    if (task->problem)
        fail_for_store(page, task->problem);
    if (deferred->exchange)
        page_send(deferred->admin, deferred->exchange, page);
    else
        buffer_free(&page->body);
}

static void on_request(void *context, struct exchange *exchange)
{
    struct page page = page_new();
    make_page(context, exchange, &page);
    if (!page.deferred)
        page_send(context, exchange, &page);
}

static void on_refused(void *context, struct exchange *exchange, int status, const char *why)
{
    struct page page = {0};
    page_fail(&page, status, "%s", why);
    page_send(context, exchange, &page);
}

struct request_handler admin_handler(struct admin *admin)
{
    return (struct request_handler){
        .on_request = on_request, .on_refused = on_refused, .context = admin};
}
