/* How many tasks, duplicates and escalations a real store takes, in SQLite and in Redis. */
#include "../../unit/support/store_rig.h"
#include "limit.h"

#include <semaphore.h>
#include <stdio.h>

enum { ROOMY = 1024 * 1024 * 1024, AT_ONCE = 1000 };

static struct claim numbered(int64_t number)
{
    char key[24];
    snprintf(key, sizeof key, "%lld", (long long)number);
    return keyed(key, "request");
}

/* Tasks are worked in order, so all that came before it have been. */
static void catch_up(void)
{
    struct escalation_search search = {.task = rig_task(), .filter = FIND_OPEN, .limit = 1};
    store_find_escalations(rig.store, &search);
    rig_await(&search.task);
    escalation_list_free(&search.found);
}

struct escalating {
    struct escalation escalation;
    struct settlement settlement;
};

/* Queues that many escalations without a key. count_opened awaits and frees them. */
static struct escalating *escalate(int64_t count, bool in_doubt)
{
    static const struct ledger ledger = {.request_id = "req_1", .route = "main"};
    struct escalating *all = alloc_zeroed((size_t)count, sizeof *all);
    for (struct escalating *each = all; each < all + count; each++) {
        each->escalation = (struct escalation){
            .code = ERROR_TIMEOUT, .effect_unknown = in_doubt, .ledger = &ledger};
        each->settlement = (struct settlement){.task = rig_task(), .escalation = &each->escalation};
        store_settle(rig.store, &each->settlement);
    }
    return all;
}

static int64_t count_opened(struct escalating *all, int64_t count)
{
    int64_t opened = 0;
    for (int64_t i = 0; i < count; i++) {
        rig_await(&all[i].settlement.task);
        opened += !all[i].escalation.dropped;
        buffer_free(&all[i].escalation.summary);
    }
    free(all);
    return opened;
}

/* Never so many at once that the queue is what limits them. */
static int64_t open_escalations(int64_t count)
{
    int64_t opened = 0;
    for (int64_t left = count; left > 0; left -= AT_ONCE)
        opened += count_opened(escalate(earlier(left, AT_ONCE), false), earlier(left, AT_ONCE));
    return opened;
}

static int64_t offer_duplicates(const struct limit *limit, int64_t count)
{
    (void)limit;
    enum { HOLDERS = 100 }; /* so that none has too many by itself */
    rig_start(ROOMY);
    struct claim *claims = alloc_zeroed((size_t)count + HOLDERS, sizeof *claims);
    for (int64_t i = 0; i < count + HOLDERS; i++) {
        claims[i] = numbered(i % HOLDERS);
        store_claim(rig.store, &claims[i]);
        if (i % AT_ONCE == 0)
            catch_up();
    }
    catch_up();
    for (size_t i = 0; i < HOLDERS; i++)
        assert_null(rig_settle(&claims[i], SETTLED_DONE, 200, BYTES("paid")));
    int64_t answered = 0;
    for (int64_t i = HOLDERS; i < count + HOLDERS; i++) {
        rig_await(&claims[i].task);
        if (claims[i].result != CLAIM_ANSWERED)
            assert_string_equal(claims[i].task.problem, "too many duplicates are waiting");
        answered += claims[i].result == CLAIM_ANSWERED;
        stored_answer_free(&claims[i].answer);
    }
    free(claims);
    rig_stop();
    return answered;
}

static sem_t stopped;
static sem_t released;

/* On the store's thread, which does nothing else meanwhile. */
static void hand_back_late(struct job *job)
{
    sem_post(&stopped);
    sem_wait(&released);
    lone_runtime_get(rig.lone)->offload->hand_back(job);
}

static void expect(struct offload *offload, struct job *job)
{
    offload = lone_runtime_get(rig.lone)->offload;
    offload->expect(offload, job);
}

static struct escalation_search blocker;

/* A new store, which works nothing off its queue until release_store. */
static void start_held_store(void)
{
    static struct offload slow_home = {.expect = expect, .hand_back = hand_back_late};
    rig_start(ROOMY);
    sem_init(&stopped, 0, 0);
    sem_init(&released, 0, 0);
    blocker = (struct escalation_search){.task = rig_task(), .filter = FIND_OPEN, .limit = 1};
    blocker.task.home = &slow_home;
    store_find_escalations(rig.store, &blocker);
    sem_wait(&stopped);
}

static void release_store(void)
{
    sem_post(&released);
    rig_await(&blocker.task);
}

static int64_t offer_tasks(const struct limit *limit, int64_t count)
{
    (void)limit;
    start_held_store();
    struct escalation_search *searches = alloc_zeroed((size_t)count, sizeof *searches);
    for (int64_t i = 0; i < count; i++) {
        searches[i] =
            (struct escalation_search){.task = rig_task(), .filter = FIND_OPEN, .limit = 1};
        store_find_escalations(rig.store, &searches[i]);
    }
    release_store();
    int64_t done = 0;
    for (int64_t i = 0; i < count; i++) {
        rig_await(&searches[i].task);
        done += !searches[i].task.problem;
    }
    free(searches);
    rig_stop();
    return done;
}

static int64_t queue_stale_answers(const struct limit *limit, int64_t count)
{
    (void)limit;
    start_held_store();
    for (int64_t i = 0; i < count; i++) {
        struct stored_answer answer = rig_answer(200, BYTES("good"));
        struct digest id = numbered(i).names[0].id;
        store_keep_stale(rig.store, &id, &(struct headers){0}, &answer, HOUR_MS);
    }
    release_store();
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        struct stale_search search = {
            .task = rig_task(), .id = numbered(i).names[0].id, .max_age_ms = HOUR_MS};
        store_find_stale(rig.store, &search);
        rig_await(&search.task);
        kept += search.found;
        stored_answer_free(&search.answer);
    }
    rig_stop();
    return kept;
}

static int64_t queue_escalations(const struct limit *limit, int64_t count)
{
    (void)limit;
    start_held_store();
    struct escalating *all = escalate(count, true);
    release_store();
    int64_t opened = count_opened(all, count);
    rig_stop();
    return opened;
}

static int64_t offer_escalations(const struct limit *limit, int64_t count)
{
    (void)limit;
    rig_start(ROOMY);
    int64_t opened = open_escalations(count);
    rig_run(keyed("in doubt", "request"), SETTLED_UNKNOWN, NULL);
    assert_string_not_equal(rig_escalation, "");
    rig_stop();
    return opened;
}

static int64_t offer_checkpoints(const struct limit *limit, int64_t count)
{
    (void)limit;
    rig_start(ROOMY);
    struct claim *claims = alloc_zeroed((size_t)count, sizeof *claims);
    struct settlement *settlements = alloc_zeroed((size_t)count, sizeof *settlements);
    for (int64_t i = 0; i < count; i++) {
        claims[i] = only(numbered(i), RECORD_CHECKPOINT);
        claims[i].session = BYTES("task");
        store_claim(rig.store, &claims[i]);
    }
    catch_up();
    for (int64_t i = 0; i < count; i++) {
        settlements[i] = (struct settlement){rig_task(), &claims[i], .as = SETTLED_DONE};
        store_settle(rig.store, &settlements[i]);
    }
    catch_up();
    struct session_search search = {.task = rig_task(), .session = "task"};
    store_find_session(rig.store, &search);
    rig_await(&search.task);
    assert_int_equal(search.total, count);
    int64_t shown = (int64_t)search.count;
    session_search_free(&search);
    free(settlements);
    free(claims);
    rig_stop();
    return shown;
}

static void start_on_redis(void)
{
    assert_int_equal(rig_start_redis(NULL), 0);
    rig_start(ROOMY);
}

/* Each new key names the same derived one, whose effect is in doubt. */
static int64_t block_records(const struct limit *limit, int64_t count)
{
    (void)limit;
    start_on_redis();
    rig_run(only(keyed("derived", "request"), RECORD_DERIVED), SETTLED_UNKNOWN, NULL);
    int64_t blocked = 1;
    for (int64_t i = 1; i < count; i++) {
        struct claim claim = with_name(numbered(i), RECORD_DERIVED, "derived");
        if (rig_claim(&claim) == CLAIM_FAILED) {
            assert_string_equal(claim.task.problem, "too many keys wait for one escalation");
            continue;
        }
        assert_int_equal(claim.result, CLAIM_UNSETTLED);
        assert_null(rig_settle(&claim, SETTLED_UNKNOWN, 0, NO_BYTES));
        blocked++;
    }
    assert_int_equal(rig_resolve(rig_escalation, ESCALATION_EXECUTED), RESOLUTION_MADE);
    assert_int_equal(rig_try(numbered(blocked - 1), NULL), CLAIM_EXECUTED);
    rig_stop();
    rig_stop_redis(NULL);
    return blocked;
}

static int64_t offer_results_without_redis(const struct limit *limit, int64_t count)
{
    (void)limit;
    start_on_redis();
    rig_stop_redis(NULL);
    int64_t kept = open_escalations(count);
    catch_up();
    assert_int_equal(store_report(rig.store).unwritten, kept);
    rig_stop();
    return kept;
}

static const struct limit limits[] = {
    {"duplicates that wait, in all", 8192, .offer = offer_duplicates},
    {"queued tasks", 16384, .offer = offer_tasks},
    {"queued stale answers", 256, .offer = queue_stale_answers},
    {"queued escalations without a key", 32768, .offer = queue_escalations},
    {"open escalations with no effect in doubt", 10000, .offer = offer_escalations},
    {"checkpoints that a session shows", 1000, .offer = offer_checkpoints},
    {"records that one escalation blocks in Redis", 1024, .offer = block_records},
    {"results that wait for Redis", 1024, .offer = offer_results_without_redis},
};

int main(int count, char **arguments)
{
    (void)count;
    return limits_try(limits, COUNT_OF(limits), arguments);
}
