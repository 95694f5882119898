#include "admin/admin.h"

#include "admin/pages.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "base/hash.h"
#include "base/version.h"
#include "net/browser.h"

#define JSON_TYPE "application/json"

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
    case 413:
    case 431:
        return "TOO_LARGE";
    case 503:
        return "OVERLOADED";
    default:
        return "BAD_REQUEST";
    }
}

void page_fail(struct page *page, int status, const char *format, ...)
{
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    page->status = status;
    page->content_type = JSON_TYPE;
    page->body.len = 0;
    emit_open(&page->body, NULL, '{');
    emit_open(&page->body, "error", '{');
    emit_text(&page->body, "code", error_code(status));
    emit_text(&page->body, "type", "breakwater_error");
    emit_string(&page->body, "message", buffer_bytes(&message));
    buffer_append_text(&page->body, "}}\n");
    buffer_free(&message);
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
    const char *path; /* a last segment of ID stands for any */
    void (*answer)(struct admin *admin, const struct page_request *request, struct page *page);
    bool needs_token;
    const char *summary;
} routes[] = {
    {"/", page_index, true, "This list."},
    {"/healthz", page_health, false, "200 while the process runs."},
    {"/readyz", page_ready, false, "200, or 503 while draining."},
    {"/metrics", page_metrics, true, "Prometheus text."},
    {"/status", page_status, true, "Breakers, holds, latency and traffic."},
    {"/requests", page_requests, true, "Recent calls, newest first."},
    {"/requests/ID", page_one_request, true, "One call, with every attempt and wait."},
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

static const struct admin_route *find_route(struct bytes path, struct bytes *argument)
{
    if (path.len > 1 && bytes_ends_with(path, "/"))
        path.len--;
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        struct bytes pattern = bytes_of(routes[i].path);
        size_t fixed = pattern.len - (bytes_ends_with(pattern, "/ID") ? strlen("ID") : 0);
        *argument = bytes_skip(path, fixed);
        if (bytes_equal(bytes_take(path, fixed), bytes_take(pattern, fixed)) &&
            (argument->len > 0) == (fixed < pattern.len))
            return &routes[i];
    }
    return NULL;
}

static bool is_authorized(const struct config *config, const struct http_request *request)
{
    if (!config->admin.token)
        return true;
    struct bytes rest = headers_get(&request->headers, "Authorization");
    struct bytes scheme = bytes_split(&rest, ' ');
    return bytes_is_caseless(scheme, "Bearer") &&
           secrets_equal(bytes_trim(rest), bytes_of(config->admin.token));
}

static void make_page(struct admin *admin, const struct http_request *request, struct page *page)
{
    struct page_request asked = {.query = request->query};
    const struct admin_route *route = find_route(request->path, &asked.argument);
    const char *refusal = browser_refusal(admin->config, PORT_ADMIN, request);
    if (refusal)
        page_fail(page, 403, "%s", refusal);
    else if (browser_is_preflight(admin->config, request))
        page->status = 204;
    else if ((!route || route->needs_token) && !is_authorized(admin->config, request))
        page_fail(page, 401, "Send admin.token as \"Authorization: Bearer TOKEN\".");
    else if (!route)
        page_fail(page, 404, "This is the admin port, and it has no such route. GET / lists them.");
    else if (!bytes_is(request->method, "GET") && !bytes_is(request->method, "HEAD"))
        page_fail(page, 405, "%s takes GET and HEAD only.", route->path);
    else
        route->answer(admin, &asked, page);
}

static void send_page(const struct admin *admin, struct exchange *exchange, struct page *page)
{
    struct headers headers = {0};
    if (page->body.len > 0)
        headers_add(&headers, BYTES("Content-Type"), bytes_of(page->content_type));
    headers_add(&headers, BYTES("Cache-Control"), BYTES("no-store"));
    headers_add(&headers, BYTES("X-Content-Type-Options"), BYTES("nosniff"));
    if (page->status == 401)
        headers_add(&headers, BYTES("WWW-Authenticate"), BYTES("Bearer"));
    if (page->status == 405)
        headers_add(&headers, BYTES("Allow"), BYTES("GET, HEAD"));
    if (browser_origin_is_listed(admin->config, &exchange->request))
        browser_add_cors(&exchange->request, &headers);
    exchange->ops->send_head(exchange, page->status, &headers, (int64_t)page->body.len);
    exchange->ops->send(exchange, buffer_bytes(&page->body));
    exchange->ops->finish(exchange);
    headers_free(&headers);
    buffer_free(&page->body);
}

static void on_request(void *context, struct exchange *exchange)
{
    struct page page = {.status = 200, .content_type = JSON_TYPE};
    make_page(context, &exchange->request, &page);
    send_page(context, exchange, &page);
}

static void on_refused(void *context, struct exchange *exchange, int status, const char *why)
{
    struct page page = {0};
    page_fail(&page, status, "%s", why);
    send_page(context, exchange, &page);
}

struct request_handler admin_handler(struct admin *admin)
{
    return (struct request_handler){
        .on_request = on_request, .on_refused = on_refused, .context = admin};
}
