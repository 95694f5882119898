/* What each class of failure leads to, and the class of each fault of an exchange. */
#include "policy/classify.h"

const struct class_rule *class_rule(enum attempt_class class)
{
    static const struct class_rule rules[CLASS_COUNT] = {
        [CLASS_OK] = {"ok", SAME_NEVER, false, HEALTH_SUCCESS},
        [CLASS_CONNECT] = {"connect", SAME_RETRY, true, HEALTH_FAILURE},
        [CLASS_DNS] = {"dns", SAME_ONCE_LATER, true, HEALTH_FAILURE},
        [CLASS_TLS] = {"tls", SAME_NEVER, true, HEALTH_FAILURE},
        [CLASS_TIMEOUT] = {"timeout", SAME_LAST, true, HEALTH_FAILURE},
        [CLASS_RESET] = {"reset", SAME_RETRY, true, HEALTH_FAILURE},
        [CLASS_UNAVAILABLE] = {"unavailable", SAME_RETRY, true, HEALTH_FAILURE},
        [CLASS_SERVER] = {"server", SAME_ONCE, true, HEALTH_FAILURE},
        [CLASS_INVALID_ANSWER] = {"invalid_answer", SAME_RETRY, true, HEALTH_FAILURE},
        [CLASS_RATE_LIMIT] = {"rate_limit", SAME_RETRY, true, HEALTH_HOLD},
        [CLASS_QUOTA] = {"quota", SAME_NEVER, true, HEALTH_BENCH},
        [CLASS_AUTH] = {"auth", SAME_NEVER, true, HEALTH_BENCH},
        [CLASS_NOT_FOUND] = {"not_found", SAME_NEVER, true, HEALTH_NONE},
        [CLASS_CONTEXT] = {"context", SAME_NEVER, true, HEALTH_NONE},
        [CLASS_FILTERED] = {"filtered", SAME_NEVER, false, HEALTH_NONE},
        [CLASS_BAD_REQUEST] = {"bad_request", SAME_NEVER, false, HEALTH_NONE},
        [CLASS_SCHEMA] = {"schema", SAME_NEVER, true, HEALTH_NONE},
        [CLASS_IN_PROGRESS] = {"in_progress", SAME_RETRY, false, HEALTH_NONE},
        [CLASS_CANCELLED] = {"cancelled", SAME_NEVER, false, HEALTH_NONE},
        [CLASS_OVERLOADED] = {"overloaded", SAME_NEVER, false, HEALTH_NONE},
    };
    return &rules[class];
}

bool class_is_verdict(enum attempt_class class)
{
    return class == CLASS_BAD_REQUEST || class == CLASS_NOT_FOUND || class == CLASS_CONTEXT ||
           class == CLASS_FILTERED;
}

static const struct {
    enum attempt_class class;
    const char *words;
    const char *proxy_status;
} faults[FAULT_COUNT] = {
    [FAULT_NONE] = {CLASS_OK, "", ""},
    [FAULT_DNS] = {CLASS_DNS, "host name not found", "dns_error"},
    [FAULT_REFUSED] = {CLASS_CONNECT, "connection refused", "connection_refused"},
    [FAULT_UNREACHABLE] = {CLASS_CONNECT, "host unreachable", "destination_ip_unroutable"},
    [FAULT_CONNECT_TIMEOUT] = {CLASS_CONNECT, "connect timeout", "connection_timeout"},
    [FAULT_PROXY] = {CLASS_CONNECT, "the proxy would not connect", "destination_unavailable"},
    [FAULT_TLS_CERTIFICATE] = {CLASS_TLS, "certificate not trusted", "tls_certificate_error"},
    [FAULT_TLS_PROTOCOL] = {CLASS_TLS, "TLS handshake failed", "tls_protocol_error"},
    [FAULT_STALE_CONNECTION] = {CLASS_RESET, "idle connection found closed",
                                "connection_terminated"},
    [FAULT_RESET] = {CLASS_RESET, "connection lost", "connection_terminated"},
    [FAULT_SHORT_BODY] = {CLASS_RESET, "connection lost in mid-answer", "http_response_incomplete"},
    [FAULT_NOT_HTTP] = {CLASS_INVALID_ANSWER, "not valid HTTP", "http_protocol_error"},
    [FAULT_BAD_ENCODING] = {CLASS_INVALID_ANSWER, "broken compression",
                            "http_response_content_coding"},
    [FAULT_NO_DESCRIPTORS] = {CLASS_OVERLOADED, "Breakwater has no file descriptors left",
                              "connection_limit_reached"},
    [FAULT_NO_MEMORY] = {CLASS_OVERLOADED, "Breakwater is at limits.memory",
                         "proxy_internal_error"},
    [FAULT_FIRST_TOKEN_TIMEOUT] = {CLASS_TIMEOUT, "no first token in time",
                                   "http_response_timeout"},
    [FAULT_IDLE_TIMEOUT] = {CLASS_TIMEOUT, "stalled", "connection_read_timeout"},
    [FAULT_RESPONSE_TIMEOUT] = {CLASS_TIMEOUT, "no whole answer in time", "http_response_timeout"},
    [FAULT_NOT_AN_ANSWER] = {CLASS_INVALID_ANSWER, "a 200 that is no answer",
                             "http_protocol_error"},
    [FAULT_ANSWER_TOO_LARGE] = {CLASS_INVALID_ANSWER, "answer too large",
                                "http_response_body_size"},
    [FAULT_EVENT_TOO_LARGE] = {CLASS_INVALID_ANSWER, "an event larger than limits.event",
                               "http_response_body_size"},
    [FAULT_EMPTY_STREAM] = {CLASS_INVALID_ANSWER, "empty stream", "http_response_incomplete"},
    [FAULT_GARBLED_EVENT] = {CLASS_INVALID_ANSWER, "garbled event", "http_protocol_error"},
    [FAULT_RESTARTED_STREAM] = {CLASS_INVALID_ANSWER, "the stream began again from the top",
                                "http_protocol_error"},
    [FAULT_SCHEMA] = {CLASS_SCHEMA, "an answer that breaks its schema", "http_protocol_error"},
    [FAULT_CUT_STREAM] = {CLASS_INVALID_ANSWER, "stream cut short", "http_response_incomplete"},
};

const char *fault_words(enum fault fault)
{
    return faults[fault].words;
}

const char *fault_proxy_status(enum fault fault)
{
    return faults[fault].proxy_status;
}

struct verdict classify_fault(enum fault fault, bool request_sent)
{
    return (struct verdict){
        .class = faults[fault].class,
        .effect = request_sent ? EFFECT_UNKNOWN : EFFECT_NONE,
        .fault = fault,
        .hint_ms = NO_HINT,
    };
}
