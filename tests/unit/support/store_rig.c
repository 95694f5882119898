#include "store_rig.h"

#include "config_text.h"
#include "unit.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct store_rig rig;
char rig_escalation[ESCALATION_ID_SIZE];

static bool something_came;
static struct ledger ledger = {.request_id = "req_1", .route = "main", .session = "task"};

static pid_t redis_pid;
static struct sockaddr_in redis_address;

int rig_start_redis(void **state)
{
    (void)state;
    struct sockaddr *address = (struct sockaddr *)&redis_address;
    socklen_t size = sizeof redis_address;
    redis_address =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    /* Bound, but not listening: Redis may share the port, and nobody is given it meanwhile. */
    int keeper = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(keeper, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(keeper, address, size) != 0 || getsockname(keeper, address, &size) != 0)
        return -1;
    char port[8];
    snprintf(port, sizeof port, "%d", ntohs(redis_address.sin_port));
    const char *folder = config_text_folder();
    redis_pid = fork();
    if (redis_pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp("redis-server", "redis-server", "--bind", "127.0.0.1", "--port", port, "--dir",
               folder, "--save", "", "--logfile", "/dev/null", NULL);
        perror("redis-server");
        _exit(1);
    }
    bool is_up = false;
    while (!is_up && redis_pid > 0 && waitpid(redis_pid, NULL, WNOHANG) == 0) {
        int probe = socket(AF_INET, SOCK_STREAM, 0);
        is_up = connect(probe, address, size) == 0;
        close(probe);
        usleep(2000);
    }
    close(keeper);
    redis_pid = is_up ? redis_pid : 0;
    return is_up ? 0 : -1;
}

int rig_stop_redis(void **state)
{
    (void)state;
    if (redis_pid > 0) {
        kill(redis_pid, SIGKILL);
        waitpid(redis_pid, NULL, 0);
    }
    redis_pid = 0;
    return 0;
}

static bool is_linked(const struct store_report *report)
{
    return !report->problem;
}

void rig_start(int64_t max_size)
{
    static int count;
    rig = (struct store_rig){.budget.limit = (size_t)256 * 1024 * 1024};
    buffer_printf(&rig.path, "%s/store-%d.db", config_text_folder(), ++count);
    rig.config.store.path = buffer_text(&rig.path);
    rig.config.store.max_size = max_size;
    if (redis_pid) {
        snprintf(rig.prefix, sizeof rig.prefix, "test%d", count);
        rig.config.redis.host = "127.0.0.1";
        rig.config.redis.port = ntohs(redis_address.sin_port);
        rig.config.redis.prefix = rig.prefix;
        rig.config.redis.lease_ms = HOUR_MS;
    }
    rig.lone = lone_runtime_new(NULL, &rig.warnings);
    rig_reopen();
}

void rig_close(void)
{
    store_free(rig.store);
    rig.store = NULL;
    assert_int_equal(rig.budget.used, 0);
}

void rig_reopen(void)
{
    rig_close();
    rig.warnings.len = 0;
    rig.store = store_new(&rig.config, &rig.budget, &rig.warnings);
    if (redis_pid)
        rig_await_report(is_linked);
}

void rig_stop(void)
{
    rig_close();
    lone_runtime_free(rig.lone);
    unlink(rig.config.store.path);
    buffer_free(&rig.path);
    buffer_free(&rig.warnings);
}

static void on_done(struct store_task *task)
{
    task->done = NULL;
    something_came = true;
}

struct store_task rig_task(void)
{
    return (struct store_task){.home = lone_runtime_get(rig.lone)->offload, .done = on_done};
}

void rig_await_any(void)
{
    something_came = false;
    lone_runtime_run_until(rig.lone, &something_came);
}

void rig_await(const struct store_task *task)
{
    while (task->done)
        rig_await_any();
}

void rig_await_report(bool (*holds)(const struct store_report *report))
{
    for (int waited_ms = 0; waited_ms < 30000; waited_ms++) {
        struct store_report report = store_report(rig.store);
        if (holds(&report))
            return;
        usleep(1000);
    }
    fail_msg("%s", "The store never came to the state awaited.");
}

struct digest digest_of(const char *text)
{
    struct digester *digester = digester_new();
    digester_add(digester, bytes_of(text));
    return digester_finish(digester);
}

struct claim keyed(const char *key, const char *request)
{
    struct claim claim = {
        .task = rig_task(),
        .fingerprint = digest_of(request),
        .side_effect = true,
        .keep_ms = HOUR_MS,
        .ledger = &ledger,
        .session = bytes_of(ledger.session),
        .intent = {"bank", "sent"},
    };
    return with_name(claim, RECORD_KEY, key);
}

struct claim with_name(struct claim claim, enum record_kind kind, const char *name)
{
    claim.names[claim.name_count++] = (struct record_name){kind, digest_of(name)};
    return claim;
}

struct claim only(struct claim claim, enum record_kind kind)
{
    claim.names[0].kind = kind;
    return claim;
}

enum claim_result rig_claim(struct claim *claim)
{
    store_claim(rig.store, claim);
    rig_await(&claim->task);
    return claim->result;
}

enum claim_result rig_try(struct claim claim, const char *body)
{
    enum claim_result result = rig_claim(&claim);
    if (body)
        assert_bytes(held_bytes(&claim.answer.body), body);
    stored_answer_free(&claim.answer);
    return result;
}

struct stored_answer rig_answer(int status, struct bytes body)
{
    struct header fields[] = {{BYTES("Vary"), BYTES("Accept")}, {BYTES("Link"), BYTES("a:b")}};
    struct stored_answer answer = {
        .status = status,
        .upstream = "bank",
        .headers = headers_copy(&(struct headers){fields, COUNT_OF(fields), COUNT_OF(fields)}),
        .body.budget = &rig.budget,
    };
    assert_true(held_append(&answer.body, body));
    return answer;
}

const char *rig_settle(struct claim *claim, enum settled_as as, int status, struct bytes body)
{
    struct stored_answer answer = rig_answer(status, body);
    struct escalation escalation = {.code = ERROR_OUTCOME_UNKNOWN, .ledger = &ledger};
    struct settlement settlement = {
        .task = rig_task(),
        .claim = claim,
        .as = as,
        .answer = body.data ? &answer : NULL,
        .escalation = as == SETTLED_UNKNOWN ? &escalation : NULL,
    };
    store_settle(rig.store, &settlement);
    rig_await(&settlement.task);
    stored_answer_free(&answer);
    buffer_free(&escalation.summary);
    if (as == SETTLED_UNKNOWN)
        bytes_store(rig_escalation, sizeof rig_escalation,
                    bytes_of(escalation.dropped ? "" : escalation.id));
    return settlement.task.problem;
}

void rig_run(struct claim claim, enum settled_as as, const char *body)
{
    assert_int_equal(rig_claim(&claim), CLAIM_GRANTED);
    assert_null(rig_settle(&claim, as, 200, bytes_of(body)));
}

enum resolution_result rig_resolve(const char *id, enum escalation_state state)
{
    struct resolution resolution = {.task = rig_task(), .state = state};
    bytes_store(resolution.id, sizeof resolution.id, bytes_of(id));
    store_resolve_escalation(rig.store, &resolution);
    rig_await(&resolution.task);
    assert_null(resolution.task.problem);
    escalation_list_free(&resolution.found);
    return resolution.result;
}
