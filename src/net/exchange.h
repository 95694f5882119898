/* exchange.h: one request from a client and the way to answer it. An interface, so that calls can
 * be driven without sockets. Everything here happens on the thread that got the request.
 *
 * No function here calls the listener before it returns. */
#pragma once
#include "base/headers.h"
#include "base/held.h"

struct http_request {
    struct bytes method;
    struct bytes path;  /* as sent, from its leading slash; "*" is possible */
    struct bytes query; /* without the question mark */
    struct bytes host;  /* from an absolute target, else Host; with its port; may be empty */
    struct headers headers;
    struct held body; /* without chunk framing. The handler may take it with held_move */
    bool has_body;    /* it stated a length, even 0, or was chunked */
    bool tls;
};

struct exchange;

struct exchange_listener {
    /* The client left, or read nothing for limits.client_timeout. The handler must still end the
     * exchange; what it sends meanwhile is discarded. */
    void (*on_gone)(void *owner);
    /* Output that was congested has drained. */
    void (*on_drained)(void *owner);
};

enum { LENGTH_UNKNOWN = -1 };

struct exchange_ops {
    /* headers hold no framing or connection fields: those are written here, and Date if it is
     * missing. For HEAD and 304, length is only announced. Bodies that the method or status forbids
     * are dropped. */
    void (*send_head)(struct exchange *exchange, int status, const struct headers *headers,
                      int64_t length);
    /* Copies data. All that is sent in one turn of the loop leaves in one write. */
    void (*send)(struct exchange *exchange, struct bytes data);
    /* The same for large data, without a copy: leaves *data empty. */
    void (*send_held)(struct exchange *exchange, struct held *data);
    /* Whether the handler should stop producing until on_drained. */
    bool (*congested)(const struct exchange *exchange);
    /* Each ends the exchange, which must not be touched again. Both deliver what was sent; abort
     * then breaks the connection so that no client can take the body for whole. */
    void (*finish)(struct exchange *exchange);
    void (*abort)(struct exchange *exchange);
};

/* It and its request stay valid until finish or abort. */
struct exchange {
    const struct exchange_ops *ops;
    struct http_request request;
    const struct exchange_listener *listener; /* set by a handler that answers later */
    void *owner;
};

struct request_handler {
    void (*on_request)(void *context, struct exchange *exchange);
    /* The request cannot be served: 400, 408, 413, 417, 431, 501, 505, or 503 for lack of memory or
     * connections. The exchange holds as much as was read, perhaps nothing; why is static words for
     * the client. The handler answers at once, and the connection then closes. */
    void (*on_refused)(void *context, struct exchange *exchange, int status, const char *why);
    void *context;
};
