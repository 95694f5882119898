/* pages.h: what the admin port's routes answer, apart from HTTP. */
#pragma once
#include "admin/admin.h"

/* Starts as an empty JSON answer with status 200. */
struct page {
    int status;
    const char *content_type;
    struct buffer body;
    const char *allow; /* with 405 */
    bool deferred;     /* it will come through page_send */
};

enum access { ACCESS_NONE, ACCESS_READ, ACCESS_FULL };

struct page_request {
    struct bytes query;
    struct bytes argument; /* what stands for the ID or NAME in its route, still encoded */
    enum access access;
    struct exchange *exchange;
};

struct page page_new(void);

/* Ends the exchange, and frees the page. */
void page_send(const struct admin *admin, struct exchange *exchange, struct page *page);

/* A page that is answered later. It lives inside its owner. */
struct deferred_page {
    struct admin *admin;
    struct exchange *exchange; /* NULL once the wait for the store has been given up */
    struct timer patience;
};

/* The caller answers later, with page_send. */
struct deferred_page page_defer_answer(struct admin *admin, const struct page_request *request,
                                       struct page *page);

/* Also readies task, which the caller then gives to the store. If that takes STORE_STALL_MS, the
 * client is told so; the task goes on. */
void page_await_store(struct deferred_page *deferred, struct admin *admin,
                      const struct page_request *request, struct page *page,
                      struct store_task *task, void (*done)(struct store_task *task));

/* Sends page, or instead the problem of task, if the client still waits. Frees page. */
void page_send_deferred(struct deferred_page *deferred, const struct store_task *task,
                        struct page *page);

/* Replaces the page with an error of the same shape as the proxy's. */
void page_fail(struct page *page, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The upstream that the request's argument names; or NULL, and page is a 404. */
const struct upstream *page_upstream(const struct admin *admin, const struct page_request *request,
                                     struct page *page);

/* The member `fault`, if that upstream has one in force. */
void page_write_fault(const struct admin *admin, const char *upstream, struct buffer *out);

void page_fault(struct admin *admin, const struct page_request *request, struct page *page);
void page_drill(struct admin *admin, const struct page_request *request, struct page *page);
void page_config(struct admin *admin, const struct page_request *request, struct page *page);
void page_reload(struct admin *admin, const struct page_request *request, struct page *page);
void page_dashboard(struct admin *admin, const struct page_request *request, struct page *page);
void page_dashboard_file(struct admin *admin, const struct page_request *request,
                         struct page *page);
void page_disable(struct admin *admin, const struct page_request *request, struct page *page);
void page_enable(struct admin *admin, const struct page_request *request, struct page *page);
void page_history(struct admin *admin, const struct page_request *request, struct page *page);
void page_metrics(struct admin *admin, const struct page_request *request, struct page *page);
void page_status(struct admin *admin, const struct page_request *request, struct page *page);
void page_requests(struct admin *admin, const struct page_request *request, struct page *page);
void page_one_request(struct admin *admin, const struct page_request *request, struct page *page);
void page_escalations(struct admin *admin, const struct page_request *request, struct page *page);
void page_one_escalation(struct admin *admin, const struct page_request *request,
                         struct page *page);
void page_session(struct admin *admin, const struct page_request *request, struct page *page);
