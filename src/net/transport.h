/* transport.h: sends one request to an upstream. An interface, so that calls can be driven without
 * sockets. One transport belongs to one thread.
 *
 * No function here calls a listener before it returns, and all may be called from a listener. */
#pragma once
#include "base/headers.h"
#include "config/config.h"
#include "policy/classify.h"

/* Only needs to last through start, except upstream and the bytes of body. */
struct transfer_request {
    const struct upstream *upstream; /* for its TLS files and proxy */
    struct bytes method;
    const char *url;               /* sent as it is */
    const struct headers *headers; /* sent as they are, with only Host and Content-Length added */
    struct bytes body;             /* borrowed until the transfer ends, or release_body is true */
    bool has_body;
    int64_t connect_timeout_ms;
    bool fresh_connection; /* a pooled one may be dead, and then nobody knows what arrived */
    bool decode;           /* undo Content-Encoding */
    bool streamed;         /* a hint: the answer will trickle in, so keep small buffers */
};

struct transfer_head {
    int status; /* final: 1xx heads are passed over */
    /* Valid during the callback. Values are checked and trimmed. No Content-Length; and no
     * Content-Encoding once the body is decoded. */
    const struct headers *headers;
    int64_t length; /* of the body as it will be given (for HEAD and 304, as announced); or -1 */
};

struct transfer_listener {
    void (*on_head)(void *owner, const struct transfer_head *head);
    void (*on_data)(void *owner, struct bytes data);
    /* The last call, with FAULT_NONE for a whole answer. The transfer is gone. detail is optional
     * words on a connection or TLS failure that hold no part of the URL's path or query. */
    void (*on_end)(void *owner, enum fault fault, bool request_sent, const char *detail);
};

struct transfer;

/* A request is sent at most once: the transport never repeats it by itself. */
struct transport {
    struct transfer *(*start)(struct transport *transport, const struct transfer_request *request,
                              const struct transfer_listener *listener, void *owner);
    /* Stops reading from the upstream. A little that was already read may still be given. */
    void (*pause)(struct transfer *transfer);
    void (*resume)(struct transfer *transfer);
    /* Whether any of the request may have left. */
    bool (*request_sent)(const struct transfer *transfer);
    /* True when the request's body has been sent and will not be read again. */
    bool (*release_body)(struct transfer *transfer);
    /* Closes the connection in this turn of the loop. No callback follows. */
    void (*cancel)(struct transfer *transfer);
};
