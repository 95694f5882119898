/* The exchanges with Redis: one at a time, each of which tells a batch and reads the log on. */
#include "base/alloc.h"
#include "state/fleet_script.h"
#include "state/redis.h"
#include "state/sharing.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    GAP_MS = 25,     /* the least between exchanges, unless there is a backlog */
    QUIET_MS = 1000, /* the most */
    LOG_PAGE = 64,
    LINES_OF_EACH = 200, /* in a batch, of health, accounts and sessions: none starves another */
    START_WAIT_MS = 1000,
    STOP_WAIT_MS = REDIS_SILENCE_MS,
    LOOK_AGAIN_MS = 2,
    TOKEN_SIZE = 48,
};

/* What Redis keeps, in the order of learning. Sessions may be many, so nothing waits for them. */
static const char KEPT_KINDS[] = {NEWS_BREAKER, NEWS_HOLD, NEWS_DAY, NEWS_SESSION};
enum { KINDS_NEEDED = 3 };

static const char LOG_START[] = "0-0";
static const char LEARNING[] = "the fleet's state is being read from Redis";

struct fleet {
    struct fleet_setup setup;
    struct redis *redis;
    int64_t replica;
    struct bell bell;
    struct letter ring;
    _Atomic(const char *) problem;
    atomic_llong replicas;
    atomic_bool all_told; /* as of the last exchange */

    /* The rest belongs to the link's thread. */
    const struct config *config;
    struct redis_listener listener;
    struct redis_request request;
    struct timer next;
    bool asking;
    bool wanted;       /* there is cause for another exchange */
    bool ring_came;    /* so the letter is free to be posted again */
    bool said_stopped; /* in the log, since sharing last began */
    bool leaving;
    int64_t asked_ms;
    int64_t offset_ms;
    bool knows_time;

    char epoch[TOKEN_SIZE];
    bool redis_forgot; /* since this replica last retold */
    char last_entry[TOKEN_SIZE];
    bool behind; /* in the log */
    size_t kinds_learned;
    char cursor[TOKEN_SIZE];
    bool relearn; /* from the next exchange on */
    bool informed;
    struct peers peers;

    /* A batch stays until a reply shows that it arrived. Its number keeps it from counting twice.
     */
    struct buffer lines;
    int64_t batch;
    int64_t batch_ms;
    enum { BATCH_NONE, BATCH_NEW, BATCH_IN_DOUBT } batch_state;
    bool batch_sent; /* with the exchange under way */
    bool more_to_tell;
};

static int64_t now_of(struct fleet *fleet)
{
    return clock_now_ms(redis_clock(fleet->redis));
}

static struct hearing hearing_of(struct fleet *fleet)
{
    return (struct hearing){fleet->config, &fleet->setup, fleet->replica, now_of(fleet),
                            clock_wall_ms(redis_clock(fleet->redis))};
}

static void announce(struct fleet *fleet, const char *problem)
{
    fleet->said_stopped = problem != NULL;
    fleet->setup.on_sharing(fleet->setup.context, problem, hearing_of(fleet).wall_ms);
}

static void schedule(struct fleet *fleet, int64_t gap_ms)
{
    int64_t due_ms = fleet->asked_ms + gap_ms;
    if (!fleet->asking && (!timer_is_set(&fleet->next) || due_ms < fleet->next.due_ms))
        timer_set(redis_clock(fleet->redis), &fleet->next, due_ms);
}

static void want_exchange(struct fleet *fleet)
{
    fleet->wanted = true;
    if (fleet->informed)
        schedule(fleet, GAP_MS);
}

static void start_over(struct fleet *fleet)
{
    bytes_store(fleet->last_entry, TOKEN_SIZE, bytes_of(LOG_START));
    fleet->behind = fleet->relearn = true;
    fleet->informed = false;
}

static void stop_sharing(struct fleet *fleet, const char *problem)
{
    start_over(fleet);
    fleet->problem = problem;
    fleet->replicas = 1;
    if (!fleet->said_stopped && problem != REDIS_NOT_YET)
        announce(fleet, problem);
}

static bool has_more_after(struct bulletin *bulletin)
{
    bool full = bulletin->room <= 0;
    bulletin->room = LINES_OF_EACH;
    return full;
}

static void make_batch(struct fleet *fleet)
{
    if (fleet->ring_came)
        fleet->bell.rung = fleet->ring_came = false;
    struct hearing hearing = hearing_of(fleet);
    struct bulletin bulletin = {
        .now_ms = hearing.now_ms, .offset_ms = fleet->offset_ms, .room = LINES_OF_EACH};
    health_tell(&hearing, &bulletin);
    fleet->more_to_tell = has_more_after(&bulletin);
    accounts_tell(fleet->setup.accounts, &bulletin);
    fleet->more_to_tell |= has_more_after(&bulletin);
    sessions_tell(fleet->setup.sessions, &bulletin);
    fleet->more_to_tell |= has_more_after(&bulletin);
    /* An empty one now and then shows that this replica is alive. */
    if (bulletin.text.len == 0 && fleet->batch > 0 && hearing.now_ms - fleet->batch_ms < QUIET_MS)
        return;
    fleet->lines = bulletin.text;
    fleet->batch++;
    fleet->batch_ms = hearing.now_ms;
    fleet->batch_state = BATCH_NEW;
}

static void exchange(struct timer *timer)
{
    struct fleet *fleet = CONTAINER_OF(timer, struct fleet, next);
    if (fleet->leaving || redis_problem(fleet->redis))
        return;
    if (fleet->relearn) {
        fleet->relearn = false;
        fleet->kinds_learned = 0;
        bytes_store(fleet->cursor, TOKEN_SIZE, BYTES("0"));
    }
    /* Nothing is told until the others have been heard, since their word may be the later. */
    bool may_tell = fleet->informed && !fleet->behind;
    fleet->wanted = !may_tell || fleet->batch_state != BATCH_NONE;
    if (may_tell && fleet->batch_state == BATCH_NONE)
        make_batch(fleet);
    fleet->batch_sent = may_tell && fleet->batch_state != BATCH_NONE;

    struct redis_args args = {0};
    redis_add_int(&args, fleet->replica);
    redis_add_int(&args, fleet->batch_sent ? fleet->batch : 0);
    redis_add(&args, fleet->batch_sent ? buffer_bytes(&fleet->lines) : NO_BYTES);
    redis_add_int(&args, fleet->batch_state == BATCH_IN_DOUBT);
    redis_add_text(&args, fleet->last_entry);
    redis_add(&args, (struct bytes){KEPT_KINDS + fleet->kinds_learned,
                                    fleet->kinds_learned < COUNT_OF(KEPT_KINDS)});
    redis_add_text(&args, fleet->cursor);
    redis_add_int(&args, LOG_PAGE);
    fleet->asked_ms = now_of(fleet);
    const char *problem = redis_eval(fleet->redis, &fleet->request, FLEET_SCRIPT, &args);
    fleet->asking = !problem;
    if (problem)
        fleet->request.done(&fleet->request, NULL, problem);
}

static void hear_lines(struct fleet *fleet, struct bytes lines, bool with_events)
{
    struct hearing hearing = hearing_of(fleet);
    while (lines.len > 0) {
        struct news news;
        if (!news_read(bytes_split(&lines, '\n'), fleet->offset_ms, hearing.now_ms, &news) ||
            (news_is_event(&news) && !with_events))
            continue;
        if (news.kind == NEWS_SESSION)
            sessions_hear(fleet->setup.sessions, &news, fleet->replica, hearing.now_ms);
        else if (news.kind == NEWS_DAY || news.kind == NEWS_RATE)
            accounts_hear(fleet->setup.accounts, &news, hearing.now_ms);
        /* Our own facts need no hearing, and may come back a millisecond off. */
        else if (with_events)
            health_hear(&hearing, &news);
    }
}

static void hear_log(struct fleet *fleet, const struct redis_reply *entries)
{
    int64_t now_ms = now_of(fleet);
    for (size_t i = 0; i < redis_count(entries); i++) {
        const struct redis_reply *entry = redis_item(entries, i);
        bytes_store(fleet->last_entry, TOKEN_SIZE, redis_text(redis_item(entry, ENTRY_ID)));
        int64_t replica = redis_int(redis_item(entry, ENTRY_REPLICA), 0);
        int64_t batch = redis_int(redis_item(entry, ENTRY_BATCH), 0);
        int64_t at_ms =
            earlier(redis_int(redis_item(entry, ENTRY_AT), 0), now_ms + fleet->offset_ms) -
            fleet->offset_ms;
        bool is_new = replica != fleet->replica && batch > 0 &&
                      peers_note(&fleet->peers, replica, batch, at_ms);
        hear_lines(fleet, redis_text(redis_item(entry, ENTRY_LINES)), is_new);
    }
    fleet->behind = redis_count(entries) == LOG_PAGE;
    fleet->replicas = 1 + peers_alive(&fleet->peers, now_ms);
}

static void set_time(struct fleet *fleet, int64_t redis_ms)
{
    struct hearing hearing = hearing_of(fleet);
    if (!fleet->knows_time)
        fleet->offset_ms = redis_ms - (fleet->asked_ms + hearing.now_ms) / 2;
    fleet->knows_time = true;
    fleet->offset_ms = offset_after(fleet->offset_ms, fleet->asked_ms, redis_ms, hearing.now_ms);
    accounts_set_time(fleet->setup.accounts, fleet->offset_ms, &hearing);
}

static void begin_sharing(struct fleet *fleet)
{
    struct hearing hearing = hearing_of(fleet);
    health_retell(&hearing);
    accounts_retell(fleet->setup.accounts);
    sessions_retell(fleet->setup.sessions, fleet->redis_forgot);
    fleet->redis_forgot = false;
    fleet->informed = fleet->more_to_tell = true;
    if (fleet->problem)
        announce(fleet, NULL);
    fleet->problem = NULL;
}

static void take_in(struct fleet *fleet, const struct redis_reply *reply)
{
    set_time(fleet, redis_int(redis_item(reply, REPLY_NOW), 0));
    struct bytes epoch = redis_text(redis_item(reply, REPLY_EPOCH));
    bool is_lost = *fleet->epoch && !bytes_is(epoch, fleet->epoch);
    /* As after a long pause. One that is catching up reads where the log is being cut anyway. */
    bool has_missed = !fleet->behind && strcmp(fleet->last_entry, LOG_START) != 0 &&
                      redis_int(redis_item(reply, REPLY_PLACE_KEPT), 0) == 0;
    bytes_store(fleet->epoch, TOKEN_SIZE, epoch);
    fleet->redis_forgot |= is_lost;
    if (is_lost || has_missed) {
        start_over(fleet);
        return;
    }
    hear_lines(fleet, redis_text(redis_item(reply, REPLY_KEPT)), true);
    bytes_store(fleet->cursor, TOKEN_SIZE, redis_text(redis_item(reply, REPLY_CURSOR)));
    if (fleet->kinds_learned < COUNT_OF(KEPT_KINDS) && strcmp(fleet->cursor, "0") == 0)
        fleet->kinds_learned++;
    hear_log(fleet, redis_item(reply, REPLY_ENTRIES));
    if (!fleet->informed && !fleet->behind && fleet->kinds_learned >= KINDS_NEEDED)
        begin_sharing(fleet);
}

static void on_reply(struct redis_request *request, const struct redis_reply *reply,
                     const char *problem)
{
    struct fleet *fleet = CONTAINER_OF(request, struct fleet, request);
    fleet->asking = false;
    if (fleet->batch_sent) {
        fleet->batch_state = problem ? BATCH_IN_DOUBT : BATCH_NONE;
        if (!problem)
            buffer_free(&fleet->lines);
    }
    if (fleet->leaving)
        return;
    if (problem) {
        stop_sharing(fleet, problem);
        schedule(fleet, QUIET_MS);
        return;
    }
    take_in(fleet, reply);
    bool has_backlog = fleet->behind || fleet->more_to_tell || fleet->relearn ||
                       fleet->kinds_learned < COUNT_OF(KEPT_KINDS);
    fleet->all_told = fleet->informed && !fleet->more_to_tell && !fleet->bell.rung &&
                      fleet->batch_state == BATCH_NONE;
    if (has_backlog || fleet->wanted)
        schedule(fleet, has_backlog && !fleet->relearn ? 0 : GAP_MS);
    else
        schedule(fleet, fleet->batch_ms + QUIET_MS - fleet->asked_ms);
}

static void on_link_change(struct redis_listener *listener, const char *problem)
{
    struct fleet *fleet = CONTAINER_OF(listener, struct fleet, listener);
    if (problem) {
        stop_sharing(fleet, problem);
        return;
    }
    fleet->problem = LEARNING;
    start_over(fleet);
    schedule(fleet, 0);
}

static void on_message(struct redis_listener *listener, struct bytes message)
{
    struct fleet *fleet = CONTAINER_OF(listener, struct fleet, listener);
    int64_t replica = 0;
    if (bytes_to_int(message, &replica) && replica != fleet->replica)
        want_exchange(fleet);
}

static void on_ring(struct bell *bell)
{
    struct fleet *fleet = CONTAINER_OF(bell, struct fleet, bell);
    redis_post(fleet->redis, &fleet->ring);
}

static void on_ring_delivered(struct letter *letter)
{
    struct fleet *fleet = CONTAINER_OF(letter, struct fleet, ring);
    fleet->ring_came = true;
    if (!fleet->leaving)
        want_exchange(fleet);
}

static void join(struct fleet *fleet, struct bell *bell)
{
    health_join(fleet->setup.health, bell);
    accounts_join(fleet->setup.accounts, bell);
    sessions_join(fleet->setup.sessions, bell);
}

static void start(void *context)
{
    struct fleet *fleet = context;
    redis_listen(fleet->redis, &fleet->listener);
}

struct fleet *fleet_new(const struct config *config, const struct fleet_setup *setup)
{
    struct redis *redis = config->redis.host ? redis_new(config) : NULL;
    if (!redis)
        return NULL;
    struct fleet *fleet = alloc_zeroed(1, sizeof *fleet);
    fleet->setup = *setup;
    fleet->redis = redis;
    /* 48 bits, which Lua holds exactly. */
    fleet->replica = (int64_t)(strtoull(redis_replica(redis), NULL, 16) >> 16);
    fleet->bell.on_ring = on_ring;
    fleet->ring.deliver = on_ring_delivered;
    fleet->replicas = 1;
    fleet->config = config_retain(config);
    fleet->listener = (struct redis_listener){
        .on_change = on_link_change, .channel = "fleet", .on_message = on_message};
    fleet->request.done = on_reply;
    fleet->next.fire = exchange;
    join(fleet, &fleet->bell);
    redis_run(redis, start, fleet);
    for (int ms = 0; ms < START_WAIT_MS && fleet->problem == LEARNING; ms += LOOK_AGAIN_MS)
        usleep(LOOK_AGAIN_MS * 1000);
    return fleet;
}

static void hurry(void *context)
{
    struct fleet *fleet = context;
    fleet->all_told = false;
    want_exchange(fleet);
}

static void leave(void *context)
{
    struct fleet *fleet = context;
    fleet->leaving = true;
    redis_leave(fleet->redis, &fleet->listener);
    timer_stop(redis_clock(fleet->redis), &fleet->next);
}

static bool can_tell(const struct fleet *fleet)
{
    const char *problem = fleet->problem;
    return !problem || problem == LEARNING;
}

void fleet_free(struct fleet *fleet)
{
    if (!fleet)
        return;
    redis_run(fleet->redis, hurry, fleet);
    for (int ms = 0; ms < STOP_WAIT_MS && !fleet->all_told && can_tell(fleet); ms += LOOK_AGAIN_MS)
        usleep(LOOK_AGAIN_MS * 1000);
    redis_run(fleet->redis, leave, fleet);
    join(fleet, NULL);
    redis_free(fleet->redis);
    config_release(fleet->config);
    buffer_free(&fleet->lines);
    free(fleet);
}

struct new_config {
    struct letter letter;
    struct fleet *fleet;
    const struct config *config;
};

/* Upstreams and tenants that it adds may have a past in the fleet. */
static void on_new_config(struct letter *letter)
{
    struct new_config *change = CONTAINER_OF(letter, struct new_config, letter);
    struct fleet *fleet = change->fleet;
    config_release(fleet->config);
    fleet->config = change->config;
    fleet->relearn = true;
    want_exchange(fleet);
    free(change);
}

void fleet_reconfigure(struct fleet *fleet, const struct config *config)
{
    if (!fleet)
        return;
    struct new_config *change = alloc_zeroed(1, sizeof *change);
    *change = (struct new_config){
        .letter.deliver = on_new_config, .fleet = fleet, .config = config_retain(config)};
    redis_post(fleet->redis, &change->letter);
}

struct redis *fleet_link(const struct fleet *fleet)
{
    return fleet->redis;
}

struct fleet_report fleet_report(const struct fleet *fleet)
{
    if (!fleet)
        return (struct fleet_report){0};
    return (struct fleet_report){true, fleet->problem, fleet->replicas};
}
