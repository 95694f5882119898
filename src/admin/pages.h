/* pages.h: what the admin port's routes answer, apart from HTTP. */
#pragma once
#include "admin/admin.h"

/* Starts as an empty JSON answer with status 200. */
struct page {
    int status;
    const char *content_type;
    struct buffer body;
};

struct page_request {
    struct bytes query;
    struct bytes argument; /* the ID of /requests/ID */
};

/* Replaces the page with an error of the same shape as the proxy's. */
void page_fail(struct page *page, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void page_metrics(struct admin *admin, const struct page_request *request, struct page *page);
void page_status(struct admin *admin, const struct page_request *request, struct page *page);
void page_requests(struct admin *admin, const struct page_request *request, struct page *page);
void page_one_request(struct admin *admin, const struct page_request *request, struct page *page);
