/* The transport, and the servers behind it: what each does with a request, and at what pace. */
#include "call/stage.h"
#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct transfer {
    struct encounter encounter;
    struct timer timer;
    enum { CONNECTING, THINKING, SENDING, OVER } phase;
    const struct transfer_listener *listener;
    void *owner;
    size_t given;
    int64_t gap_ms;
    bool ragged; /* its pieces pay no heed to events */
    bool paused;
    int unwanted; /* pieces that went to a congested client */
};

static const char *const conduct_names[] = {CONDUCTS(AS_TEXT)};

static void change_weather(struct timer *timer)
{
    struct weather *weather = CONTAINER_OF(timer, struct weather, change);
    weather->trouble_percent = (int)ONE_OF(0, 5, 20, 20, 60);
    weather->outage = has(OUTAGES) && chance(30)
                          ? (enum conduct)ONE_OF(REFUSE, REFUSE, RESET, HANG, FAIL_503, LIMIT_429)
                          : ANSWER;
    if (world.unended > 0)
        after(between(1000, 20000), timer);
}

static enum conduct draw_conduct(int upstream, bool fresh_connection)
{
    const struct weather *weather = &world.weather[upstream];
    if (upstream == world.constants.sound)
        return ANSWER;
    /* Few cuts fall inside an answer's text, so it takes many to try resuming. */
    if (weather->outage == ANSWER && has(RESUMING) && chance(25))
        return (enum conduct)between(END_EARLY, GARBLE);
    if (weather->outage == ANSWER && upstream >= FIRST_TOOL && chance(10))
        return RESET;
    if (weather->outage != ANSWER || !chance(weather->trouble_percent))
        return weather->outage;
    for (;;) {
        enum conduct conduct = (enum conduct)below(CONDUCT_COUNT);
        if (world.conducts >> conduct & 1)
            return conduct == STALE && fresh_connection ? RESET : conduct;
    }
}

static const struct caller *caller_of(const struct transfer *transfer)
{
    return transfer->encounter.caller;
}

/* The transfer outlasts the callback that may be reading its answer. */
static void close_transfer(struct transfer *transfer, bool ran_its_course)
{
    REQUIRE(transfer->phase != OVER, "transport", caller_of(transfer), "cancelled when over");
    transfer->phase = OVER;
    world.open_transfers--;
    note_encounter_over(&transfer->encounter, ran_its_course);
    timer_soon(&world.time.clock, &transfer->timer);
}

static void end(struct transfer *transfer, enum fault fault)
{
    bool sent = transfer->phase != CONNECTING;
    TRACE(caller_of(transfer), "u%d ends its answer %s", transfer->encounter.server->upstream,
          fault_words(fault));
    close_transfer(transfer, true);
    transfer->listener->on_end(transfer->owner, fault, sent, NULL);
    check_breaker_opened(transfer->encounter.server);
}

static void arrive(struct transfer *transfer)
{
    struct encounter *encounter = &transfer->encounter;
    if (encounter->conduct >= REFUSE && encounter->conduct <= NO_CONNECTION) {
        end(transfer, encounter->conduct == REFUSE    ? FAULT_REFUSED
                      : encounter->conduct == NO_NAME ? FAULT_DNS
                                                      : FAULT_CONNECT_TIMEOUT);
        return;
    }
    transfer->phase = THINKING;
    trace_bytes(encounter->caller, "request", encounter->request);
    check_arrival(encounter);
    bool is_tool =
        encounter->server->upstream >= FIRST_TOOL && encounter->server->upstream < SUMMARIZER;
    encounter->status = encounter->conduct == FAIL_500                                      ? 500
                        : encounter->conduct == FAIL_503 || encounter->conduct == BUSY_503  ? 503
                        : encounter->conduct == LIMIT_429 || encounter->conduct == NO_QUOTA ? 429
                        : encounter->conduct == BAD_KEY                                     ? 401
                        : encounter->conduct == REJECT_400                                  ? 400
                                                                                            : 200;
    if (encounter->conduct == BUSY_503 || encounter->conduct == LIMIT_429)
        encounter->hint_ms = chance(3) ? 90000 : between(1, 2500);
    if (encounter->purpose != FOR_PROBE)
        (is_tool ? tool_answer : model_answer)(encounter);
    bool dawdles = encounter->conduct == DAWDLE && encounter->purpose != FOR_PROBE;
    if (encounter->conduct != HANG)
        after(encounter->conduct == STALE ? 0
              : dawdles                   ? between(300, 5000)
                                          : between(0, ONE_OF(10, 100, 250)),
              &transfer->timer);
}

static void give_head(struct transfer *transfer)
{
    const struct encounter *encounter = &transfer->encounter;
    if (encounter->conduct == STALE || encounter->conduct == RESET) {
        end(transfer, encounter->conduct == STALE ? FAULT_STALE_CONNECTION : FAULT_RESET);
        return;
    }
    char hint[24];
    char seconds[24];
    snprintf(hint, sizeof hint, "%" PRId64, encounter->hint_ms);
    snprintf(seconds, sizeof seconds, "%" PRId64, encounter->hint_ms / 1000 + 1);
    struct header items[] = {
        {BYTES("content-type"),
         bytes_of(encounter->stream ? "text/event-stream" : "application/json")},
        {BYTES("retry-after-ms"), bytes_of(hint)},
        {BYTES("retry-after"), bytes_of(seconds)},
    };
    struct headers headers = {.items = items, .count = encounter->hint_ms ? 3 : 1};
    bool has_length = !encounter->stream && encounter->conduct < END_EARLY && chance(50);
    transfer->phase = SENDING;
    after(between(0, transfer->gap_ms), &transfer->timer);
    TRACE(encounter->caller, "u%d answers %d, hint %s ms", encounter->server->upstream,
          encounter->status, hint);
    transfer->listener->on_head(
        transfer->owner, &(struct transfer_head){encounter->status, &headers,
                                                 has_length ? (int64_t)encounter->answer.len : -1});
}

/* Whether the client has been sent some of the text since its body had that length. */
static bool has_words(const struct caller *caller, size_t from)
{
    char word[24];
    snprintf(word, sizeof word, "t%dw", caller->task->number);
    return contains(bytes_skip(buffer_bytes(&caller->body), from), word);
}

static void give_piece(struct transfer *transfer)
{
    const struct encounter *encounter = &transfer->encounter;
    struct bytes piece = bytes_skip(buffer_bytes(&encounter->answer), transfer->given);
    if (piece.len == 0) {
        if (encounter->conduct != STALL && !(encounter->conduct == LINGER && encounter->stream))
            end(transfer, encounter->conduct == BREAK_OFF ? FAULT_SHORT_BODY : FAULT_NONE);
        return;
    }
    size_t length = (size_t)between(1, 700);
    const char *blank = bytes_find(bytes_skip(piece, length), BYTES("\n\n"));
    if (transfer->ragged || blank)
        piece = bytes_take(piece, transfer->ragged ? length : (size_t)(blank - piece.data) + 2);
    if (transfer->given < encounter->whole_at && transfer->given + piece.len >= encounter->whole_at)
        note_whole_answer(encounter);
    transfer->given += piece.len;
    if (!transfer->paused)
        after(between(0, transfer->gap_ms), &transfer->timer);
    trace_bytes(encounter->caller, (char[]){'u', (char)('0' + encounter->server->upstream), 0},
                piece);
    const struct caller *caller = encounter->caller;
    size_t unread = caller && caller->congested ? caller->body.len : SIZE_MAX;
    size_t had = caller ? caller->body.len : 0;
    transfer->encounter.heard = true;
    transfer->listener->on_data(transfer->owner, piece);
    if (caller && !caller->ended && has_words(caller, had))
        encounter->caller->heard_origin |= encounter->origin;
    transfer->unwanted =
        caller && caller->body.len > unread ? transfer->unwanted + 1 : transfer->unwanted;
    REQUIRE(transfer->unwanted <= 2, "memory", caller, "is sent more and more that it cannot take");
}

static void on_timer(struct timer *timer)
{
    struct transfer *transfer = CONTAINER_OF(timer, struct transfer, timer);
    if (transfer->phase == CONNECTING) {
        arrive(transfer);
    } else if (transfer->phase == THINKING) {
        give_head(transfer);
    } else if (transfer->phase == SENDING) {
        give_piece(transfer);
    } else {
        buffer_free(&transfer->encounter.answer);
        free(transfer);
    }
}

static struct encounter read_request(const struct transfer_request *request)
{
    struct bytes url = bytes_of(request->url);
    const char *host = request->url + strlen("http://");
    struct bytes key = headers_get(request->headers, "authorization");
    key = key.data ? key : headers_get(request->headers, "x-api-key");
    const char *ref = strstr(request->url, "find?ref=");
    if (!ref && has(MCP) && request->body.len < 1000)
        ref = bytes_find(request->body, BYTES("{\"find\":"));
    struct encounter encounter = {
        .server = &world.servers[host[1] - '0'][host[3] - '0'],
        .purpose = bytes_ends_with(url, "/health") ? FOR_PROBE
                   : ref                           ? FOR_VERIFICATION
                   : host[1] - '0' == SUMMARIZER   ? FOR_SUMMARY
                                                   : FOR_CALL,
        .dialect = bytes_ends_with(url, "/messages")    ? DIALECT_MESSAGES
                   : bytes_ends_with(url, "/responses") ? DIALECT_RESPONSES
                                                        : DIALECT_CHAT,
        .key = key.data[key.len - 1] - '0',
        .about = ref ? (int)strtol(strpbrk(ref, "=:") + 1, NULL, 10) : 0,
        .began_ms = now_ms(),
        .request = request->body,
    };
    if (encounter.purpose == FOR_CALL)
        encounter.caller = caller_numbered(headers_get(request->headers, "x-call"));
    bytes_store(encounter.idempotency_key, sizeof encounter.idempotency_key,
                headers_get(request->headers, "idempotency-key"));
    return encounter;
}

static struct transfer *start(struct transport *transport, const struct transfer_request *request,
                              const struct transfer_listener *listener, void *owner)
{
    (void)transport;
    struct transfer *transfer = alloc_zeroed(1, sizeof *transfer);
    struct encounter *encounter = &transfer->encounter;
    *encounter = read_request(request);
    encounter->cause =
        encounter->caller ? encounter->caller : caller_behind(((struct stage *)owner)->call);
    encounter->conduct = draw_conduct(encounter->server->upstream, request->fresh_connection);
    transfer->timer.fire = on_timer;
    transfer->listener = listener;
    transfer->owner = owner;
    transfer->gap_ms = encounter->conduct == DAWDLE ? 400 : ONE_OF(0, 5, 40);
    transfer->ragged = chance(30);
    world.open_transfers++;
    TRACE(encounter->caller, "%.*s %s with key %d meets %s", BYTES_ARG(request->method),
          request->url, encounter->key, conduct_names[encounter->conduct]);
    check_request(encounter);
    after(encounter->conduct == NO_CONNECTION ? request->connect_timeout_ms : ONE_OF(0, 0, 1, 20),
          &transfer->timer);
    return transfer;
}

/* A piece that was read already may still come. */
static void pause_transfer(struct transfer *transfer)
{
    transfer->paused = true;
    if (transfer->timer.due_ms > now_ms())
        timer_stop(&world.time.clock, &transfer->timer);
}

static void resume_transfer(struct transfer *transfer)
{
    transfer->paused = false;
    transfer->unwanted = 0;
    if (transfer->encounter.conduct != HANG || transfer->phase == CONNECTING)
        after(0, &transfer->timer);
}

static bool request_sent(const struct transfer *transfer)
{
    return transfer->phase != CONNECTING;
}

static bool release_body(struct transfer *transfer)
{
    return transfer->phase == SENDING;
}

static void cancel(struct transfer *transfer)
{
    TRACE(caller_of(transfer), "u%d is hung up on", transfer->encounter.server->upstream);
    close_transfer(transfer, false);
}

struct transport *upstreams_start(void)
{
    static struct transport transport = {start,        pause_transfer, resume_transfer,
                                         request_sent, release_body,   cancel};
    for (int i = 0; i < UPSTREAMS; i++) {
        world.weather[i].change.fire = change_weather;
        change_weather(&world.weather[i].change);
    }
    return &transport;
}
