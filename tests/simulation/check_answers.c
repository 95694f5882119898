/* Holds what a client was told against what the upstreams did. */
#include "world.h"

static bool declares(const struct reading *reading, const char *word)
{
    return contains(buffer_bytes(&reading->declared), word);
}

static bool is_code(const struct reading *reading, const char *code)
{
    return strcmp(reading->code, code) == 0;
}

static void check_text(const struct caller *caller, struct reading *reading)
{
    const struct task *task = caller->task;
    struct buffer wanted = {0};
    write_text(task, &wanted);
    wanted.len = reading->failed && reading->text.len < wanted.len ? reading->text.len : wanted.len;
    REQUIRE(bytes_equal(buffer_bytes(&reading->text), buffer_bytes(&wanted)), "whole answer",
            caller, "has \"%s\" for \"%s\"", buffer_text(&reading->text), buffer_text(&wanted));
    wanted.len = 0;
    write_arguments(task, &wanted);
    struct bytes arguments = buffer_bytes(&reading->arguments);
    REQUIRE(reading->failed || bytes_equal(arguments, buffer_bytes(&wanted)) ||
                (task->unchecked && bytes_is(arguments, "{\"ref\":\"wrong\"}")),
            "whole answer", caller, "has the arguments %.*s", BYTES_ARG(arguments));
    buffer_free(&wanted);
}

static void check_receipt(const struct caller *caller, const struct reading *reading)
{
    struct buffer wanted = {0};
    write_receipt(caller->task, &wanted);
    REQUIRE(bytes_starts_with(reading->result, buffer_text(&wanted)), "whole answer", caller,
            "has not the tool's answer");
    buffer_free(&wanted);
}

/* What holds of every answer that it can have come from must be said, and nothing else may be. */
static void check_declaration(const struct caller *caller, struct reading *reading)
{
    static const struct {
        enum origin origin;
        const char *word;
    } words[] = {{FROM_FALLBACK, "fallback"},
                 {FROM_MIDWAY, "resumed"},
                 {FROM_SHORTER_PROMPT, "compressed"},
                 {FROM_FEEDBACK, "repaired"}};
    const struct task *task = caller->task;
    unsigned certain = task->every_origin | (caller->heard_origin & FROM_FALLBACK);
    unsigned possible =
        task->any_origin | (task->was_cut ? FROM_MIDWAY : 0U) | (task->erred ? FROM_FEEDBACK : 0U);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        REQUIRE(!(certain & words[i].origin) || declares(reading, words[i].word), "degradation",
                caller, "does not say \"%s\", only \"%s\"", words[i].word,
                buffer_text(&reading->declared));
        REQUIRE(possible & words[i].origin || !declares(reading, words[i].word), "degradation",
                caller, "says \"%s\" for no reason", words[i].word);
    }
}

static void check_success(const struct caller *caller, struct reading *reading)
{
    const struct task *task = caller->task;
    bool second_hand = declares(reading, "stale") || declares(reading, "verified");
    REQUIRE(reading->endings == 1, "whole answer", caller, "ends well, with %d endings",
            reading->endings);
    REQUIRE(caller->length < 0 || (size_t)caller->length == caller->body.len, "whole answer",
            caller, "has not the length that its head gave");
    REQUIRE(task->whole_answers > 0 || second_hand, "whole answer", caller,
            "ends well, though no upstream finished an answer");
    REQUIRE(is_repeatable(task) || task->effects == 1, "one effect", caller,
            "ends well, though nothing was done");
    if (!asks_model(task))
        check_receipt(caller, reading);
    if (!second_hand)
        check_declaration(caller, reading);
    bool replayed = headers_get(&caller->headers, "breakwater-replayed").len > 0 ||
                    declares(reading, "replayed");
    REQUIRE(!second_hand || task->errand == (declares(reading, "stale") ? READ : POST_VERIFIED),
            "degradation", caller, "says \"%s\" against its contract",
            buffer_text(&reading->declared));
    REQUIRE(replayed ? task->keyed && caller->requests == 0 : caller->requests > 0 || second_hand,
            "degradation", caller, "made %d requests, and is %scalled a replay", caller->requests,
            replayed ? "" : "not ");

    /* Keep-alives are all that may be added, and none is due this early. */
    int64_t quiet_ms = earlier(caller->setup->head_wait_ms, 3000);
    if (caller->requests == 1 && caller->first_answer.len > 0 && reading->declared.len == 0 &&
        now_ms() - caller->began_ms < quiet_ms && !world.stopped &&
        now_ms() < caller->deadline_ms) {
        REQUIRE(bytes_equal(buffer_bytes(&caller->body), buffer_bytes(&caller->first_answer)),
                "unchanged", caller, "has other bytes than its upstream sent");
        sights.unchanged++;
    }
    caller->task->answered = true;
    sights.whole++;
    sights.fallback += declares(reading, "fallback");
    sights.resumed += declares(reading, "resumed");
    sights.repaired += declares(reading, "repaired");
    sights.compressed += declares(reading, "compressed");
    sights.stale += declares(reading, "stale");
    sights.verified += declares(reading, "verified");
    sights.replayed += replayed;
    sights.ahead_of_store += world.disk_hangs_since_ms && task->acted_for == caller && task->keyed;
}

static bool sound_upstream_could_answer(const struct caller *caller)
{
    int sound = world.constants.sound;
    const struct setup *setup = caller->setup;
    /* A last resort takes no call that another target merely has no room for. */
    bool spared = setup->last_resort && setup->order[world.constants.models - 1] == sound &&
                  (has(BULKHEADS) || has(THROTTLES));
    return sound >= 0 && !spared && caller->task->errand == ASK_MODEL && caller->task->turns == 1 &&
           !has(LITTLE_MEMORY) &&
           !world.servers[sound][caller->setup->upstreams[sound].edition].ever_opened;
}

/* Every way in which a call may fail though a sound upstream could take it. */
static bool has_cause_to_fail(const struct caller *caller, const struct reading *reading)
{
    bool over_limit = is_code(reading, "RATE_LIMITED") || is_code(reading, "BUDGET_EXHAUSTED");
    return world.stopped || now_ms() >= caller->deadline_ms || caller->was_rejected ||
           (is_code(reading, "OVERLOADED") && has(TENANTS) && caller->requests == 0) ||
           (over_limit && (has(TENANTS) || has(BUDGETS))) ||
           (caller->task->was_cut && caller->status == 200 && !caller->setup->buffer);
}

static void check_failure(const struct caller *caller, const struct reading *reading)
{
    const struct task *task = caller->task;
    /* By its contract, what a tool says of a repeat is its verdict on the first request. */
    bool is_verdict = caller->status == 400 && (task->errand == PUT || task->errand == POST_KEYED);
    bool is_refusal = caller->status / 100 == 4 && !reading->code[0] && !is_verdict;
    bool denies_effect = is_refusal || is_code(reading, "TOOL_UNAVAILABLE") ||
                         is_code(reading, "UPSTREAM_UNAVAILABLE");
    /* A duplicate may take the key that this call has freed, and act before this answer is out. */
    bool acted_since =
        task->acted_for != caller && caller->requests > 0 && task->acted_ms >= caller->stirred_ms;
    REQUIRE(task->effects == 0 || !denies_effect || acted_since, "one effect", caller,
            "took effect, and is told %d %s", caller->status, reading->code);
    if (task->acted_for == caller && reading->code[0])
        REQUIRE((task->keyed || !reading->retryable) &&
                    (is_code(reading, "OUTCOME_UNKNOWN") || is_code(reading, "STREAM_INTERRUPTED")),
                "one effect", caller, "took effect, and is told %s", reading->code);
    REQUIRE(!sound_upstream_could_answer(caller) || has_cause_to_fail(caller, reading), "saved",
            caller, "is told %d %s, though u%d is sound", caller->status, reading->code,
            world.constants.sound);
    REQUIRE(!caller->setup->buffer || reading->text.len == 0 || world.stopped, "whole answer",
            caller, "gets part of a stream that was to be buffered");
    sights.failed++;
    sights.interrupted += is_code(reading, "STREAM_INTERRUPTED");
    sights.outcome_unknown += is_code(reading, "OUTCOME_UNKNOWN");
    sights.over_budget += is_code(reading, "BUDGET_EXHAUSTED");
    sights.overloaded += is_code(reading, "OVERLOADED");
    sights.store_unavailable += is_code(reading, "STORE_UNAVAILABLE");
    sights.timed_out += is_code(reading, "TIMEOUT");
}

void check_answer(const struct caller *caller, struct reading *reading)
{
    REQUIRE(caller->reports == 1, "one end", caller, "is logged %d times", caller->reports);
    REQUIRE(caller->open_requests + caller->open_errands == 0, "one end", caller,
            "leaves a request open");
    REQUIRE(!contains(buffer_bytes(&caller->body), "dummy-secret"), "secret", caller, "sees a key");
    bool reloaded = caller->setup != &world.setups[world.setup_count - 1];
    sights.reloaded_under += reloaded;
    sights.hedged += caller->hedged;
    sights.translated += caller->translated;
    sights.all_at_once += reloaded && caller->hedged && caller->translated &&
                          declares(reading, "resumed") && has(TENANTS) && has(BUDGETS);
    sights.shut_down_under += world.stopped;
    if (caller->gone)
        return;
    REQUIRE(caller->status != 0, "one end", caller, "ends with no answer");
    if (asks_model(caller->task))
        check_text(caller, reading);
    REQUIRE(!reading->disordered && reading->openings <= 1, "whole answer", caller,
            "has events that do not make one stream");
    sights.mcp += speaks_mcp(caller->task);
    if (reading->failed)
        check_failure(caller, reading);
    else
        check_success(caller, reading);
}
