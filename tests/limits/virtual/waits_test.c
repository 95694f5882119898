/* How long a call waits: for its upstream, for a slot, and for a hint to pass. In milliseconds. */
#include "calls.h"

#include <stdio.h>

#define ONCE "defaults: {retry: {attempts: 1}}"

/* The first transfer, which the test speaks for. Later ones hang. */
static struct first_transfer {
    struct rig *rig;
    const struct transfer_listener *listener;
    void *owner;
    int64_t cancelled_ms;
} first;

static struct transfer *start(struct transport *transport, const struct transfer_request *request,
                              const struct transfer_listener *listener, void *owner)
{
    (void)request;
    if (first.listener)
        return (void *)transport;
    first.listener = listener;
    first.owner = owner;
    return (void *)&first;
}

static void cancel(struct transfer *transfer)
{
    if (transfer == (void *)&first)
        first.cancelled_ms = first.rig->time.now_ms;
}

static void ignore(struct transfer *transfer)
{
    (void)transfer;
}

static bool was_sent(const struct transfer *transfer)
{
    return transfer;
}

static bool release_body(struct transfer *transfer)
{
    return transfer;
}

static struct rig *rig_by_hand(const char *settings)
{
    struct rig *rig = rig_with(settings);
    rig->transport = (struct transport){start, ignore, ignore, was_sent, release_body, cancel};
    first = (struct first_transfer){.rig = rig};
    return rig;
}

static void begin_answer(int status, const char *text)
{
    first.listener->on_head(first.owner, &(struct transfer_head){status, &(struct headers){0}, -1});
    first.listener->on_data(first.owner, bytes_of(text));
}

static void end_answer(void)
{
    if (!first.cancelled_ms)
        first.listener->on_end(first.owner, FAULT_NONE, true, NULL);
    virtual_clock_advance(&first.rig->time, 0);
}

/* An upstream falls silent, and then goes on. */
struct silence {
    const char *settings;
    const char *path;
    const char *request;
    int status;
    const char *before; /* NULL: even the head comes afterwards */
    const char *after;
    const char *beyond; /* what the client is told past the limit */
};

static int64_t keep_silent(const struct limit *limit, int64_t for_ms)
{
    const struct silence *silence = limit->detail;
    struct rig *rig = rig_by_hand(silence->settings);
    int64_t began_ms = rig->time.now_ms;
    struct client *client = call_now(rig, silence->path, silence->request);
    if (silence->before)
        begin_answer(silence->status, silence->before);
    /* What comes within the last millisecond is in time. */
    virtual_clock_advance(&rig->time, for_ms - 1);
    int64_t waited_ms = first.cancelled_ms ? first.cancelled_ms - began_ms : for_ms;
    assert_int_equal(first.cancelled_ms != 0, for_ms > limit->size);
    if (first.cancelled_ms) {
        assert_says(&client->body, silence->beyond);
    } else {
        if (silence->before)
            first.listener->on_data(first.owner, bytes_of(silence->after));
        else
            begin_answer(silence->status, silence->after);
        end_answer();
        assert_int_equal(client->status, silence->status);
        assert_true(client->ended && bytes_ends_with(buffer_bytes(&client->body), silence->after));
    }
    hang_up(client);
    rig_free(rig);
    return waited_ms;
}

static int64_t delay_content(const struct limit *limit, int64_t for_ms)
{
    (void)limit;
    struct rig *rig = rig_by_hand("defaults: {timeouts: {first_token: 1h}}");
    struct client *client = call_now(rig, CHAT, ASK_STREAM);
    int64_t waited_ms = 0;
    for (; waited_ms < for_ms && !client->status; waited_ms++)
        virtual_clock_advance(&rig->time, 1);
    virtual_clock_advance(&rig->time, for_ms - waited_ms);
    begin_answer(200, WORD FINISH DONE);
    end_answer();
    assert_says(&client->body, WORD FINISH DONE);
    client_free(client);
    rig_free(rig);
    return waited_ms;
}

/* detail is the settings, under which there is one slot. */
static int64_t keep_the_slot(const struct limit *limit, int64_t for_ms)
{
    struct rig *rig = rig_with(limit->detail);
    rig->plays[0] = (struct play){.hangs = true};
    struct client *holder = call_now(rig, CHAT, ASK);
    struct client *waiter = call_now(rig, CHAT, ASK);
    virtual_clock_advance(&rig->time, for_ms - 1);
    rig->plays[0] = (struct play){.status = 200, .pieces = {ANSWER}};
    hang_up(holder);
    bool served = client_wait(waiter)->status == 200;
    assert_says(&waiter->body, for_ms > limit->size ? "OVERLOADED" : ANSWER);
    int64_t waited_ms = served ? waiter->took_ms + 1 : waiter->took_ms;
    client_free(waiter);
    rig_free(rig);
    return waited_ms;
}

static int64_t ask_for_a_wait(const struct limit *limit, int64_t for_ms)
{
    char hint[64];
    snprintf(hint, sizeof hint, "retry-after-ms: %lld", (long long)for_ms);
    struct rig *rig = rig_with("");
    rig->plays[0] = (struct play){.status = 429, .headers = hint, .pieces = {"{}"}};
    struct client *client = call_now(rig, CHAT, ASK);
    rig->plays[0] = (struct play){.status = 200, .pieces = {ANSWER}};
    assert_int_equal(client_wait(client)->status, for_ms > limit->size ? 429 : 200);
    /* Up to a second is added at random. */
    int64_t waited_ms = client->took_ms - for_ms <= 1000 ? earlier(client->took_ms, for_ms) : -1;
    client_free(client);
    rig_free(rig);
    return waited_ms;
}

/* A session's second call comes after a pause, and must be told this if the pause is too long. */
struct pause {
    const char *settings;
    const char *within;
    const char *beyond;
};

static int64_t pause_a_session(const struct limit *limit, int64_t for_ms)
{
    const struct pause *pause = limit->detail;
    struct rig *rig = rig_with(pause->settings);
    rig->plays[0] = (struct play){.status = 200, .pieces = {ANSWER}};
    client_free(call_now(rig, CHAT, ASK));
    virtual_clock_advance(&rig->time, for_ms - 1);
    struct client *client = call_now(rig, CHAT, ASK);
    bool within = strstr(buffer_text(&client->body), pause->within);
    assert_says(&client->body, within ? pause->within : pause->beyond);
    client_free(client);
    rig_free(rig);
    return within ? for_ms : 0;
}

static struct {
    int64_t takes_ms;
    bool was_used;
} summary;

static struct play refuse_summarize_answer(struct rig *rig, const struct transfer_request *request)
{
    static const char too_long[] = "{\"error\":{\"code\":\"context_length_exceeded\",\"message\":"
                                   "\"The maximum context length is 8000 tokens.\"}}";
    static const char notes[] =
        "{\"choices\":[{\"message\":{\"content\":\"NOTES\"},\"finish_reason\":\"stop\"}]}";
    if (request->upstream->index == 1)
        return (struct play){.gap_ms = (summary.takes_ms - 1) / 3, 200, .pieces = {notes}};
    if (rig->requests[0] == 0)
        return (struct play){.status = 400, .pieces = {too_long}};
    summary.was_used = memmem(request->body.data, request->body.len, "NOTES", 5) != NULL;
    return (struct play){.status = 200, .pieces = {ANSWER}};
}

static int64_t delay_the_summary(const struct limit *limit, int64_t for_ms)
{
    struct rig *rig = rig_new("upstreams:\n"
                              "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: aaaa}\n"
                              "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb}\n"
                              "routes:\n"
                              "  - {path: /one, to: [a], recover: {context: compress,\n"
                              "     summarize_with: {upstream: b, model: small}}}\n");
    rig->choose = refuse_summarize_answer;
    summary.takes_ms = for_ms;
    struct buffer request = {0};
    buffer_append_text(&request, "{\"model\":\"m\",\"messages\":[");
    for (int i = 0; i < 100; i++)
        buffer_printf(&request, "{\"role\":\"%s\",\"content\":\"%0800d\"},",
                      i % 2 ? "assistant" : "user", i);
    buffer_append_text(&request, "{\"role\":\"user\",\"content\":\"Go on.\"}]}");
    struct client *client = client_wait(call_now(rig, CHAT, buffer_text(&request)));
    assert_int_equal(client->status, 200);
    assert_int_equal(summary.was_used, for_ms <= limit->size);
    int64_t waited_ms = client->took_ms;
    client_free(client);
    buffer_free(&request);
    rig_free(rig);
    return waited_ms;
}

#define SILENCE(...)                              \
    .offer = keep_silent, &(const struct silence) \
    {                                             \
        __VA_ARGS__                               \
    }
#define PAUSE(...) \
    .offer = pause_a_session, &(const struct pause){__VA_ARGS__}, .all_or_nothing = true

static const struct limit limits[] = {
    {"timeouts.first_token", MINUTES(3),
     SILENCE(ONCE, CHAT, ASK_STREAM, 200, NULL, WORD FINISH DONE, "no first token in 3m")},
    {"timeouts.idle", MINUTES(2),
     SILENCE(ONCE, CHAT, ASK_STREAM, 200, WORD, FINISH DONE, "stalled for 2m")},
    {"timeouts.response", MINUTES(10), SILENCE(ONCE, CHAT, ASK, 200, NULL, ANSWER, "TIMEOUT")},
    {"timeouts.response, with a fallback", MINUTES(4),
     SILENCE(ONCE, "/two/chat/completions", ASK, 200, NULL, ANSWER, "")},
    {"timeouts.response, of a tool", SECONDS(60),
     SILENCE(ONCE, "/tool/pay", "{}", 200, NULL, "{}", "OUTCOME_UNKNOWN")},
    {"deadline", MINUTES(60),
     SILENCE("defaults: {timeouts: {response: 1d}}", CHAT, ASK, 200, NULL, ANSWER, "TIMEOUT")},
    {"the rest of a stream whose choices have finished", SECONDS(2),
     SILENCE(ONCE, CHAT, ASK_STREAM, 200, WORD FINISH, DONE, FINISH)},
    {"the end of the body behind a stream's last event", 500,
     SILENCE(ONCE, CHAT, ASK_STREAM, 200, WORD FINISH DONE, "", DONE)},
    {"the body of an error", SECONDS(5),
     SILENCE(ONCE, CHAT, ASK, 400, "{\"error\":", "{\"message\":\"No.\"}}", "400")},
    {"stream.head_wait", SECONDS(20), .offer = delay_content},
    {"bulkhead.wait", SECONDS(10), .offer = keep_the_slot,
     "defaults: {bulkhead: {concurrency: 1}}"},
    {"bulkhead.wait, for a tenant's slot", SECONDS(10), .offer = keep_the_slot,
     "tenants: {default: {concurrency: 1}}"},
    {"retry.max_retry_after", SECONDS(60), .offer = ask_for_a_wait, .all_or_nothing = true},
    /* The summarizer's head, body and end each take a third of the time. */
    {"a summary", SECONDS(90), .offer = delay_the_summary, .slack = 3},
    {"budget.session_time", MINUTES(5),
     PAUSE("budget: {session_time: 5m}", ANSWER, "BUDGET_EXHAUSTED")},
    {"budget.session_idle", MINUTES(60),
     PAUSE("budget: {session_tokens: 100}", "BUDGET_EXHAUSTED", ANSWER)},
};

int main(int count, char **arguments)
{
    (void)count;
    return limits_try(limits, COUNT_OF(limits), arguments);
}
