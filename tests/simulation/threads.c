/* What the daemon leaves to other threads happens here on the one thread, at seeded times: chores,
 * the workers' mail, and the rounds of the real store. */
#include "call/stage.h"
#include "net/process.h"
#include "state/store_parts.h"
#include "world.h"

#include <stdlib.h>
#include <unistd.h>

struct parcel {
    struct timer timer;
    struct job *job;
};

static struct timer store_round;
static void *(*run_store)(void *store);

static void send_job(struct job *job, void (*fire)(struct timer *timer), int64_t due_ms)
{
    struct parcel *parcel = alloc_zeroed(1, sizeof *parcel);
    *parcel = (struct parcel){.timer.fire = fire, .job = job};
    timer_set(&world.time.clock, &parcel->timer, due_ms);
}

static struct job *receive_job(struct timer *timer)
{
    struct parcel *parcel = CONTAINER_OF(timer, struct parcel, timer);
    struct job *job = parcel->job;
    free(parcel);
    return job;
}

static void on_mail(struct timer *timer)
{
    struct job *job = receive_job(timer);
    job->done(job);
}

/* A mailbox keeps its order. */
static void hand_back(struct job *job)
{
    struct worker *worker = job->submitter;
    worker->mail_ms = later(worker->mail_ms, now_ms() + ONE_OF(0, 0, 0, 1, 2));
    send_job(job, on_mail, worker->mail_ms);
}

static void on_work(struct timer *timer)
{
    struct job *job = receive_job(timer);
    job->work(job);
    hand_back(job);
}

static void expect(struct offload *offload, struct job *job)
{
    job->submitter = CONTAINER_OF(offload, struct worker, offload);
}

static void submit(struct offload *offload, struct job *job)
{
    sights.chores++;
    expect(offload, job);
    send_job(job, on_work, now_ms() + between(0, CHORE_MS - 2));
}

/* Bodies that are really large would take most of the run's time, so small ones pass for them. */
static size_t seeming_size(size_t size)
{
    return size > 0 && has(CHORES) && chance(50) ? SCAN_INLINE_MAX + size : size;
}

__typeof__(chore_run) __real_chore_run, __wrap_chore_run, __real_chore_scan, __wrap_chore_scan;
__typeof__(random_from_system) __wrap_random_from_system;

void __wrap_chore_run(struct chore *chore, size_t size)
{
    __real_chore_run(chore, seeming_size(size));
}

void __wrap_chore_scan(struct chore *chore, size_t size)
{
    __real_chore_scan(chore, seeming_size(size));
}

struct random __wrap_random_from_system(void)
{
    return (struct random){random_next(&world.random)};
}

/* SQLite finds these before the C library's. No power fails here, and a disk is slow. */
int fsync(int fd)
{
    (void)fd;
    return 0;
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

static int64_t read_monotonic_ms(struct clock *clock)
{
    (void)clock;
    return now_ms();
}

static int64_t read_wall_ms(struct clock *clock)
{
    (void)clock;
    return clock_wall_ms(&world.time.clock);
}

static void *do_nothing(void *context)
{
    return context;
}

__typeof__(clock_system) __wrap_clock_system;
__typeof__(process_start_thread) __real_process_start_thread, __wrap_process_start_thread;

struct clock __wrap_clock_system(void)
{
    return (struct clock){.read_monotonic_ms = read_monotonic_ms, .read_wall_ms = read_wall_ms};
}

pthread_t __wrap_process_start_thread(const char *name, void *(*run)(void *), void *context)
{
    if (strcmp(name, "store") != 0)
        return __real_process_start_thread(name, run, context);
    run_store = run;
    return __real_process_start_thread(name, do_nothing, NULL);
}

/* A side effect that came during the stall, or has its answer, has only the store to wait for. Its
 * tenant's limits may have held it for a while before. */
static void note_stall(const struct caller *caller)
{
    struct task *task = caller->task;
    int64_t stalled_ms = now_ms() - later(world.disk_hangs_since_ms, caller->stirred_ms);
    bool waits_for_store =
        task->keyed && !is_repeatable(task) && caller->open_requests == 0 &&
        (caller->began_ms > world.disk_hangs_since_ms || caller->first_answer.len > 0);
    task->met_stall = true;
    REQUIRE(!waits_for_store || stalled_ms < 2 * STORE_STALL_MS + 2000, "deadline", caller,
            "has waited %d ms for a store that hangs", (int)stalled_ms);
}

/* A store that is stopping works off its queue, and returns where it would have waited. */
static void on_store_round(struct timer *timer)
{
    (void)timer;
    struct store *store = world.commons->store;
    for (int i = 0; store_stall(store) && i < world.calls; i++)
        if (world.callers[i].setup && !world.callers[i].ended)
            note_stall(&world.callers[i]);
    world.disk_hangs_since_ms = 0;
    store->stalls_at_ms = 0;
    store->stopping = true;
    run_store(store);
    store->stopping = false;
}

void threads_start(void)
{
    for (size_t i = 0; i < WORKERS; i++)
        world.workers[i].offload = (struct offload){submit, expect, hand_back};
    struct buffer warnings = {0};
    store_round = (struct timer){.fire = on_store_round};
    world.commons->store = store_new(world.commons->config, &world.commons->budget, &warnings);
    REQUIRE(warnings.len == 0, "store", NULL, "%s", buffer_text(&warnings));
    buffer_free(&warnings);
}

void threads_look_for_work(void)
{
    struct store *store = world.commons->store;
    if ((store->queued == 0 && !store->withdrawals) || timer_is_set(&store_round))
        return;
    bool hangs = has(STALLING_DISK) && chance(4);
    int64_t takes_ms = hangs ? ONE_OF(600, 3000, 15000, 40000) : between(0, STORE_MS - 2);
    after(takes_ms, &store_round);
    if (!hangs)
        return;
    TRACE(NULL, "the disk hangs for %d ms", (int)takes_ms);
    world.disk_hangs_since_ms = now_ms();
    store->stalls_at_ms = now_ms() + STORE_STALL_MS;
}

void threads_stop(void)
{
    store_free(world.commons->store);
    unlink(world.commons->config->store.path);
}
