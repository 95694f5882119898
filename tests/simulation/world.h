/* world.h: one seed's world. The real stages run in it, on a virtual clock, between made-up clients
 * and upstreams. The checks go by what those saw, and never by what a call's ledger says. */
#pragma once
#include "../unit/support/virtual_clock.h"
#include "base/alloc.h"
#include "call/call.h"

/* Each seed turns on its own share of these, so that no feature always hides another's faults. */
// clang-format off
#define FEATURES(X)                                                                              \
    X(HEDGING) X(TRANSLATION) X(BUFFERING) X(RESUMING) X(REFLECTION) X(COMPRESSION) X(SUMMARIES) \
    X(POOLS) X(WEIGHTS) X(LAST_RESORT) X(BULKHEADS) X(THROTTLES) X(TENANTS) X(BUDGETS) X(TOOLS)  \
    X(MCP) X(RECORDS) X(PROBES) X(OUTAGES) X(SOUND_UPSTREAM) X(SLOW_READERS) X(LEAVING)          \
    X(DEADLINES) X(RELOADS) X(SHUTDOWN) X(CHORES) X(LITTLE_MEMORY) X(STALLING_DISK)

/* What an upstream does with one request. Those of one kind stand together. */
#define CONDUCTS(X)                                                                     \
    X(ANSWER) X(DAWDLE)                                                                 \
    X(REFUSE) X(NO_NAME) X(NO_CONNECTION)                                               \
    X(STALE) X(RESET) X(HANG)                                                           \
    X(FAIL_500) X(FAIL_503) X(BUSY_503) X(LIMIT_429) X(NO_QUOTA) X(BAD_KEY) X(REJECT_400) \
    X(END_EARLY) X(BREAK_OFF) X(STALL) X(ERROR_EVENT) X(GARBLE)                         \
    X(LINGER)

/* What came up, over all seeds. A run in which one of them never did has proved too little. */
#define SIGHTS(X)                                                                              \
    X(whole) X(unchanged) X(failed) X(interrupted) X(left) X(hedged) X(translated) X(fallback) \
    X(resumed) X(repaired) X(compressed) X(stale) X(verified) X(replayed) X(outcome_unknown)   \
    X(over_budget) X(overloaded) X(timed_out) X(held) X(breaker_opened) X(bulkhead_full)       \
    X(throttle_full) X(reloaded_under) X(shut_down_under) X(chores) X(mcp) X(all_at_once) \
    X(ahead_of_store) X(store_unavailable)
// clang-format on

#define AS_ENUM(name) name,
#define AS_TEXT(name) #name,
enum feature { FEATURES(AS_ENUM) FEATURE_COUNT };
enum conduct { CONDUCTS(AS_ENUM) CONDUCT_COUNT };

enum {
    MODELS = 3, /* the upstreams are the models, the tools, and one that writes summaries */
    FIRST_TOOL = MODELS,
    SUMMARIZER = FIRST_TOOL + 2,
    UPSTREAMS,
    MOST_SETUPS = 10,
    MOST_KEYS = 3,
    MOST_RPM = 64,
    WORKERS = 2,
    TENANT_COUNT = 2,
    SESSIONS = 4,
    CHORE_MS = 40,  /* the longest that another thread takes over a job */
    STORE_MS = 20,  /* and the store over a round, unless its disk stalls */
    PROBE_MS = 300, /* and a probe that passes */
    CONTEXT_BYTES = 6000,
};

/* One config, as the checks need to know it. A reload draws another. */
struct setup {
    const struct config *config;
    int64_t from_ms;
    struct {
        int edition; /* of its URL: a new one is another server */
        int64_t failures, cooldown_ms, concurrency;
    } upstreams[UPSTREAMS];
    int order[SUMMARIZER]; /* of the models in their route, then of the tools in theirs */
    bool weighted, last_resort, buffer, resume, compress, escalate;
    int64_t hedge_ms, reflections, attempts, deadline_ms, head_wait_ms, tenant_concurrency;
};

/* What no reload changes. A limit of 0 is none, and so is -1 for retries. */
struct constants {
    bool all_at_once; /* it seeks hedged, translated, resumed streams, on a budget, over a reload */
    int models;
    int sound; /* the model that never fails, or -1 */
    enum upstream_api apis[UPSTREAMS];
    int keys[UPSTREAMS];
    int64_t rpm[UPSTREAMS];
    int64_t window_ms, max_retry_after_ms, memory;
    int64_t tenant_rpm, tenant_daily_tokens, tenant_retries;
    int64_t request_tokens, session_tokens, session_retries, session_time_ms;
};

struct server {
    int upstream;
    int64_t failures, cooldown_ms; /* its breaker's latest settings */
    int seated;                    /* requests under way that need a slot */
    struct {
        int64_t held_until_ms, held_since_ms, doubted_until_ms;
        int64_t arrivals_ms[MOST_RPM];
        int64_t arrivals;
    } keys[MOST_KEYS];
    /* Its breaker, as the log tells it. */
    enum breaker_state breaker;
    bool by_rate, ever_opened;
    int64_t opened_ms, answered_ms, probed_ms;
    const struct encounter *trial;
    /* Failures in a row, since the last request that might have been something else. */
    int open, lively;
    int64_t lively_ms, run, run_first_ms, run_last_ms;
};

enum errand { ASK_MODEL, ASK_MODEL_TO_ACT, READ, PUT, POST, POST_KEYED, POST_VERIFIED };

/* How a whole answer came about, as bits. */
enum origin { FROM_FALLBACK = 1, FROM_MIDWAY = 2, FROM_SHORTER_PROMPT = 4, FROM_FEEDBACK = 8 };

/* What a client wants done. It may take several calls. */
struct task {
    int number;
    enum errand errand;
    enum dialect dialect;
    bool stream, has_tools, keyed;
    bool unchecked; /* one of its calls had no reflection */
    bool answered;
    bool met_stall;      /* one of its calls was under way while the store counted as stalled */
    bool was_cut, erred; /* an answer to it was spoilt; a model's arguments were wrong */
    int turns, words, tenant, session; /* the last two are -1 for none */
    size_t padding;
    int calls;

    int effects;
    const struct server *acted_at;
    const struct caller *acted_for;
    int acted_for_key;
    int64_t acted_ms;     /* when that request began */
    char acted_under[80]; /* the idempotency key */
    int whole_answers;
    unsigned every_origin, any_origin; /* of those; of all that were begun */
};

struct caller {
    struct exchange exchange;
    int number;
    struct task *task;
    const struct setup *setup;
    struct timer arrival, departure, drain, overdue;
    int64_t began_ms, deadline_ms;
    int64_t stirred_ms; /* when it began, or its latest request ended */
    bool slow, congested, gone, ended, broken;
    int reports;

    int status;
    int64_t length;
    struct headers headers;
    struct buffer body;

    /* As the upstreams saw it. */
    int requests, open_requests;
    int open_errands;      /* its probes, verifications and summaries */
    unsigned heard_origin; /* of the answers that the client has had words of */
    int failures_at[UPSTREAMS];
    bool failed_last_at[UPSTREAMS];
    bool may_have_new_round, hedged, translated;
    bool was_rejected; /* as a bad request */
    int64_t tokens;
    struct buffer first_answer; /* if that was flawless, and in the client's own API */
};

enum purpose { FOR_CALL, FOR_PROBE, FOR_VERIFICATION, FOR_SUMMARY };

/* One request at an upstream. */
struct encounter {
    struct server *server;
    struct caller *caller; /* with FOR_CALL */
    struct caller *cause;  /* always: the call that it is made for */
    enum purpose purpose;
    enum conduct conduct;
    enum dialect dialect;
    int key;
    char idempotency_key[80];
    int about; /* the task that a verification asks after */
    int64_t began_ms;
    struct bytes request;

    int status;
    int64_t hint_ms;
    bool stream;
    struct buffer answer;
    size_t whole_at; /* the answer is whole once this much has been given; 0 if it never is */
    unsigned origin;
    bool heard; /* some of it has been given */
};

struct spending {
    int64_t tokens, retries, calls, first_ms;
    int64_t spent_ms; /* when its tokens ran out; 0 before */
    int active;
};

extern struct world {
    uint64_t seed;
    struct random random;
    struct virtual_clock time;
    int64_t began_ms;
    bool tracing;
    uint64_t digest; /* of all that happened */

    unsigned features, conducts;
    struct constants constants;
    struct setup setups[MOST_SETUPS];
    int setup_count;
    struct commons *commons;
    struct worker {
        struct desk desk;
        const struct setup *setup;
        struct offload offload;
        int64_t mail_ms;
    } workers[WORKERS];
    int64_t disk_hangs_since_ms; /* 0 unless it does */
    bool stopped;                /* while a shutdown ends the calls under way */

    struct server servers[UPSTREAMS][MOST_SETUPS];
    struct weather {
        struct timer change;
        int trouble_percent;
        enum conduct outage; /* ANSWER for none */
    } weather[UPSTREAMS];
    int open_transfers;

    struct task *tasks;
    int task_count;
    struct caller *callers;
    int calls, unended;
    struct spending tenants[TENANT_COUNT], sessions[TENANT_COUNT][SESSIONS];
} world;

#define AS_COUNTER(name) int64_t name;
extern struct sights {
    SIGHTS(AS_COUNTER)
} sights;

static inline int64_t now_ms(void)
{
    return world.time.now_ms;
}

static inline bool has(enum feature feature)
{
    return world.features >> feature & 1;
}

static inline int64_t between(int64_t low, int64_t high)
{
    return random_between(&world.random, low, high);
}

static inline int below(int count)
{
    return (int)between(0, count - 1);
}

static inline bool chance(int percent)
{
    return below(100) < percent;
}

#define ONE_OF(...) ((int64_t[]){__VA_ARGS__}[below(COUNT_OF(((int64_t[]){__VA_ARGS__})))])

static inline void after(int64_t delay_ms, struct timer *timer)
{
    timer_set(&world.time.clock, timer, now_ms() + delay_ms);
}

static inline bool contains(struct bytes text, const char *words)
{
    return bytes_find(text, bytes_of(words)) != NULL;
}

static inline bool asks_model(const struct task *task)
{
    return task->errand <= ASK_MODEL_TO_ACT;
}

static inline bool speaks_mcp(const struct task *task)
{
    return has(MCP) && !asks_model(task);
}

static inline bool is_repeatable(const struct task *task)
{
    return task->errand == ASK_MODEL || task->errand == READ;
}

/* world.c. Returns the digest, or does not return. */
uint64_t world_run(uint64_t seed, bool tracing, struct observer *observer);

/* trace.c. caller is optional. */
#define TRACE(...) (world.tracing ? trace_line(__VA_ARGS__) : (void)0)
#define REQUIRE(condition, ...) ((condition) ? (void)0 : promise_broken(__VA_ARGS__))
void trace_line(const struct caller *caller, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void trace_bytes(const struct caller *caller, const char *label, struct bytes text);
_Noreturn void promise_broken(const char *promise, const struct caller *caller, const char *format,
                              ...) __attribute__((format(printf, 3, 4)));

/* threads.c: the other threads' work, done at seeded times. */
void threads_start(void);
void threads_look_for_work(void);
void threads_stop(void);

/* setup.c */
void draw_constants(void);
const struct setup *draw_setup(void);
bool is_fallback(const struct setup *setup, int upstream);

/* upstreams.c */
struct transport *upstreams_start(void);

/* models.c and tools.c fill in the answer to a request that has arrived. */
void model_answer(struct encounter *encounter);
void tool_answer(struct encounter *encounter);
void write_text(const struct task *task, struct buffer *out);
void write_arguments(const struct task *task, struct buffer *out);
void write_receipt(const struct task *task, struct buffer *out);
void take_effect(const struct encounter *encounter);
#define OLD_TURN "An early remark."

/* clients.c */
int64_t clients_start(void); /* returns how long they go on arriving */
void clients_free(void);
struct caller *caller_numbered(struct bytes number);
struct caller *caller_behind(const struct call *call);

/* reading.c: an answer as a client takes it. */
struct reading {
    bool failed;
    int openings, endings;
    bool disordered;
    char code[32]; /* of an error of Breakwater's */
    bool retryable;
    struct buffer text, arguments, declared;
    struct bytes result; /* a tool's */
};

struct reading read_answer(const struct caller *caller);
void reading_free(struct reading *reading);

/* check_requests.c: what may reach an upstream, and when. */
void check_request(struct encounter *encounter);
void check_arrival(const struct encounter *encounter);
void note_whole_answer(const struct encounter *encounter);
void note_encounter_over(const struct encounter *encounter, bool ran_its_course);
void note_breaker(const struct caller *caller, const struct breaker_change *change);
void note_call_over(const struct caller *caller);
void check_breaker_opened(const struct server *server);

/* check_answers.c: what a client may be told. */
void check_answer(const struct caller *caller, struct reading *reading);
