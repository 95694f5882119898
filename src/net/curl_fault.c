#include "net/curl_fault.h"

#include "net/process.h"

#include <errno.h>

enum { STALE_WITHIN_MS = 1000 };

static enum fault connect_fault(const struct failure *failure)
{
    if (failure->system_error == EMFILE || failure->system_error == ENFILE)
        return FAULT_NO_DESCRIPTORS;
    if (failure->through_proxy)
        return FAULT_PROXY;
    if (failure->system_error == ETIMEDOUT)
        return FAULT_CONNECT_TIMEOUT;
    return failure->system_error == ECONNREFUSED ? FAULT_REFUSED : FAULT_UNREACHABLE;
}

static enum fault fault_before_sending(const struct failure *failure)
{
    switch (failure->result) {
    case CURLE_COULDNT_RESOLVE_HOST:
        return process_is_short_of_descriptors() ? FAULT_NO_DESCRIPTORS : FAULT_DNS;
    case CURLE_COULDNT_RESOLVE_PROXY:
        return process_is_short_of_descriptors() ? FAULT_NO_DESCRIPTORS : FAULT_PROXY;
    case CURLE_OUT_OF_MEMORY:
        return process_is_short_of_descriptors() ? FAULT_NO_DESCRIPTORS : FAULT_NO_MEMORY;
    case CURLE_COULDNT_CONNECT:
        return connect_fault(failure);
    case CURLE_OPERATION_TIMEDOUT:
        return FAULT_CONNECT_TIMEOUT;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
        return FAULT_TLS_CERTIFICATE;
    case CURLE_SSL_CONNECT_ERROR:
        /* OpenSSL numbers its own errors. A handshake that was merely cut may work next time. */
        return strstr(failure->message, "error:") && !strstr(failure->message, "unexpected eof")
                   ? FAULT_TLS_PROTOCOL
                   : FAULT_RESET;
    case CURLE_SSL_CIPHER:
        return FAULT_TLS_PROTOCOL;
    case CURLE_URL_MALFORMAT:
        return FAULT_UNREACHABLE;
    default:
        return failure->through_proxy ? FAULT_PROXY : FAULT_RESET;
    }
}

/* Under TLS 1.3 this verdict comes after our side of the handshake is over. Any other alert may
 * follow a request that was read. */
static bool refuses_our_certificate(const char *message)
{
    const char *alert = strstr(message, " alert ");
    return alert && (strstr(alert, "certificate") || strstr(alert, "unknown ca"));
}

static enum fault fault_after_sending(const struct failure *failure)
{
    switch (failure->result) {
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_BAD_CONTENT_ENCODING:
    case CURLE_OUT_OF_MEMORY: /* how libcurl 7 reports an endless header line */
#if CURL_AT_LEAST_VERSION(8, 6, 0)
    case CURLE_TOO_LARGE:
#endif
        return FAULT_NOT_HTTP;
    default:
        break;
    }
    if (failure->head_whole)
        return failure->result == CURLE_RECV_ERROR && strstr(failure->message, "chunk")
                   ? FAULT_NOT_HTTP
                   : FAULT_SHORT_BODY;
    if (failure->answer_begun)
        return FAULT_RESET;
    if (failure->reused_connection)
        return failure->since_sending_ms <= STALE_WITHIN_MS ? FAULT_STALE_CONNECTION : FAULT_RESET;
    return refuses_our_certificate(failure->message) ? FAULT_TLS_CERTIFICATE : FAULT_RESET;
}

enum fault curl_fault(const struct failure *failure, const char **detail)
{
    enum fault fault =
        failure->request_sent ? fault_after_sending(failure) : fault_before_sending(failure);
    *detail = NULL;
    if (failure->result == CURLE_COULDNT_CONNECT && failure->system_error &&
        (fault == FAULT_UNREACHABLE || fault == FAULT_PROXY))
        *detail = strerror(failure->system_error);
    else if (failure->result == CURLE_COULDNT_RESOLVE_PROXY)
        *detail = curl_easy_strerror(failure->result); /* the message may quote its password */
    else if (failure->message[0] && (fault == FAULT_TLS_CERTIFICATE ||
                                     fault == FAULT_TLS_PROTOCOL || fault == FAULT_PROXY))
        *detail = failure->message;
    return fault;
}
