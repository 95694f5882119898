/* How many tasks, duplicates and escalations a real SQLite store takes. */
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

static int64_t offer_tasks(const struct limit *limit, int64_t count)
{
    (void)limit;
    rig_start(ROOMY);
    sem_init(&stopped, 0, 0);
    sem_init(&released, 0, 0);
    struct offload slow_home = {.expect = expect, .hand_back = hand_back_late};
    struct escalation_search *searches = alloc_zeroed((size_t)count + 1, sizeof *searches);
    for (int64_t i = 0; i <= count; i++) {
        searches[i] =
            (struct escalation_search){.task = rig_task(), .filter = FIND_OPEN, .limit = 1};
        searches[0].task.home = &slow_home;
        store_find_escalations(rig.store, &searches[i]);
        if (i == 0)
            sem_wait(&stopped);
    }
    sem_post(&released);
    rig_await(&searches[0].task);
    int64_t done = 0;
    for (int64_t i = 1; i <= count; i++) {
        rig_await(&searches[i].task);
        done += !searches[i].task.problem;
    }
    free(searches);
    rig_stop();
    return done;
}

static int64_t offer_escalations(const struct limit *limit, int64_t count)
{
    (void)limit;
    static const struct ledger ledger = {.request_id = "req_1", .route = "main"};
    static struct escalation escalations[AT_ONCE];
    static struct settlement settlements[AT_ONCE];
    rig_start(ROOMY);
    int64_t opened = 0;
    for (int64_t left = count; left > 0; left -= AT_ONCE) {
        for (int64_t i = 0; i < earlier(left, AT_ONCE); i++) {
            escalations[i] = (struct escalation){.code = ERROR_TIMEOUT, .ledger = &ledger};
            settlements[i] = (struct settlement){.task = rig_task(), .escalation = &escalations[i]};
            store_settle(rig.store, &settlements[i]);
        }
        for (int64_t i = 0; i < earlier(left, AT_ONCE); i++) {
            rig_await(&settlements[i].task);
            opened += !escalations[i].dropped;
        }
    }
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

static const struct limit limits[] = {
    {"duplicates that wait, in all", 8192, .offer = offer_duplicates},
    {"queued tasks", 16384, .offer = offer_tasks},
    {"open escalations with no effect in doubt", 10000, .offer = offer_escalations},
    {"checkpoints that a session shows", 1000, .offer = offer_checkpoints},
};

int main(int count, char **arguments)
{
    (void)count;
    return limits_try(limits, COUNT_OF(limits), arguments);
}
