/* browser.h: keeps web pages from spending the keys or steering the admin port. */
#pragma once
#include "config/config.h"
#include "net/exchange.h"

enum port { PORT_PROXY, PORT_ADMIN };

/* NULL, or static words on why the request gets a 403. */
const char *browser_refusal(const struct config *config, enum port port,
                            const struct http_request *request);

/* Whether the request comes from a listed origin, so that its answer gets CORS headers. */
bool browser_origin_is_listed(const struct config *config, const struct http_request *request);

/* Whether it is a listed origin's preflight, to be answered with 204 and browser_add_cors. */
bool browser_is_preflight(const struct config *config, const struct http_request *request);

/* For a listed origin. The added text is static or borrowed from request. */
void browser_add_cors(const struct http_request *request, struct headers *headers);

/* "Example.com:80" without its port; an IPv6 address keeps its brackets. */
struct bytes host_without_port(struct bytes host);
