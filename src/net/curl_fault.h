/* curl_fault.h: names the way in which a libcurl transfer failed. */
#pragma once
#include "policy/classify.h"

#include <curl/curl.h>

/* What we saw ourselves counts for more than libcurl's result, which after a blocked resend is
 * about the second try. */
struct failure {
    CURLcode result;
    const char *message; /* libcurl's */
    int system_error;
    bool through_proxy;
    bool request_sent;
    bool reused_connection;
    bool answer_begun;
    bool head_whole;
    int64_t since_sending_ms;
};

/* Sets *detail to message, to static words or to NULL. */
enum fault curl_fault(const struct failure *failure, const char **detail);
