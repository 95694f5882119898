/* `breakwater`: puts the daemon's parts together and runs it. */
#include "admin/admin.h"
#include "admin/herald.h"
#include "base/alloc.h"
#include "base/version.h"
#include "call/gate.h"
#include "cli/commands.h"
#include "state/accounts.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct daemon {
    struct commons *commons;
    struct observer *observer;
    struct admin admin;
    struct herald *herald;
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

static void on_worker_must_stop(void *desk)
{
    gate_shut_down(desk);
}

static void on_admin_started(void *context, const struct runtime *runtime)
{
    struct daemon *daemon = context;
    daemon->admin.offload = runtime->offload;
    admin_start(&daemon->admin, runtime->clock);
    daemon->herald = herald_new(&daemon->admin, runtime);
}

static void on_admin_must_stop(void *context)
{
    struct daemon *daemon = context;
    herald_stop(daemon->herald);
}

static void on_draining(void *context)
{
    struct daemon *daemon = context;
    daemon->admin.draining = true;
    fputs("breakwater: stopping once the calls under way have ended\n", stderr);
}

static void on_hangup(void *context)
{
    (void)context;
    fputs("breakwater: SIGHUP is ignored; restart to apply a changed config\n", stderr);
}

static void run(const struct config *config, struct commons *commons, struct network *network)
{
    struct buffer warnings = {0};
    commons->store = store_new(config, &commons->budget, &warnings);
    fputs(buffer_text(&warnings), stderr);
    buffer_free(&warnings);

    struct clock clock = clock_system();
    accounts_attach(commons->accounts, config, commons->store, &clock);
    struct daemon daemon = {
        .commons = commons,
        .observer = observer_new(network_worker_count(network), config->log_level, STDOUT_FILENO),
    };
    daemon.admin = (struct admin){
        .config = config,
        .health = commons->health,
        .observer = daemon.observer,
        .budget = &commons->budget,
        .store = commons->store,
        .sessions = commons->sessions,
        .clock = &clock,
        .started_ms = clock_now_ms(&clock),
    };
    const char *scheme = config->tls.cert ? "https" : "http";
    fprintf(stderr, "breakwater %s listening on %s://%s (admin http://%s)\n", BREAKWATER_VERSION,
            scheme, network_proxy_address(network), network_admin_address(network));
    if (!config->file) {
        fputs("No config file: each client's own key is passed through. Base URLs:\n", stderr);
        for (size_t i = 0; i < config->upstream_count; i++)
            fprintf(stderr, "  %s://%s/%s\n", scheme, network_proxy_address(network),
                    config->upstreams[i].name);
    }
    network_run(network, &(struct network_hooks){
                             .context = &daemon,
                             .worker_started = on_worker_started,
                             .worker_must_stop = on_worker_must_stop,
                             .worker_stopped = free,
                             .admin = admin_handler(&daemon.admin),
                             .admin_started = on_admin_started,
                             .admin_must_stop = on_admin_must_stop,
                             .on_draining = on_draining,
                             .on_hangup = on_hangup,
                         });
    admin_stop(&daemon.admin);
    herald_free(daemon.herald);
    store_free(commons->store);
    observer_free(daemon.observer);
    clock_free(&clock);
}

int command_serve(const struct options *options)
{
    struct buffer errors = {0};
    int status = EXIT_USAGE;
    const struct config *config = config_load(options->config_file, environ, &errors);
    if (config) {
        struct commons *commons = commons_new(config, random_from_system().state);
        struct network *network = network_new(config, &commons->budget, &errors);
        status = network ? EXIT_FINE : EXIT_FAILED;
        if (network) {
            run(config, commons, network);
            network_free(network);
        }
        commons_free(commons);
        config_release(config);
    }
    fputs(buffer_text(&errors), stderr);
    buffer_free(&errors);
    return status;
}
