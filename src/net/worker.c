#include "net/worker.h"

#include "base/alloc.h"
#include "net/curl_transport.h"
#include "net/process.h"

#include <stdlib.h>

enum { LAST_FLUSH_MS = 1000 };

struct handoff {
    struct letter letter;
    struct server *server;
    int fd;
    bool starved;
};

static void on_handoff(struct letter *letter)
{
    struct handoff *handoff = CONTAINER_OF(letter, struct handoff, letter);
    server_adopt(handoff->server, handoff->fd, handoff->starved);
    free(handoff);
}

static void on_change(struct letter *letter)
{
    struct worker *worker = CONTAINER_OF(letter, struct worker, change.letter);
    const struct config *old = worker->config;
    worker->config = config_retain(worker->change.setup->config);
    worker->server.rules = worker->change.rules;
    curl_transport_set_profiles(worker->station.runtime.transport, worker->change.setup->profiles);
    worker->hooks->worker_configured(worker->server.handler.context, worker->config);
    config_release(old);
    mailbox_post(worker->supervisor, &worker->reconfigured);
}

static void on_ping(struct letter *letter)
{
    CONTAINER_OF(letter, struct worker, ping)->ping_unanswered = false;
}

static void on_drain(struct letter *letter)
{
    struct worker *worker = CONTAINER_OF(letter, struct worker, drain);
    worker->state = WORKER_DRAINING;
    server_drain(&worker->server);
}

static void on_stop(struct letter *letter)
{
    CONTAINER_OF(letter, struct worker, stop)->state = WORKER_STOPPING;
}

/* The timer only has to end the loop's sleep. */
static void on_last_flush(struct timer *timer)
{
    (void)timer;
}

static void wind_up(struct worker *worker)
{
    struct loop *loop = &worker->station.loop;
    void *handler_context = worker->server.handler.context;
    server_stop_reading(&worker->server);
    worker->hooks->worker_must_stop(handler_context);
    station_settle(&worker->station);

    timer_set(&loop->clock, &worker->last_flush, loop_now_ms(loop) + LAST_FLUSH_MS);
    while (!server_is_empty(&worker->server) && timer_is_set(&worker->last_flush))
        loop_turn(loop);
    timer_stop(&loop->clock, &worker->last_flush);
    worker->hooks->worker_stopped(handler_context);
}

static void *run(void *context)
{
    struct worker *worker = context;
    worker->server.handler = worker->hooks->worker_started(worker->hooks->context, worker->index,
                                                           &worker->station.runtime);
    worker->hooks->worker_configured(worker->server.handler.context, worker->config);
    while (worker->state == WORKER_SERVING ||
           (worker->state == WORKER_DRAINING && !server_is_empty(&worker->server)))
        loop_turn(&worker->station.loop);
    wind_up(worker);
    mailbox_post(worker->supervisor, &worker->finished);
    return NULL;
}

bool worker_init(struct worker *worker, const struct network_setup *setup,
                 const struct port_rules *rules, struct offload_pool *pool, struct buffer *errors)
{
    if (!station_init(&worker->station, setup->profiles, pool, errors))
        return false;
    server_init(&worker->server, &worker->station.loop);
    worker->server.rules = *rules;
    worker->config = config_retain(setup->config);
    worker->change.letter.deliver = on_change;
    worker->ping.deliver = on_ping;
    worker->drain.deliver = on_drain;
    worker->stop.deliver = on_stop;
    worker->last_flush.fire = on_last_flush;
    return true;
}

void worker_start(struct worker *worker)
{
    worker->thread = process_start_thread("worker", run, worker);
}

void worker_give(struct worker *worker, int fd, bool starved)
{
    struct handoff *handoff = alloc_zeroed(1, sizeof *handoff);
    *handoff = (struct handoff){
        .letter.deliver = on_handoff, .server = &worker->server, .fd = fd, .starved = starved};
    atomic_fetch_add(&worker->server.open, 1);
    mailbox_post(&worker->station.mailbox, &handoff->letter);
}

void worker_reconfigure(struct worker *worker, const struct network_setup *setup,
                        const struct port_rules *rules)
{
    worker->change.setup = setup;
    worker->change.rules = *rules;
    mailbox_post(&worker->station.mailbox, &worker->change.letter);
}

bool worker_answers(struct worker *worker)
{
    if (atomic_exchange(&worker->ping_unanswered, true))
        return false;
    mailbox_post(&worker->station.mailbox, &worker->ping);
    return true;
}

void worker_drain(struct worker *worker)
{
    mailbox_post(&worker->station.mailbox, &worker->drain);
}

void worker_stop(struct worker *worker)
{
    mailbox_post(&worker->station.mailbox, &worker->stop);
}

void worker_join(struct worker *worker)
{
    pthread_join(worker->thread, NULL);
}

void worker_free(struct worker *worker)
{
    server_free(&worker->server);
    station_free(&worker->station);
    config_release(worker->config);
}
