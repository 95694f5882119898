/* curl_request.h: tells a libcurl handle what to send, and to add nothing of its own. */
#pragma once
#include "net/transport.h"

#include <curl/curl.h>

/* What is the same for every request. */
void curl_request_prepare(CURL *easy);

/* Replaces all that an earlier request set. A body is sent from the read callback, unless it is
 * small. Returns the header list, to be given to free() when the transfer is over. */
struct curl_slist *curl_request_set(CURL *easy, const struct transfer_request *request);
