#include "net/network.h"

#include "base/alloc.h"
#include "net/admin_port.h"
#include "net/curl_transport.h"
#include "net/process.h"
#include "net/service.h"
#include "net/worker.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>

enum {
    REFUSED_AT_ONCE = 64, /* connections over the proxy's limit that are being told so */
    MAX_OFFLOAD_THREADS = 4,
    CALL_FOOTPRINT = 32 * 1024, /* what an open call costs beside the bytes that it is charged */
    FEWEST_BY_MEMORY = 8192,
};

static const int SIGNALS[] = {SIGTERM, SIGINT, SIGHUP};

enum network_state {
    NETWORK_SERVING,
    NETWORK_LEAVING, /* no longer ready, but serving until balancers have noticed */
    NETWORK_DRAINING,
    NETWORK_STOPPING,
};

struct crew_member {
    struct worker worker;
    struct network *network;
    bool finished;
};

struct network {
    const struct config *config;
    const struct network_setup *setup;
    const struct network_hooks *hooks;
    struct offload_pool *pool;
    struct station station;
    bool has_station;
    struct event signals[COUNT_OF(SIGNALS)];
    struct job preload;
    const struct network_setup *preloading; /* its config is retained meanwhile */
    struct watchdog watchdog;
    struct timer state_over;
    enum network_state state;

    struct listener proxy;
    struct port_rules proxy_rules;
    atomic_size_t proxy_admitted;
    struct crew_member *crew;
    size_t worker_count;
    size_t running;
    size_t reconfiguring;
    size_t last_chosen;

    struct admin_port admin;
};

static size_t proxy_open_count(const struct network *network)
{
    size_t open = 0;
    for (size_t i = 0; i < network->worker_count; i++)
        open += atomic_load(&network->crew[i].worker.server.open);
    return open;
}

static bool proxy_has_room(struct listener *listener)
{
    const struct network *network = CONTAINER_OF(listener, struct network, proxy);
    return proxy_open_count(network) < network->proxy_rules.max_connections + REFUSED_AT_ONCE;
}

/* The least busy; but when there is no room, the one with most idle connections to give up. */
static struct worker *choose_worker(struct network *network, bool crowded)
{
    size_t first = network->last_chosen + 1;
    size_t best = SIZE_MAX;
    for (size_t step = 0; step < network->worker_count; step++) {
        size_t index = (first + step) % network->worker_count;
        const struct server *server = &network->crew[index].worker.server;
        size_t cost =
            crowded ? SIZE_MAX - 1 - atomic_load(&server->idle_count) : atomic_load(&server->open);
        if (cost < best) {
            best = cost;
            network->last_chosen = index;
        }
    }
    return &network->crew[network->last_chosen].worker;
}

static void on_proxy_accepted(struct listener *listener, int fd, bool starved)
{
    struct network *network = CONTAINER_OF(listener, struct network, proxy);
    bool crowded = starved || proxy_open_count(network) >= network->proxy_rules.max_connections;
    worker_give(choose_worker(network, crowded), fd, starved);
}

static void enter_state(struct network *network, enum network_state state, int64_t for_ms)
{
    struct loop *loop = &network->station.loop;
    network->state = state;
    timer_set(&loop->clock, &network->state_over, loop_now_ms(loop) + for_ms);
}

static void start_leaving(struct network *network)
{
    enter_state(network, NETWORK_LEAVING, network->config->drain_delay_ms);
    service_stopping();
    if (network->hooks->on_draining)
        network->hooks->on_draining(network->hooks->context);
}

static void start_draining(struct network *network)
{
    enter_state(network, NETWORK_DRAINING, network->config->drain_ms);
    listener_finish(&network->proxy);
    for (size_t i = 0; i < network->worker_count; i++)
        worker_drain(&network->crew[i].worker);
}

static void stop_workers(struct network *network)
{
    network->state = NETWORK_STOPPING;
    timer_stop(&network->station.loop.clock, &network->state_over);
    for (size_t i = 0; i < network->worker_count; i++)
        worker_stop(&network->crew[i].worker);
}

static void on_state_over(struct timer *timer)
{
    struct network *network = CONTAINER_OF(timer, struct network, state_over);
    if (network->state == NETWORK_LEAVING)
        start_draining(network);
    else
        stop_workers(network);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    struct network *network = context;
    if (number == SIGHUP) {
        if (network->hooks->on_hangup)
            network->hooks->on_hangup(network->hooks->context);
    } else if (network->state == NETWORK_SERVING) {
        start_leaving(network);
    } else if (network->state != NETWORK_STOPPING) {
        if (network->state == NETWORK_LEAVING)
            start_draining(network);
        stop_workers(network);
    }
}

static void on_worker_finished(struct letter *letter)
{
    struct crew_member *member = CONTAINER_OF(letter, struct crew_member, worker.finished);
    worker_join(&member->worker);
    member->finished = true;
    member->network->running--;
}

static void on_worker_reconfigured(struct letter *letter)
{
    struct network *network =
        CONTAINER_OF(letter, struct crew_member, worker.reconfigured)->network;
    if (--network->reconfiguring == 0)
        network->hooks->on_reconfigured(network->hooks->context);
}

static bool every_worker_answers(struct watchdog *watchdog)
{
    struct network *network = CONTAINER_OF(watchdog, struct network, watchdog);
    bool all = true;
    for (size_t i = 0; i < network->worker_count; i++)
        all &= network->crew[i].finished || worker_answers(&network->crew[i].worker);
    return all;
}

static void preload_authorities(struct job *job)
{
    tls_profiles_preload(CONTAINER_OF(job, struct network, preload)->preloading->profiles);
}

static void after_preload(struct job *job)
{
    config_release(CONTAINER_OF(job, struct network, preload)->preloading->config);
}

/* A call takes two descriptors, and pooled upstream connections outlive their calls. */
static size_t connection_limit(const struct config *config, size_t descriptors, size_t workers)
{
    int64_t fixed = 32 + 8 * (int64_t)workers + ADMIN_CONNECTIONS + REFUSED_AT_ONCE;
    int64_t available = (int64_t)(descriptors < INT32_MAX ? descriptors : INT32_MAX);
    int64_t spare = later(available - fixed, available / 4);
    int64_t by_memory = later(config->limits.memory / CALL_FOOTPRINT, FEWEST_BY_MEMORY);
    int64_t wanted =
        config->limits.connections ? config->limits.connections : earlier(spare * 2 / 5, by_memory);
    return (size_t)later(earlier(wanted, spare / 2), 1);
}

static void set_rules(struct network *network, struct memory_budget *budget, size_t workers)
{
    const struct limits *limits = &network->config->limits;
    size_t descriptors = process_raise_descriptor_limit();
    network->proxy_rules = (struct port_rules){
        .limits = {(size_t)limits->headers, (size_t)limits->body, budget},
        .client_timeout_ms = limits->client_timeout_ms,
        .tls = network->setup->server_tls,
        .max_connections = connection_limit(network->config, descriptors, workers),
        .admitted = &network->proxy_admitted,
    };
    admin_port_follow_timeout(&network->admin, limits->client_timeout_ms);
}

/* Signals are caught from here on, so one that comes before network_run is not fatal. */
static bool make_station(struct network *network, struct buffer *errors)
{
    struct loop *loop = &network->station.loop;
    network->has_station =
        station_init(&network->station, network->setup->profiles, network->pool, errors);
    if (!network->has_station)
        return false;
    admin_port_init(&network->admin, loop);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        evsignal_assign(&network->signals[i], loop->base, SIGNALS[i], on_signal, network);
        event_add(&network->signals[i], NULL);
    }
    return true;
}

static bool open_ports(struct network *network, const struct inherited_sockets *inherited,
                       struct buffer *errors)
{
    struct loop *loop = &network->station.loop;
    const struct config *config = network->config;
    struct listener *admin = &network->admin.listener;
    network->proxy =
        (struct listener){.has_room = proxy_has_room, .on_accepted = on_proxy_accepted};
    if (inherited->proxy.fd)
        listener_inherit(&network->proxy, loop, inherited->proxy.fd);
    if (inherited->admin.fd)
        listener_inherit(admin, loop, inherited->admin.fd);
    bool has_proxy = inherited->proxy.fd ||
                     listener_open(&network->proxy, loop, &config->listen, "listen", errors);
    bool has_admin = inherited->admin.fd ||
                     listener_open(admin, loop, &config->admin.listen, "admin.listen", errors);
    return has_proxy && has_admin;
}

static bool make_workers(struct network *network, size_t count, struct buffer *errors)
{
    network->crew = alloc_zeroed(count, sizeof *network->crew);
    for (; network->worker_count < count; network->worker_count++) {
        struct crew_member *member = &network->crew[network->worker_count];
        member->network = network;
        member->worker.index = network->worker_count;
        member->worker.supervisor = &network->station.mailbox;
        member->worker.finished.deliver = on_worker_finished;
        member->worker.reconfigured.deliver = on_worker_reconfigured;
        if (!worker_init(&member->worker, network->setup, &network->proxy_rules, network->pool,
                         errors))
            return false;
    }
    return true;
}

struct network *network_new(const struct config *config, const struct inherited_sockets *inherited,
                            struct memory_budget *budget, struct buffer *errors)
{
    process_prepare();
    int64_t cores = (int64_t)process_usable_cores();
    size_t workers = (size_t)(config->workers ? config->workers : earlier(cores, MAX_WORKERS));
    struct network *network = alloc_zeroed(1, sizeof *network);
    network->config = config_retain(config);
    network->pool = offload_pool_new((size_t)earlier(cores, MAX_OFFLOAD_THREADS));
    network->preload = (struct job){.work = preload_authorities, .done = after_preload};
    network->state_over.fire = on_state_over;
    network->watchdog.is_alive = every_worker_answers;
    network->setup = network_setup_load(config, NULL, errors);
    process_raise_descriptor_limit();
    if (network->setup && make_station(network, errors) && open_ports(network, inherited, errors)) {
        set_rules(network, budget, workers);
        if (make_workers(network, workers, errors))
            return network;
    }
    network_free(network);
    return NULL;
}

void network_free(struct network *network)
{
    if (!network)
        return;
    offload_pool_free(network->pool);
    for (size_t i = 0; i < network->worker_count; i++)
        worker_free(&network->crew[i].worker);
    listener_close(&network->proxy);
    if (network->has_station) {
        for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
            event_del(&network->signals[i]);
        admin_port_free(&network->admin);
        station_free(&network->station);
    }
    config_release(network->config);
    free(network->crew);
    free(network);
}

size_t network_worker_count(const struct network *network)
{
    return network->worker_count;
}

const char *network_proxy_address(const struct network *network)
{
    return network->proxy.address;
}

const char *network_admin_address(const struct network *network)
{
    return network->admin.listener.address;
}

const struct network_setup *network_prepare(const struct network *network,
                                            const struct config *config, struct buffer *errors)
{
    const struct network_setup *setup = network_setup_load(config, network->setup, errors);
    if (setup)
        tls_profiles_preload(setup->profiles);
    return setup;
}

void network_reconfigure(struct network *network, const struct network_setup *setup)
{
    assert(network->state == NETWORK_SERVING && network->reconfiguring == 0);
    const struct config *old = network->config;
    network->config = config_retain(setup->config);
    network->setup = setup;
    set_rules(network, network->proxy_rules.limits.budget, network->worker_count);
    curl_transport_set_profiles(network->station.runtime.transport, setup->profiles);
    config_release(old);
    for (; network->reconfiguring < network->worker_count; network->reconfiguring++)
        worker_reconfigure(&network->crew[network->reconfiguring].worker, setup,
                           &network->proxy_rules);
}

void network_run(struct network *network, const struct network_hooks *hooks)
{
    struct loop *loop = &network->station.loop;
    struct offload *offload = network->station.runtime.offload;
    network->hooks = hooks;
    network->admin.server.handler = hooks->admin;
    network->preloading = network->setup;
    config_retain(network->config);
    offload->submit(offload, &network->preload);
    if (hooks->admin_started)
        hooks->admin_started(hooks->context, &network->station.runtime);
    for (; network->running < network->worker_count; network->running++) {
        network->crew[network->running].worker.hooks = hooks;
        worker_start(&network->crew[network->running].worker);
    }
    watchdog_start(&network->watchdog, &loop->clock);
    while (network->running > 0)
        loop_turn(loop);
    timer_stop(&loop->clock, &network->state_over);
    if (hooks->admin_must_stop)
        hooks->admin_must_stop(hooks->context);
    station_settle(&network->station);
    watchdog_stop(&network->watchdog);
}
