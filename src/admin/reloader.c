#include "admin/reloader.h"

#include "base/alloc.h"
#include "config/effective.h"
#include "net/process.h"
#include "net/service.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Clients that have left still wait, so the port's own limit does not bound them. */
enum { MAX_WAITERS = 256 };

#define STOPPING "Breakwater is stopping, and keeps the config that it has.\n"

/* Those whom one reading of the file serves. */
struct round_of_requests {
    STAILQ_HEAD(, reload_waiter) waiters;
    size_t waiter_count;
    bool signalled;
};

struct reloader {
    struct admin *admin;
    struct inherited_addresses inherited;
    struct reload_hooks hooks;
    struct reload_report report;
    struct buffer last_errors;
    struct round_of_requests next;

    bool busy;
    struct round_of_requests current;
    pthread_t thread;
    struct job read;
    const struct config *config; /* these two are the reading thread's until it hands back */
    struct buffer errors;
};

/* Not in the reloader, which the last config outlives. */
static atomic_int configs_alive;

static void count_out(void *unused)
{
    (void)unused;
    configs_alive--;
}

static void count_in(struct reloader *reloader, const struct config *config)
{
    configs_alive++;
    config_attach(config, count_out, NULL);
    reloader->report.loaded_wall_ms = clock_wall_ms(reloader->admin->clock);
}

struct reloader *reloader_new(struct admin *admin, struct inherited_addresses inherited,
                              struct reload_hooks hooks)
{
    struct reloader *reloader = alloc_zeroed(1, sizeof *reloader);
    *reloader = (struct reloader){.admin = admin, .inherited = inherited, .hooks = hooks};
    STAILQ_INIT(&reloader->next.waiters);
    STAILQ_INIT(&reloader->current.waiters);
    count_in(reloader, admin->config);
    return reloader;
}

void reloader_free(struct reloader *reloader)
{
    buffer_free(&reloader->errors);
    buffer_free(&reloader->last_errors);
    free(reloader);
}

/* A pipe that was read at start-up, or a file caught half way through being saved, would pass for a
 * config that asks for the presets. */
static bool can_be_read_again(const char *file, struct buffer *errors)
{
    struct stat status;
    if (!file)
        buffer_append_text(errors,
                           "There is no file to reload: Breakwater was started without -c.\n");
    else if (stat(file, &status) != 0)
        return true; /* the loader says why */
    else if (!S_ISREG(status.st_mode))
        buffer_printf(errors, "%s: is not a regular file, so it cannot be read again\n", file);
    else if (status.st_size == 0)
        buffer_printf(errors, "%s: is empty; if it was being written, reload again\n", file);
    return errors->len == 0;
}

/* admin->config changes only by a reload, so it stands still meanwhile. */
static void *read_config(void *context)
{
    struct reloader *reloader = context;
    const struct config *running = reloader->admin->config;
    struct buffer *errors = &reloader->errors;
    const struct config *config =
        can_be_read_again(running->file, errors)
            ? config_load_inheriting(running->file, environ, reloader->inherited, errors)
            : NULL;
    if (config && effective_may_follow(running, config, errors) &&
        reloader->hooks.prepare(reloader->hooks.context, config, errors))
        reloader->config = config;
    else
        config_release(config);
    reloader->admin->offload->hand_back(&reloader->read);
    return NULL;
}

static void start_next(struct reloader *reloader);

static void finish(struct reloader *reloader, int status)
{
    struct admin *admin = reloader->admin;
    struct round_of_requests *round = &reloader->current;
    buffer_free(&reloader->last_errors);
    reloader->last_errors = reloader->errors;
    reloader->errors = (struct buffer){0};
    struct bytes errors = buffer_bytes(&reloader->last_errors);
    reloader->report.applied += status == 200;
    reloader->report.refused += status != 200;
    report_reload(admin->observer, round->waiter_count > 0 ? "admin" : "signal", errors,
                  clock_wall_ms(admin->clock));

    struct buffer words = {0};
    buffer_printf(&words, "Serving%s%.*s", errors.len > 0 ? "; the last reload was refused: " : "",
                  BYTES_ARG(errors));
    if (!admin->draining)
        service_ready(buffer_bytes(&words));
    buffer_free(&words);

    for (struct reload_waiter *waiter; (waiter = STAILQ_FIRST(&round->waiters));) {
        STAILQ_REMOVE_HEAD(&round->waiters, link);
        waiter->done(waiter, status, errors);
    }
    reloader->busy = false;
    start_next(reloader);
}

static void on_read(struct job *job)
{
    struct reloader *reloader = CONTAINER_OF(job, struct reloader, read);
    pthread_join(reloader->thread, NULL);
    const struct config *config = reloader->config;
    reloader->config = NULL;
    if (!config) {
        finish(reloader, 400);
    } else if (reloader->admin->draining) {
        buffer_append_text(&reloader->errors, STOPPING);
        finish(reloader, 503);
    } else {
        count_in(reloader, config);
        reloader->hooks.apply(reloader->hooks.context, config);
    }
    config_release(config);
}

static void start_next(struct reloader *reloader)
{
    struct round_of_requests *next = &reloader->next;
    if (reloader->busy || (next->waiter_count == 0 && !next->signalled))
        return;
    reloader->busy = true;
    STAILQ_CONCAT(&reloader->current.waiters, &next->waiters);
    reloader->current.waiter_count = next->waiter_count;
    next->waiter_count = 0;
    next->signalled = false;
    if (!reloader->admin->draining)
        service_reloading();
    /* Not the offload's own threads: a slow disk would hold up calls with large bodies. */
    struct offload *offload = reloader->admin->offload;
    reloader->read.done = on_read;
    offload->expect(offload, &reloader->read);
    reloader->thread = process_start_thread("reload", read_config, reloader);
}

void reloader_request(struct reloader *reloader, struct reload_waiter *waiter)
{
    struct round_of_requests *next = &reloader->next;
    if (!waiter) {
        next->signalled = true;
    } else if (next->waiter_count == MAX_WAITERS) {
        waiter->done(waiter, 503, BYTES("Too many reloads wait for one that is under way.\n"));
    } else {
        STAILQ_INSERT_TAIL(&next->waiters, waiter, link);
        next->waiter_count++;
    }
    start_next(reloader);
}

void reloader_applied(struct reloader *reloader)
{
    finish(reloader, 200);
}

struct reload_report reloader_report(const struct reloader *reloader)
{
    struct reload_report report = reloader->report;
    report.configs = configs_alive;
    report.errors = buffer_bytes(&reloader->last_errors);
    return report;
}
