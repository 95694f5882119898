/* classify.h: what went wrong with an attempt, and whether it may have had an effect. */
#pragma once
#include "base/buffer.h"
#include "base/headers.h"

enum attempt_class {
    CLASS_OK,
    CLASS_CONNECT,
    CLASS_DNS,
    CLASS_TLS,
    CLASS_TIMEOUT,
    CLASS_RESET,
    CLASS_UNAVAILABLE,
    CLASS_SERVER,
    CLASS_INVALID_ANSWER,
    CLASS_RATE_LIMIT,
    CLASS_QUOTA,
    CLASS_AUTH,
    CLASS_NOT_FOUND,
    CLASS_CONTEXT,
    CLASS_FILTERED,
    CLASS_BAD_REQUEST,
    CLASS_SCHEMA,      /* a tool's answer breaks its response_schema */
    CLASS_IN_PROGRESS, /* a 409 to a keyed retry: the first attempt is still at work */
    /* These two are no judgement of the upstream. */
    CLASS_CANCELLED,  /* the client left, or its deadline passed */
    CLASS_OVERLOADED, /* we ran out of memory or descriptors */
    CLASS_COUNT,
};

enum effect { EFFECT_NONE, EFFECT_UNKNOWN };

enum same_target {
    SAME_NEVER,
    SAME_RETRY,
    SAME_ONCE,
    SAME_ONCE_LATER, /* once, after a pause long enough for a resolver to recover */
    SAME_LAST,       /* only when no other target is left */
};

enum health_effect { HEALTH_NONE, HEALTH_SUCCESS, HEALTH_FAILURE, HEALTH_HOLD, HEALTH_BENCH };

struct class_rule {
    const char *name; /* in logs, metrics and errors */
    enum same_target same_target;
    bool other_targets;
    enum health_effect health;
};

const struct class_rule *class_rule(enum attempt_class class);

/* Whether the upstream has read the request and refused it for what it is. */
bool class_is_verdict(enum attempt_class class);

/* Why an exchange gave no whole answer. */
enum fault {
    FAULT_NONE,
    FAULT_DNS,
    FAULT_REFUSED,
    FAULT_UNREACHABLE,
    FAULT_CONNECT_TIMEOUT,
    FAULT_PROXY, /* the egress proxy would not connect us */
    FAULT_TLS_CERTIFICATE,
    FAULT_TLS_PROTOCOL,
    FAULT_STALE_CONNECTION, /* a pooled connection died at once, before any byte of an answer */
    FAULT_RESET,            /* lost before the head was whole */
    FAULT_SHORT_BODY,
    FAULT_NOT_HTTP, /* a malformed or oversized head, or bad chunk framing */
    FAULT_BAD_ENCODING,
    FAULT_NO_DESCRIPTORS,
    FAULT_NO_MEMORY,
    FAULT_FIRST_TOKEN_TIMEOUT,
    FAULT_IDLE_TIMEOUT,
    FAULT_RESPONSE_TIMEOUT,
    FAULT_NOT_AN_ANSWER, /* a 2xx whose body is not what the API sends */
    FAULT_ANSWER_TOO_LARGE,
    FAULT_EVENT_TOO_LARGE,
    FAULT_EMPTY_STREAM,
    FAULT_GARBLED_EVENT,
    FAULT_RESTARTED_STREAM,
    FAULT_CUT_STREAM, /* the body ended properly, but before its API's end */
    FAULT_SCHEMA,
    FAULT_COUNT,
};

/* A few plain words, such as "connection refused". */
const char *fault_words(enum fault fault);

/* The error type of RFC 9209 for Proxy-Status, such as "connection_refused". */
const char *fault_proxy_status(enum fault fault);

enum { NO_HINT = -1, CODE_SIZE = 64 };

struct verdict {
    enum attempt_class class;
    enum effect effect;
    enum fault fault;
    int status;      /* 0 with no answer; for an error under a 2xx, the one it should have had */
    int64_t hint_ms; /* how long the upstream asked us to wait, or NO_HINT */
    enum { ADVICE_NONE, ADVICE_RETRY, ADVICE_NO_RETRY } advice; /* x-should-retry */
    bool foreign_reasoning; /* a 400 for signed or encrypted reasoning that it did not make */
    char code[CODE_SIZE];   /* the provider's own, if it is a plain identifier; safe to log */
};

struct verdict classify_fault(enum fault fault, bool request_sent);

struct evidence {
    int status; /* a 2xx means that body is known to report an error all the same */
    const struct headers *headers;
    struct bytes body; /* the whole body, or an error event's data; any bytes at all */
    bool tool;         /* judged by status and headers alone */
    bool own_key;      /* we sent a configured key, not the client's */
    int64_t wall_ms;   /* for hints that are dates */
};

/* For an answer that reports an error. Never CLASS_OK. */
struct verdict classify_error(const struct evidence *evidence);

/* Appends at most 400 bytes of the upstream's own explanation; nothing for an HTML page or for
 * binary. It can quote a prompt, so it is for the client only. */
void error_message(struct bytes body, struct buffer *out);
