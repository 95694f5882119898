/* router.h: which route takes a request. */
#pragma once
#include "api/request.h"
#include "net/exchange.h"

/* Whether a route that could take the request needs to know its API or model. Where none does, a
 * tool's body is never read. */
bool router_needs_facts(const struct config *config, const struct http_request *request);

/* The longest path wins; among equals, the first whose host, apis and models match. Or NULL. */
const struct route *router_find(const struct config *config, const struct http_request *request,
                                const struct request_facts *facts);

/* The API of a client whose request may not show it. */
enum api_family router_family(const struct route *route, const struct http_request *request,
                              const struct request_facts *facts);

/* The literal models of the routes that share route's path and would serve this client. The
 * caller frees the list's array. */
struct string_list router_models(const struct config *config, const struct tenant *tenant,
                                 const struct route *route, const struct http_request *request,
                                 const struct request_facts *facts);

/* Appends what to tell a client that no route takes. */
void router_explain_miss(const struct config *config, const struct http_request *request,
                         const struct request_facts *facts, struct buffer *out);

bool router_takes_model(const struct route *route, struct bytes model);
