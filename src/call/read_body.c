/* Reads the answers that are not a model's event stream. Each is held for as long as that is
 * reasonable, since one that breaks while held can be retried unseen. */
#include "base/scan.h"
#include "call/attempt.h"
#include "call/credentials.h"
#include "state/pins.h"

enum {
    MODEL_ERROR_MAX = 1024 * 1024,
    ERROR_BODY_WAIT_MS = 5000,
    MODEL_ANSWER_MAX = 64 * 1024 * 1024, /* or limits.body, if that is more */
    OTHER_ANSWER_HOLD_MAX = 8 * 1024 * 1024,
    UNSIZED_ANSWER_HOLD_MS = 250,
};

static bool exceeds(const struct attempt *attempt, struct bytes more, int64_t limit)
{
    /* One upstream that never stops must not take the memory that its fallback needs. */
    limit = earlier(limit, attempt->stage.call->config->limits.memory / 2);
    return attempt->leg->length > limit || (int64_t)(attempt->body.len + more.len) > limit;
}

static bool is_head_request(const struct attempt *attempt)
{
    return attempt->leg->step.kind == STEP_ATTEMPT &&
           bytes_is(call_request(attempt->stage.call)->method, "HEAD");
}

/* Errors. The status is a verdict already, so whatever happens to the body, it stands. */

static void close_error(struct attempt *attempt, enum fault fault)
{
    attempt_fail_with_body(attempt, fault == FAULT_NONE);
}

static void on_error_data(struct attempt *attempt, struct bytes data)
{
    bool is_tool = attempt->stage.call->route->is_tool;
    bool too_large = exceeds(attempt, data, is_tool ? OTHER_ANSWER_HOLD_MAX : MODEL_ERROR_MAX);
    attempt->body_refused = !too_large && !held_append(&attempt->body, data);
    if (too_large || attempt->body_refused)
        close_error(attempt, FAULT_ANSWER_TOO_LARGE);
}

static struct alarm error_alarm(const struct attempt *attempt)
{
    struct alarm alarm = attempt->leg->step.streamed ? attempt_first_token_alarm(attempt)
                                                     : attempt_response_alarm(attempt);
    alarm.at_ms = earlier(alarm.at_ms, attempt->head_ms + ERROR_BODY_WAIT_MS);
    return alarm;
}

void read_error(struct attempt *attempt)
{
    static const struct reading reading = {on_error_data, close_error, error_alarm, NULL};
    attempt->reading = &reading;
}

/* A model's whole answer. */

static void deliver_held(struct attempt *attempt, enum answer_form form)
{
    struct leg *leg = attempt->leg;
    bool bodiless = is_head_request(attempt) || leg->status == 304;
    memcpy(leg->answer_id, attempt->facts.id, sizeof leg->answer_id);
    attempt_emit_whole(attempt, form, bodiless ? attempt->leg->length : (int64_t)attempt->body.len);
    attempt_succeed(attempt);
}

static void on_whole_data(struct attempt *attempt, struct bytes data)
{
    /* Text that cannot become an answer is refused now, in case it never ends. */
    struct bytes start = attempt->body_began ? NO_BYTES : bytes_trim(data);
    attempt->body_began |= start.len > 0;
    if (start.len > 0 && start.data[0] != '{' && start.data[0] != '[' && start.data[0] != '\xEF')
        attempt_fail(attempt, FAULT_NOT_AN_ANSWER);
    else if (exceeds(attempt, data,
                     later(MODEL_ANSWER_MAX, attempt->stage.call->config->limits.body)))
        attempt_fail(attempt, FAULT_ANSWER_TOO_LARGE);
    else if (!held_append(&attempt->body, data))
        attempt_fail(attempt, FAULT_NO_MEMORY);
}

static void read_whole(struct chore *chore)
{
    struct attempt *attempt = attempt_of_chore(chore);
    attempt->kind = answer_read(attempt->stage.call->facts.endpoint, attempt->leg->dialect,
                                held_bytes(&attempt->body), &attempt->found);
}

static void judge(struct attempt *attempt, enum answer_form form)
{
    attempt->facts = attempt->found;
    if (attempt->kind == ANSWER_GOOD)
        deliver_held(attempt, form);
    else if (attempt->kind == ANSWER_ERROR)
        attempt_fail_with_body(attempt, true);
    else
        attempt_fail(attempt, FAULT_NOT_AN_ANSWER);
}

static void judge_whole(struct chore *chore)
{
    judge(attempt_of_chore(chore), FORM_WHOLE);
}

static void close_whole(struct attempt *attempt, enum fault fault)
{
    if (fault == FAULT_NONE)
        attempt_examine(attempt, read_whole, judge_whole);
    else
        attempt_fail(attempt, fault);
}

void read_whole_answer(struct attempt *attempt)
{
    static const struct reading reading = {on_whole_data, close_whole, attempt_response_alarm,
                                           NULL};
    attempt->reading = &reading;
}

/* Anything else, relayed as it comes. */

static void on_relay_data(struct attempt *attempt, struct bytes data)
{
    stage_emit_event(&attempt->stage,
                     &(struct answer_event){.event = {.kind = EVENT_CONTENT, .raw = data}});
}

static void close_relay(struct attempt *attempt, enum fault fault)
{
    if (fault == FAULT_NONE)
        attempt_succeed(attempt);
    else
        attempt_fail(attempt, fault);
}

/* A subscription may have nothing to say for a long time at first, and MCP's at any time. */
static struct alarm live_alarm(const struct attempt *attempt)
{
    return attempt->heard_ms && !attempt->stage.call->route->is_mcp
               ? attempt_idle_alarm(attempt)
               : (struct alarm){.at_ms = NEVER_MS};
}

static void begin_relay(struct attempt *attempt, bool live)
{
    static const struct reading large = {on_relay_data, close_relay, attempt_response_alarm, NULL};
    static const struct reading stream = {on_relay_data, close_relay, live_alarm, NULL};
    attempt->reading = live ? &stream : &large;
    attempt->leg->step.streamed = live;
    attempt_emit_head(attempt, FORM_BYTES, FRAMING_WHOLE, attempt->leg->length);
    stage_emit_held(&attempt->stage, &attempt->body, 0);
}

/* Anything else, while it is held. */

static bool has_type(const struct attempt *attempt, const char *fragment)
{
    return bytes_find_caseless(headers_get(&attempt->leg->headers, "content-type"), fragment);
}

static void on_other_data(struct attempt *attempt, struct bytes data)
{
    if (!exceeds(attempt, data, OTHER_ANSWER_HOLD_MAX) && held_append(&attempt->body, data))
        return;
    begin_relay(attempt, false);
    on_relay_data(attempt, data);
}

/* A batch's results are files that its upstream made, under ids that appear only here. */
static void pin_batch_files(const struct attempt *attempt)
{
    for (size_t i = 0; i < COUNT_OF(attempt->batch_files); i++)
        if (scan_string_raw(attempt->batch_files[i]).len > 0)
            pins_remember(attempt->stage.call->desk->commons->pins,
                          scan_string_raw(attempt->batch_files[i]), attempt->leg->target->upstream,
                          attempt->leg->step.key);
}

/* A stored object may be anything, and tell of an error or of tokens that are not this call's. */
static bool is_stored(const struct attempt *attempt)
{
    enum endpoint endpoint = attempt->stage.call->facts.endpoint;
    return endpoint == ENDPOINT_STATE || endpoint == ENDPOINT_OTHER;
}

static bool must_be_answer(const struct attempt *attempt)
{
    return !is_stored(attempt) && attempt->leg->status == 200 &&
           !headers_get(&attempt->leg->headers, "content-encoding").data;
}

static void read_other_json(struct chore *chore)
{
    static const char *const batch_names[] = {"output_file_id", "error_file_id"};
    struct attempt *attempt = attempt_of_chore(chore);
    enum endpoint endpoint = attempt->stage.call->facts.endpoint;
    struct bytes body = held_bytes(&attempt->body);
    struct bytes value;
    /* A closing connection may have cut it short. */
    if (must_be_answer(attempt) && attempt->leg->length < 0 &&
        scan_document(body, &value) == SCAN_MALFORMED) {
        attempt->kind = ANSWER_INVALID;
        return;
    }
    enum answer_kind kind = answer_read(endpoint, DIALECT_NONE, body, &attempt->found);
    if (is_stored(attempt))
        attempt->found.usage = (struct usage){0};
    else if (kind == ANSWER_ERROR)
        attempt->kind = kind;
    if (endpoint == ENDPOINT_STATE && attempt->leg->step.target > 0)
        scan_members(body, batch_names, COUNT_OF(batch_names), attempt->batch_files);
}

static void judge_other(struct chore *chore)
{
    pin_batch_files(attempt_of_chore(chore));
    judge(attempt_of_chore(chore), FORM_BYTES);
}

/* A redirect's page repeats its address, and with it a key that went in the query. */
static bool scrub_redirect(struct attempt *attempt)
{
    struct held clean = {.budget = attempt->body.budget};
    bool fits = scrub_own_keys(attempt->leg, held_bytes(&attempt->body), &clean);
    held_free(&attempt->body);
    attempt->body = clean;
    return fits;
}

static void close_other(struct attempt *attempt, enum fault fault)
{
    const struct leg *leg = attempt->leg;
    bool from_model = !attempt->stage.call->route->is_tool && leg->step.kind == STEP_ATTEMPT &&
                      leg->status < 300 && !is_head_request(attempt);
    /* A gateway's page. */
    if (fault == FAULT_NONE && from_model && must_be_answer(attempt) &&
        has_type(attempt, "text/html"))
        fault = FAULT_NOT_AN_ANSWER;
    if (fault == FAULT_NONE && leg->status >= 300 && !scrub_redirect(attempt))
        fault = FAULT_NO_MEMORY;
    if (fault != FAULT_NONE)
        attempt_fail(attempt, fault);
    else if (from_model && has_type(attempt, "json"))
        attempt_examine(attempt, read_other_json, judge_other);
    else
        deliver_held(attempt, FORM_BYTES);
}

/* Half of a JSON value is of no use; half of a sound or a log is, so those do not wait long. */
static struct alarm other_alarm(const struct attempt *attempt)
{
    struct alarm alarm = attempt_response_alarm(attempt);
    int64_t live_at_ms = attempt->head_ms + UNSIZED_ANSWER_HOLD_MS;
    bool may_be_live =
        attempt->leg->length < 0 && attempt->body.len > 0 && !has_type(attempt, "json");
    return may_be_live && live_at_ms < alarm.at_ms ? (struct alarm){.at_ms = live_at_ms} : alarm;
}

static void go_live(struct attempt *attempt)
{
    begin_relay(attempt, true);
}

void read_other_answer(struct attempt *attempt)
{
    static const struct reading reading = {on_other_data, close_other, other_alarm, go_live};
    attempt->reading = &reading;
    if (has_type(attempt, "event-stream") || has_type(attempt, "eventstream") ||
        has_type(attempt, "ndjson") || has_type(attempt, "json-seq") || has_type(attempt, "jsonl"))
        go_live(attempt);
}
