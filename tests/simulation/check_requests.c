/* Holds each request against what its upstream has said and seen: breakers, holds, bulkheads,
 * throttles, and the limits of tenants and sessions. */
#include "../unit/support/model_streams.h"
#include "world.h"

#include <inttypes.h>

enum { MINUTE = 60000, BREAKER_RUN_MS = 1000 };

/* How long ago a request that leaves now may have been decided on. */
static int64_t lead_ms(const struct encounter *encounter)
{
    const struct task *task = encounter->caller ? encounter->caller->task : NULL;
    int64_t write_ms = has(STALLING_DISK) ? 500 : 2 * STORE_MS;
    return (has(CHORES) ? 2 * CHORE_MS : 0) +
           (task && task->keyed && !is_repeatable(task) ? write_ms : 0) +
           (now_ms() - encounter->server->probed_ms <= CHORE_MS ? PROBE_MS : 0);
}

/* The loosest concurrency in force since then; of the tenants for upstream -1. */
static int64_t slots_since(int64_t since_ms, int upstream, const struct server *server)
{
    int64_t most = 0;
    for (int i = world.setup_count; i-- > 0;) {
        const struct setup *setup = &world.setups[i];
        if (server && server != &world.servers[upstream][setup->upstreams[upstream].edition])
            continue;
        int64_t limit = server ? setup->upstreams[upstream].concurrency : setup->tenant_concurrency;
        most = later(most, limit ? limit : INT64_MAX);
        if (setup->from_ms < since_ms)
            break;
    }
    return most;
}

static bool needs_seat(const struct encounter *encounter)
{
    return encounter->caller &&
           encounter->caller->setup->upstreams[encounter->server->upstream].concurrency;
}

static bool is_plainly_dead(const struct encounter *encounter)
{
    return encounter->conduct == REFUSE || encounter->conduct == RESET;
}

static void check_breaker(const struct encounter *encounter)
{
    const struct server *server = encounter->server;
    int64_t open_ms = now_ms() - server->opened_ms;
    bool last_resort = server->by_rate && now_ms() - server->answered_ms <=
                                              world.constants.window_ms + PROBE_MS + 2 * CHORE_MS;
    bool just_reloaded =
        now_ms() - world.setups[world.setup_count - 1].from_ms <= lead_ms(encounter);
    REQUIRE(server->breaker != BREAKER_OPEN || open_ms < lead_ms(encounter) || last_resort ||
                just_reloaded || open_ms >= server->cooldown_ms,
            "breaker", encounter->caller, "goes to u%d, whose breaker opened %" PRId64 " ms ago",
            server->upstream, open_ms);
}

static void check_trial(const struct encounter *encounter)
{
    struct server *server = encounter->server;
    const struct encounter *trial = server->trial;
    /* A last resort or a chore makes it unclear which request is the trial. */
    if (server->breaker != BREAKER_HALF_OPEN || server->by_rate || has(CHORES) || has(RELOADS) ||
        has(PROBES))
        return;
    REQUIRE(!trial || trial->heard || now_ms() - trial->began_ms >= server->cooldown_ms, "breaker",
            encounter->caller, "is a second trial at u%d", server->upstream);
    server->trial = encounter;
}

void check_breaker_opened(const struct server *server)
{
    /* An attempt that is under way, or in a chore, may yet come between two of the failures. */
    if (server->open > 0 || has(CHORES))
        return;
    REQUIRE(server->breaker != BREAKER_CLOSED || server->run < server->failures ||
                server->run_last_ms - server->run_first_ms < BREAKER_RUN_MS,
            "breaker", NULL, "u%d has failed %" PRId64 " times in a row, and its breaker is closed",
            server->upstream, server->run);
}

/* A route's deadline that leaves even a sound upstream too little time. */
static bool had_hopeless_deadline(void)
{
    for (int i = 0; i < world.setup_count; i++)
        if (world.setups[i].deadline_ms < 1000)
            return true;
    return false;
}

void note_breaker(const struct caller *caller, const struct breaker_change *change)
{
    int upstream = change->upstream[1] - '0';
    if (!caller || upstream == SUMMARIZER)
        return;
    struct server *server = &world.servers[upstream][caller->setup->upstreams[upstream].edition];
    REQUIRE(change->from == server->breaker, "breaker", caller, "the log missed a change of u%d",
            upstream);
    server->breaker = change->to;
    server->trial = NULL;
    if (change->to != BREAKER_OPEN)
        return;
    if (change->from == BREAKER_CLOSED)
        server->by_rate = contains(bytes_of(change->why), "share");
    REQUIRE(upstream != world.constants.sound || had_hopeless_deadline(), "breaker", caller,
            "opens the breaker of u%d, which has never failed", upstream);
    server->opened_ms = now_ms();
    server->ever_opened = true;
    sights.breaker_opened++;
}

static void check_hold(const struct encounter *encounter)
{
    __typeof__(encounter->server->keys[0]) *key = &encounter->server->keys[encounter->key];
    if (now_ms() >= key->held_until_ms || now_ms() < key->doubted_until_ms)
        return;
    REQUIRE(now_ms() - key->held_since_ms < lead_ms(encounter), "hold", encounter->caller,
            "goes to u%d, which asked for %" PRId64 " ms more", encounter->server->upstream,
            key->held_until_ms - now_ms());
    /* If this one succeeds, that lifts the hold. */
    key->doubted_until_ms = key->held_until_ms;
}

static void note_hint(const struct encounter *encounter)
{
    __typeof__(encounter->server->keys[0]) *key = &encounter->server->keys[encounter->key];
    int64_t until_ms = now_ms() + encounter->hint_ms;
    /* A long hold is put to the test now and then. An error that is read on another thread, or
     * with no memory, may never be understood. */
    if (encounter->hint_ms > world.constants.max_retry_after_ms)
        key->doubted_until_ms = until_ms + 2 * CHORE_MS;
    if (has(CHORES) || has(LITTLE_MEMORY) || now_ms() < key->doubted_until_ms)
        return;
    if (now_ms() >= key->held_until_ms)
        key->held_since_ms = now_ms();
    key->held_until_ms = later(key->held_until_ms, until_ms);
    sights.held++;
}

static void check_bulkhead(const struct encounter *encounter)
{
    struct server *server = encounter->server;
    int64_t slots = slots_since(now_ms() - lead_ms(encounter) - 5, server->upstream, server);
    REQUIRE(++server->seated <= slots, "bulkhead", encounter->caller,
            "is request %d under way at u%d, which has %" PRId64 " slots", server->seated,
            server->upstream, slots);
    sights.bulkhead_full += server->seated == slots;
}

void check_arrival(const struct encounter *encounter)
{
    int64_t rpm = world.constants.rpm[encounter->server->upstream];
    if (!rpm || !encounter->caller)
        return;
    __typeof__(encounter->server->keys[0]) *key = &encounter->server->keys[encounter->key];
    int64_t *oldest_ms = &key->arrivals_ms[key->arrivals++ % rpm];
    REQUIRE(now_ms() - *oldest_ms > MINUTE - 1000, "throttle", encounter->caller,
            "is request %" PRId64 " at u%d in %" PRId64 " ms", rpm + 1, encounter->server->upstream,
            now_ms() - *oldest_ms);
    sights.throttle_full += now_ms() - *oldest_ms < MINUTE + 2000;
    *oldest_ms = now_ms();
}

static struct spending *session_of(const struct task *task)
{
    return task->session >= 0 ? &world.sessions[task->tenant][task->session] : NULL;
}

/* A minute's worth at once, and then evenly. */
static bool is_within_rate(int64_t count, int64_t per_minute)
{
    return count * MINUTE <= per_minute * (MINUTE + now_ms() - world.began_ms + 1);
}

static void check_retry(const struct encounter *encounter)
{
    const struct constants *fixed = &world.constants;
    const struct caller *caller = encounter->caller;
    struct spending *tenant = &world.tenants[caller->task->tenant];
    struct spending *session = session_of(caller->task);
    int64_t attempts = caller->setup->attempts + (caller->setup->hedge_ms != 0);
    REQUIRE(caller->failures_at[encounter->server->upstream] < attempts, "attempts", caller,
            "has had its attempts at u%d", encounter->server->upstream);
    REQUIRE(fixed->tenant_retries < 0 || is_within_rate(++tenant->retries, fixed->tenant_retries),
            "budget", caller, "is retry %" PRId64 " of its tenant", tenant->retries);
    REQUIRE(!session || fixed->session_retries < 0 || ++session->retries <= fixed->session_retries,
            "budget", caller, "is retry %" PRId64 " of its session", session->retries);
}

static void check_spending(const struct encounter *encounter)
{
    const struct constants *fixed = &world.constants;
    struct caller *caller = encounter->caller;
    struct spending *tenant = &world.tenants[caller->task->tenant];
    struct spending *session = session_of(caller->task);
    int64_t decided_ms = now_ms() - lead_ms(encounter);
    if (caller->requests == 0)
        REQUIRE(!fixed->tenant_rpm || is_within_rate(++tenant->calls, fixed->tenant_rpm), "budget",
                caller, "is call %" PRId64 " of its tenant", tenant->calls);
    if (caller->open_requests == 0)
        REQUIRE(++tenant->active <= slots_since(caller->began_ms, -1, NULL), "budget", caller,
                "is call %d under way of its tenant", tenant->active);
    if (session && !session->first_ms)
        session->first_ms = now_ms();
    REQUIRE(!session || !fixed->session_time_ms ||
                decided_ms - session->first_ms < fixed->session_time_ms,
            "budget", caller, "goes out after its session's time");
    if (!asks_model(caller->task))
        return;
    REQUIRE(!tenant->spent_ms || tenant->spent_ms >= decided_ms, "budget", caller,
            "goes out after its tenant's tokens were spent");
    REQUIRE(!session || !session->spent_ms || session->spent_ms >= decided_ms, "budget", caller,
            "goes out after its session's tokens were spent");
    REQUIRE(!fixed->request_tokens || caller->tokens < fixed->request_tokens, "budget", caller,
            "goes out after %" PRId64 " tokens", caller->tokens);
}

void check_request(struct encounter *encounter)
{
    struct caller *caller = encounter->caller;
    struct server *server = encounter->server;
    world.digest = world.digest * 31 + (uint64_t)(now_ms() + server->upstream);
    struct caller *cause = encounter->cause;
    REQUIRE(!cause->ended, "one end", cause, "sends a request after its end");
    REQUIRE(now_ms() <= cause->deadline_ms, "deadline", cause, "sends a request too late");
    cause->open_errands += !caller;
    if (encounter->purpose == FOR_VERIFICATION || encounter->purpose == FOR_SUMMARY)
        return;
    server->open++;
    server->lively += !is_plainly_dead(encounter);
    check_breaker(encounter);
    check_trial(encounter);
    if (!caller)
        return;
    REQUIRE(caller->open_requests <= (caller->setup->hedge_ms && is_repeatable(caller->task)),
            "one effect", caller, "has %d requests under way already", caller->open_requests);
    /* Only what is repeatable may run without its record. */
    bool lacks_record =
        has(LITTLE_MEMORY) || caller->task->met_stall || store_stall(world.commons->store);
    REQUIRE(!caller->task->answered || (is_repeatable(caller->task) && lacks_record), "one effect",
            caller, "runs again, though its key has an answer");
    check_hold(encounter);
    if (needs_seat(encounter))
        check_bulkhead(encounter);
    check_spending(encounter);
    if (caller->failed_last_at[server->upstream] && !caller->may_have_new_round)
        check_retry(encounter);
    caller->failed_last_at[server->upstream] = false;
    caller->hedged |= caller->open_requests > 0;
    caller->translated |= asks_model(caller->task) && encounter->dialect != caller->task->dialect;
    caller->requests++;
    caller->open_requests++;
    encounter->origin = is_fallback(caller->setup, server->upstream) ? FROM_FALLBACK : 0;
}

void note_whole_answer(const struct encounter *encounter)
{
    struct caller *caller = encounter->caller;
    if (!caller)
        return;
    caller->task->whole_answers++;
    caller->task->every_origin &= encounter->origin;
    if (caller->requests == 1 && encounter->conduct == ANSWER &&
        (!asks_model(caller->task) || encounter->dialect == caller->task->dialect))
        buffer_append(&caller->first_answer, buffer_bytes(&encounter->answer));
}

static void note_liveliness(const struct encounter *encounter, bool ran_its_course)
{
    struct server *server = encounter->server;
    server->open--;
    server->trial = server->trial == encounter ? NULL : server->trial;
    if (!is_plainly_dead(encounter)) {
        server->lively--;
        server->lively_ms = now_ms();
        server->run = 0;
    } else if (ran_its_course && encounter->caller && server->lively == 0 &&
               encounter->began_ms > server->lively_ms) {
        server->run_first_ms =
            server->run ? earlier(server->run_first_ms, encounter->began_ms) : encounter->began_ms;
        server->run_last_ms = later(server->run_last_ms, encounter->began_ms);
        server->run++;
    }
    if (encounter->whole_at > 0 && !is_plainly_dead(encounter))
        server->answered_ms = later(server->answered_ms, encounter->began_ms);
    if (encounter->purpose == FOR_PROBE)
        server->probed_ms = now_ms();
}

void note_encounter_over(const struct encounter *encounter, bool ran_its_course)
{
    struct caller *caller = encounter->caller;
    int upstream = encounter->server->upstream;
    encounter->cause->open_errands -= !caller;
    encounter->cause->stirred_ms = now_ms();
    if (caller || encounter->purpose == FOR_PROBE)
        note_liveliness(encounter, ran_its_course);
    if (!caller)
        return;
    encounter->server->seated -= needs_seat(encounter);
    world.tenants[caller->task->tenant].active -= --caller->open_requests == 0;
    caller->task->any_origin |= encounter->origin;
    if (!ran_its_course && encounter->status == 200)
        caller->may_have_new_round = true;
    if (!ran_its_course)
        return;
    caller->was_rejected |= encounter->conduct == REJECT_400;
    if (encounter->hint_ms)
        note_hint(encounter);
    if (is_plainly_dead(encounter) || encounter->conduct == FAIL_503) {
        caller->failed_last_at[upstream] = true;
        caller->failures_at[upstream]++;
    } else if (encounter->status == 200) {
        caller->may_have_new_round = true;
    }
    if (encounter->conduct == ANSWER && encounter->status == 200 && asks_model(caller->task) &&
        !has(CHORES) && !has(LITTLE_MEMORY))
        caller->tokens += UTTERANCE_INPUT + UTTERANCE_OUTPUT;
}

static void spend(struct spending *spending, int64_t tokens, int64_t limit)
{
    spending->tokens += tokens;
    if (limit && spending->tokens >= limit && !spending->spent_ms)
        spending->spent_ms = now_ms();
}

void note_call_over(const struct caller *caller)
{
    spend(&world.tenants[caller->task->tenant], caller->tokens,
          world.constants.tenant_daily_tokens);
    if (session_of(caller->task))
        spend(session_of(caller->task), caller->tokens, world.constants.session_tokens);
}
