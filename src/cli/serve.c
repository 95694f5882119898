/* `breakwater`: puts the daemon's parts together and runs it. */
#include "admin/admin.h"
#include "admin/exporter.h"
#include "admin/herald.h"
#include "admin/lookout.h"
#include "admin/reloader.h"
#include "base/alloc.h"
#include "base/version.h"
#include "call/gate.h"
#include "cli/commands.h"
#include "net/service.h"
#include "state/accounts.h"
#include "state/fleet.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct daemon {
    struct commons *commons;
    struct network *network;
    struct inherited_sockets inherited;
    struct clock clock;
    struct observer *observer;
    struct admin admin;
    struct desk admin_desk;
    struct herald *herald;
    struct lookout *lookout;
    struct exporter *exporter;
    struct fleet *fleet;
    struct reloader *reloader;
    const struct network_setup *prepared; /* between a reload's two steps */
};

static struct request_handler on_worker_started(void *context, size_t index,
                                                const struct runtime *runtime)
{
    struct daemon *daemon = context;
    struct desk *desk = alloc_zeroed(1, sizeof *desk);
    desk->commons = daemon->commons;
    desk->runtime = *runtime;
    desk->reporter = observer_reporter(daemon->observer, index);
    desk->random = random_from_system();
    return gate_handler(desk);
}

static void on_worker_configured(void *desk, const struct config *config)
{
    ((struct desk *)desk)->config = config;
}

static void on_worker_must_stop(void *desk)
{
    gate_shut_down(desk);
}

static void on_admin_started(void *context, const struct runtime *runtime)
{
    struct daemon *daemon = context;
    daemon->admin.offload = runtime->offload;
    daemon->admin_desk = (struct desk){
        .commons = daemon->commons,
        .runtime = *runtime,
        .reporter = observer_reporter(daemon->observer, network_worker_count(daemon->network)),
    };
    daemon->admin.desk = &daemon->admin_desk;
    admin_start(&daemon->admin, runtime->clock);
    daemon->herald = herald_new(&daemon->admin, runtime);
    daemon->lookout = lookout_new(&daemon->admin, runtime);
    daemon->exporter = exporter_new(&daemon->admin, runtime);
}

static void on_admin_must_stop(void *context)
{
    struct daemon *daemon = context;
    admin_end_drills(&daemon->admin);
    herald_stop(daemon->herald);
    lookout_stop(daemon->lookout);
    exporter_stop(daemon->exporter);
}

static void on_draining(void *context)
{
    struct daemon *daemon = context;
    daemon->admin.draining = true;
    fputs("breakwater: stopping once the calls under way have ended\n", stderr);
}

static void on_hangup(void *context)
{
    struct daemon *daemon = context;
    reloader_request(daemon->reloader, NULL);
}

static bool prepare_reload(void *context, const struct config *config, struct buffer *errors)
{
    struct daemon *daemon = context;
    daemon->prepared = network_prepare(daemon->network, config, errors);
    if (!daemon->prepared)
        return false;
    struct clock clock = clock_system();
    accounts_attach(daemon->commons->accounts, config, daemon->commons->store, &clock);
    clock_free(&clock);
    return true;
}

/* Workers come last: until then, no other thread may see config. */
static void apply_reload(void *context, const struct config *config)
{
    struct daemon *daemon = context;
    commons_reconfigure(daemon->commons, config, clock_now_ms(&daemon->clock));
    fleet_reconfigure(daemon->fleet, config);
    store_reconfigure(daemon->commons->store, config);
    observer_set_level(daemon->observer, config->log_level);
    daemon->admin.config = config;
    admin_review_faults(&daemon->admin);
    admin_retire_metrics(&daemon->admin);
    herald_reconfigure(daemon->herald);
    lookout_reconfigure(daemon->lookout);
    exporter_reconfigure(daemon->exporter);
    network_reconfigure(daemon->network, daemon->prepared);
}

static void on_reconfigured(void *context)
{
    struct daemon *daemon = context;
    reloader_applied(daemon->reloader);
}

static void announce(const struct config *config, const struct network *network)
{
    const char *scheme = config->tls.cert ? "https" : "http";
    fprintf(stderr, "breakwater %s listening on %s://%s (admin http://%s)\n", BREAKWATER_VERSION,
            scheme, network_proxy_address(network), network_admin_address(network));
    if (!config->file) {
        fputs("No config file: each client's own key is passed through. Base URLs:\n", stderr);
        for (size_t i = 0; i < config->upstream_count; i++)
            fprintf(stderr, "  %s://%s/%s\n", scheme, network_proxy_address(network),
                    config->upstreams[i].name);
    }
    service_ready(BYTES("Serving"));
}

static void on_fleet_breaker(void *observer, const struct breaker_change *change)
{
    report_fleet_breaker(observer, change);
}

static void on_sharing(void *observer, const char *problem, int64_t wall_ms)
{
    report_sharing(observer, problem, wall_ms);
}

static void set_up(struct daemon *daemon)
{
    struct commons *commons = daemon->commons;
    const struct config *config = commons->config;
    struct buffer warnings = {0};
    commons->store = store_new(config, &commons->budget, &warnings);
    fputs(buffer_text(&warnings), stderr);
    buffer_free(&warnings);

    daemon->clock = clock_system();
    accounts_attach(commons->accounts, config, commons->store, &daemon->clock);
    /* The admin port's thread reports its drills as one more worker. */
    daemon->observer =
        observer_new(network_worker_count(daemon->network) + 1, config->log_level, STDOUT_FILENO);
    daemon->fleet = fleet_new(config, &(struct fleet_setup){commons->health, commons->accounts,
                                                            commons->sessions, on_fleet_breaker,
                                                            on_sharing, daemon->observer});
    daemon->admin = (struct admin){
        .config = config,
        .health = commons->health,
        .observer = daemon->observer,
        .budget = &commons->budget,
        .store = commons->store,
        .sessions = commons->sessions,
        .fleet = daemon->fleet,
        .clock = &daemon->clock,
        .started_ms = clock_now_ms(&daemon->clock),
    };
    daemon->reloader = reloader_new(&daemon->admin, service_addresses(&daemon->inherited),
                                    (struct reload_hooks){daemon, prepare_reload, apply_reload});
}

static void run(struct daemon *daemon)
{
    set_up(daemon);
    daemon->admin.reloader = daemon->reloader;
    announce(daemon->commons->config, daemon->network);
    network_run(daemon->network, &(struct network_hooks){
                                     .context = daemon,
                                     .worker_started = on_worker_started,
                                     .worker_configured = on_worker_configured,
                                     .worker_must_stop = on_worker_must_stop,
                                     .worker_stopped = free,
                                     .admin = admin_handler(&daemon->admin),
                                     .admin_started = on_admin_started,
                                     .admin_must_stop = on_admin_must_stop,
                                     .on_draining = on_draining,
                                     .on_hangup = on_hangup,
                                     .on_reconfigured = on_reconfigured,
                                 });
    admin_stop(&daemon->admin);
    reloader_free(daemon->reloader);
    herald_free(daemon->herald);
    lookout_free(daemon->lookout);
    exporter_free(daemon->exporter);
    fleet_free(daemon->fleet);
    store_free(daemon->commons->store);
    observer_free(daemon->observer);
    clock_free(&daemon->clock);
}

int command_serve(const struct options *options)
{
    struct daemon daemon = {0};
    struct buffer errors = {0};
    int status = EXIT_USAGE;
    const struct config *config = NULL;
    if (service_inherit(&daemon.inherited, &errors))
        config = config_load_inheriting(options->config_file, environ,
                                        service_addresses(&daemon.inherited), &errors);
    if (config) {
        daemon.commons = commons_new(config, random_from_system().state);
        daemon.network = network_new(config, &daemon.inherited, &daemon.commons->budget, &errors);
        config_release(config); /* or it would outlive a reload */
        status = daemon.network ? EXIT_FINE : EXIT_FAILED;
        if (daemon.network)
            run(&daemon);
        network_free(daemon.network);
        commons_free(daemon.commons);
    }
    fputs(buffer_text(&errors), stderr);
    buffer_free(&errors);
    return status;
}
