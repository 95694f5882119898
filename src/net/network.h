/* network.h: the daemon's threads and ports. Workers serve the proxy's port; the thread that calls
 * network_run serves the admin port and signals, so that busy workers cannot lock an operator out.
 */
#pragma once
#include "base/clock.h"
#include "net/exchange.h"
#include "net/offload.h"
#include "net/transport.h"

/* What one thread offers to the code that runs on it. */
struct runtime {
    struct clock *clock;
    struct transport *transport;
    struct offload *offload;
};

struct network_hooks {
    void *context;
    /* On each worker's thread, before its first request and after its last. */
    struct request_handler (*worker_started)(void *context, size_t index,
                                             const struct runtime *runtime);
    /* After that, and after each reload: config is for new calls, and lasts until the next. */
    void (*worker_configured)(void *handler_context, const struct config *config);
    /* The drain is over: the handler must end every exchange that it still has, now. */
    void (*worker_must_stop)(void *handler_context);
    void (*worker_stopped)(void *handler_context);

    /* The rest is on the thread of network_run. */
    struct request_handler admin;
    /* Optional: before the first worker starts, and after the last has stopped. */
    void (*admin_started)(void *context, const struct runtime *runtime);
    void (*admin_must_stop)(void *context);
    void (*on_draining)(void *context); /* at the first signal */
    void (*on_hangup)(void *context);
    void (*on_reconfigured)(void *context); /* every worker has taken up network_reconfigure */
};

/* Loads TLS files, raises the limit on descriptors and binds the ports that are not inherited.
 * Starts no thread and contacts nobody. On failure returns NULL and appends the cause and the
 * likely fix to errors. */
struct inherited_sockets;
struct network *network_new(const struct config *config, const struct inherited_sockets *inherited,
                            struct memory_budget *budget, struct buffer *errors);
void network_free(struct network *network);

/* With `auto` and port 0 resolved. */
size_t network_worker_count(const struct network *network);
const char *network_proxy_address(const struct network *network);
const char *network_admin_address(const struct network *network);

/* Serves until `drain_delay` after SIGTERM or SIGINT. Then closes the proxy's port and its idle
 * connections, and lets calls finish for up to `drain`, while the admin port goes on. A second
 * signal ends both waits. */
void network_run(struct network *network, const struct network_hooks *hooks);

/* Reads a new config's TLS files, so it is not for a loop. The result belongs to config. NULL, with
 * the causes appended to errors, when one will not do. */
const struct network_setup *network_prepare(const struct network *network,
                                            const struct config *config, struct buffer *errors);

/* Puts it in force. Only before the first signal to stop; and neither function may be called again
 * until on_reconfigured. */
void network_reconfigure(struct network *network, const struct network_setup *setup);

/* For commands: a runtime on the calling thread, with no ports. config may be NULL where no
 * upstream has TLS files. */
struct lone_runtime *lone_runtime_new(const struct config *config, struct buffer *errors);
const struct runtime *lone_runtime_get(struct lone_runtime *lone);
void lone_runtime_run_until(struct lone_runtime *lone, const bool *done);
void lone_runtime_free(struct lone_runtime *lone);
