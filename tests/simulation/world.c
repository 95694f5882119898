/* Runs one seed: builds the daemon's insides, lets time pass until nothing is left to happen, and
 * checks that all has been given back. */
#include "world.h"

#include "call/gate.h"
#include "state/accounts.h"
#include "state/bulkhead.h"
#include "state/health.h"
#include "state/report.h"

#include <inttypes.h>

enum { MOST_STEPS_AT_ONCE = 100000 };

struct world world;
struct sights sights;

static struct timer reloads[MOST_SETUPS - 1];
static struct timer last_worker_told;
static struct timer shutdown_begins;

static void tell_worker(struct worker *worker)
{
    worker->setup = &world.setups[world.setup_count - 1];
    worker->desk.config = worker->setup->config;
}

static void on_last_worker_told(struct timer *timer)
{
    (void)timer;
    tell_worker(&world.workers[WORKERS - 1]);
}

static void on_reload(struct timer *timer)
{
    (void)timer;
    TRACE(NULL, "reload to config %d", world.setup_count);
    on_last_worker_told(NULL);
    const struct config *config = draw_setup()->config;
    commons_reconfigure(world.commons, config, now_ms());
    store_reconfigure(world.commons->store, config);
    tell_worker(&world.workers[0]);
    after(between(0, 20), &last_worker_told);
}

/* Calls go on arriving afterwards, so that one seed can try many moments. */
static void on_shutdown(struct timer *timer)
{
    TRACE(NULL, "shutdown");
    world.stopped = true;
    for (size_t i = 0; i < WORKERS; i++)
        gate_shut_down(&world.workers[i].desk);
    for (int i = 0; i < world.calls; i++)
        REQUIRE(world.callers[i].ended || !world.callers[i].setup, "one end", &world.callers[i],
                "outlives the shutdown");
    world.stopped = false;
    if (world.unended > 0)
        after(between(0, ONE_OF(500, 10000)), timer);
}

static void build(struct observer *observer)
{
    static const char *const names[] = {FEATURES(AS_TEXT)};
    draw_constants();
    for (int i = 0; i < FEATURE_COUNT; i++)
        if (has((enum feature)i))
            TRACE(NULL, "with %s", names[i]);
    const struct config *config = draw_setup()->config;
    world.commons = commons_new(config, random_next(&world.random));
    threads_start();
    int64_t span_ms = clients_start();
    struct transport *transport = upstreams_start();
    for (size_t i = 0; i < WORKERS; i++) {
        struct worker *worker = &world.workers[i];
        worker->desk = (struct desk){
            .commons = world.commons,
            .runtime = {&world.time.clock, transport, &worker->offload},
            .reporter = observer_reporter(observer, i),
            .random = {random_next(&world.random)},
        };
        tell_worker(worker);
    }
    last_worker_told.fire = on_last_worker_told;
    shutdown_begins.fire = on_shutdown;
    for (int i = has(RELOADS) ? 1 + below(COUNT_OF(reloads)) : 0; i-- > 0;) {
        reloads[i].fire = on_reload;
        after(between(0, span_ms), &reloads[i]);
    }
    if (has(SHUTDOWN))
        after(between(0, span_ms), &shutdown_begins);
}

/* One timer at a time, so that the checks come between any two. */
static void let_time_pass(void)
{
    struct clock *clock = &world.time.clock;
    for (int steps_at_once = 0; clock->count > 0;) {
        struct timer *timer = clock->heap[1];
        steps_at_once = timer->due_ms > now_ms() ? 0 : steps_at_once + 1;
        world.time.now_ms = later(now_ms(), timer->due_ms);
        timer_stop(clock, timer);
        timer->fire(timer);
        threads_look_for_work();
        REQUIRE(steps_at_once < MOST_STEPS_AT_ONCE, "one end", NULL, "a loop spins");
        REQUIRE(world.commons->budget.used <= (size_t)world.constants.memory, "memory", NULL,
                "%zu bytes are held", (size_t)world.commons->budget.used);
    }
}

/* Takes them all, and gives them back. */
static bool has_free_seats(struct bulkhead *bulkhead, int64_t count)
{
    struct seat *seat = count > 0 ? bulkhead_take(bulkhead, 0) : NULL;
    bool all_free = count == 0 || (seat && has_free_seats(bulkhead, count - 1));
    seat_leave(seat);
    return all_free;
}

static bool has_free_slots(const char *name, int64_t count)
{
    if (count == 0)
        return true;
    struct tab tab = {world.commons->accounts, &world.time.clock, &world.workers[0].offload,
                      .woken = {0}};
    tab_open(&tab, config_tenant(world.commons->config, bytes_of(name)), name, 0, 0);
    bool all_free = tab_take_slot(&tab) == SLOT_HELD && has_free_slots(name, count - 1);
    tab_close(&tab);
    return all_free;
}

static void check_slots(void)
{
    struct health *health = world.commons->health;
    world.time.now_ms += 3600 * 1000;
    for (int i = 0; i < world.setup_count * UPSTREAMS; i++) {
        const struct upstream *upstream =
            &world.setups[i / UPSTREAMS].config->upstreams[i % UPSTREAMS];
        struct upstream_report report = health_report(health, upstream, now_ms());
        REQUIRE(report.in_flight == 0 && report.queued == 0 && report.paced == 0, "all given back",
                NULL, "%s has %" PRId64 " in flight, %" PRId64 " queued and %" PRId64 " paced",
                upstream->name, report.in_flight, report.queued, report.paced);
        upstream_report_free(&report);
    }
    const struct setup *last = &world.setups[world.setup_count - 1];
    for (int i = 0; i < UPSTREAMS; i++)
        REQUIRE(has_free_seats(health_bulkhead(health, &last->config->upstreams[i]),
                               last->upstreams[i].concurrency),
                "all given back", NULL, "a slot of u%d is taken", i);
    REQUIRE(has_free_slots("t0", last->tenant_concurrency) &&
                has_free_slots("t1", last->tenant_concurrency),
            "all given back", NULL, "a tenant's slot is taken");
}

static void take_down(void)
{
    REQUIRE(world.unended == 0 && world.open_transfers == 0, "all given back", NULL,
            "%d calls and %d requests are left", world.unended, world.open_transfers);
    for (size_t i = 0; i < WORKERS; i++)
        REQUIRE(!world.workers[i].desk.calls, "all given back", NULL, "a call was never freed");
    check_slots();
    threads_stop();
    REQUIRE(world.commons->budget.used == 0, "all given back", NULL, "%zu bytes are held",
            (size_t)world.commons->budget.used);
    commons_free(world.commons);
    for (int i = 0; i < world.setup_count; i++) {
        REQUIRE(world.setups[i].config->references == 1, "all given back", NULL,
                "config %d is still in use", i);
        config_release(world.setups[i].config);
    }
    clients_free();
    clock_free(&world.time.clock);
}

uint64_t world_run(uint64_t seed, bool tracing, struct observer *observer)
{
    world =
        (struct world){.seed = seed, .random = {seed}, .time = virtual_clock(), .tracing = tracing};
    world.began_ms = now_ms();
    build(observer);
    let_time_pass();
    take_down();
    return world.digest;
}
