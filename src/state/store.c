/* The store's thread: its queue and its rounds. */
#include "base/alloc.h"
#include "base/condition.h"
#include "net/process.h"
#include "state/store_parts.h"

#include <stdlib.h>
#include <time.h>

const char NO_MEMORY_FOR_ANSWER[] = "limits.memory has no room for the stored answer";

void stored_answer_free(struct stored_answer *answer)
{
    headers_free(&answer->headers);
    held_free(&answer->body);
}

bool stored_answer_take_headers(struct stored_answer *answer, const struct headers *headers)
{
    if (answer->status < 200 || answer->status > 999 || (unsigned)answer->form >= STORED_FORMS ||
        (unsigned)answer->framing >= STORED_FRAMINGS || answer->degraded >> STORED_DEGRADATION_BITS)
        return false;
    for (size_t i = 0; i < headers->count; i++)
        if (!header_name_is_valid(headers->items[i].name) ||
            !header_value_is_valid(headers->items[i].value))
            return false;
    answer->headers = headers_copy(headers);
    return true;
}

const struct stored_answer *answer_to_keep(const struct store *store,
                                           const struct stored_answer *answer)
{
    int64_t most = earlier(store->cramped ? SMALL_ANSWER : STORED_ANSWER_MAX, store->max_size / 2);
    return answer && (int64_t)answer->body.len <= most ? answer : NULL;
}

void task_hand_back(struct store_task *task, const char *problem)
{
    task->problem = problem;
    task->home->hand_back(&task->job);
}

static void finish(struct store *store, struct order *order)
{
    if (order->type->finish) {
        order->type->finish(store, order);
        return;
    }
    task_hand_back(order->task, order->problem);
    free(order);
}

static void on_task_back(struct job *job)
{
    struct store_task *task = CONTAINER_OF(job, struct store_task, job);
    task->done(task);
}

void task_expect(struct store_task *task)
{
    task->job = (struct job){.done = on_task_back};
    task->home->expect(task->home, &task->job);
}

const char *store_stall(struct store *store)
{
    int64_t at_ms = store->stalls_at_ms;
    return at_ms != 0 && clock_now_ms(&store->clock) >= at_ms ? "it has stopped responding" : NULL;
}

void store_enqueue(struct store *store, struct order *order, size_t limit)
{
    const char *stall = limit > QUEUE_MAX ? NULL : store_stall(store);
    pthread_mutex_lock(&store->lock);
    bool has_room = !stall && store->queued < limit;
    if (has_room) {
        TAILQ_INSERT_TAIL(&store->queue, order, link);
        store->queued++;
        pthread_cond_signal(&store->wanted);
    }
    pthread_mutex_unlock(&store->lock);
    if (!has_room) {
        order->problem = stall ? stall : "it is too busy";
        order->turned_away = true;
        finish(store, order);
    }
}

void store_ask(struct store *store, const struct order_type *type, struct store_task *task)
{
    struct order *order = alloc_zeroed(1, sizeof *order);
    *order = (struct order){.type = type, .task = task};
    task_expect(task);
    store_enqueue(store, order, QUEUE_MAX);
}

void store_requeue(struct store *store, struct orders *orders)
{
    pthread_mutex_lock(&store->lock);
    for (struct order *order = TAILQ_FIRST(orders); order; order = TAILQ_NEXT(order, link))
        store->queued++;
    TAILQ_CONCAT(orders, &store->queue, link);
    TAILQ_CONCAT(&store->queue, orders, link);
    pthread_mutex_unlock(&store->lock);
}

static void publish(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    store->published = store->report;
    escalations_publish(store);
    pthread_mutex_unlock(&store->lock);
}

static void run_round(struct store *store, struct orders *orders)
{
    store->stalls_at_ms = clock_now_ms(&store->clock) + STORE_STALL_MS;
    const char *problem = store->shared ? shared_round(store, orders) : file_round(store, orders);
    store->stalls_at_ms = 0;
    for (struct order *order = TAILQ_FIRST(orders); order; order = TAILQ_NEXT(order, link)) {
        order->problem = problem ? problem : order->problem;
        store->report.failures += order->problem != NULL;
    }
    /* Before as well as after, so that whoever learns of a result finds it in the report. */
    publish(store);
    for (struct order *order; (order = TAILQ_FIRST(orders));) {
        TAILQ_REMOVE(orders, order, link);
        finish(store, order);
    }
    publish(store);
}

static struct timespec time_at(int64_t ms)
{
    return (struct timespec){ms / 1000, ms % 1000 * 1000000};
}

/* The store is locked for these two. This one sleeps where a new order does not wake it. */
static void gather(struct store *store)
{
    if (store->stopping || store->queued >= ROUND_MAX_ORDERS ||
        clock_now_ms(&store->clock) >= store->gather_until_ms)
        return;
    struct timespec until = time_at(store->gather_until_ms);
    pthread_mutex_unlock(&store->lock);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    pthread_mutex_lock(&store->lock);
}

static void wait_for_work(struct store *store)
{
    struct timespec due = time_at(store->upkeep_due_ms);
    while (store->queued == 0 && !store->withdrawals && !store->stopping)
        if (store->upkeep_due_ms == NEVER_MS)
            pthread_cond_wait(&store->wanted, &store->lock);
        else if (pthread_cond_timedwait(&store->wanted, &store->lock, &due) != 0)
            return;
}

static void *run(void *context)
{
    struct store *store = context;
    for (bool last = false; !last;) {
        struct orders orders = TAILQ_HEAD_INITIALIZER(orders);
        pthread_mutex_lock(&store->lock);
        gather(store);
        wait_for_work(store);
        for (int i = 0; i < ROUND_MAX_ORDERS && store->queued > 0; i++, store->queued--) {
            struct order *order = TAILQ_FIRST(&store->queue);
            TAILQ_REMOVE(&store->queue, order, link);
            TAILQ_INSERT_TAIL(&orders, order, link);
        }
        bool withdrawals = store->withdrawals;
        store->withdrawals = false;
        last = store->stopping && TAILQ_EMPTY(&orders);
        pthread_mutex_unlock(&store->lock);

        if (withdrawals)
            claims_end_withdrawn(store);
        if (store->upkeep_due_ms == NEVER_MS)
            store->upkeep_due_ms = 0;
        if (!last || store->report.unwritten > 0)
            run_round(store, &orders);
    }
    return NULL;
}

struct store *store_new(const struct config *config, struct memory_budget *budget,
                        struct buffer *warnings)
{
    struct store *store = alloc_zeroed(1, sizeof *store);
    store->path = config->store.path ? bytes_copy(bytes_of(config->store.path)) : NULL;
    store->max_size = config->store.max_size;
    store_reconfigure(store, config);
    store->budget = budget;
    store->clock = clock_system();
    TAILQ_INIT(&store->queue);
    TAILQ_INIT(&store->waiting);
    TAILQ_INIT(&store->unwritten);
    pthread_mutex_init(&store->lock, NULL);
    condition_init_monotonic(&store->wanted);

    if (config->redis.host)
        shared_open(store, config, warnings);
    else
        file_open(store, warnings);
    publish(store);
    store->thread = process_start_thread("store", run, store);
    return store;
}

void store_reconfigure(struct store *store, const struct config *config)
{
    store->notifies = config->notify.upstream != NULL;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    daily_save(store);
    pthread_mutex_lock(&store->lock);
    store->stopping = true;
    pthread_cond_signal(&store->wanted);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->thread, NULL);
    unwritten_forget(store);
    daily_forget(store);
    if (store->shared)
        shared_close(store);
    else
        database_free(store->db);
    escalation_list_free(&store->news);
    clock_free(&store->clock);
    pthread_cond_destroy(&store->wanted);
    pthread_mutex_destroy(&store->lock);
    free(store->path);
    free(store);
}

struct store_report store_report(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    struct store_report report = store->published;
    pthread_mutex_unlock(&store->lock);
    const char *stall = store_stall(store);
    report.problem = stall ? stall : report.problem;
    return report;
}
