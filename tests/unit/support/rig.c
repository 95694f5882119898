#include "rig.h"

#include "call/gate.h"
#include "state/health.h"
#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

struct transfer {
    struct timer timer;
    struct rig *rig;
    struct play play;
    const struct transfer_listener *listener;
    void *owner;
    char headers[512];
    bool head_given;
    size_t pieces_given;
};

static void cancel(struct transfer *transfer)
{
    timer_stop(&transfer->rig->time.clock, &transfer->timer);
    transfer->rig->open_transfers--;
    free(transfer);
}

static void schedule(struct transfer *transfer)
{
    struct virtual_clock *time = &transfer->rig->time;
    timer_set(&time->clock, &transfer->timer, time->now_ms + transfer->play.gap_ms);
}

/* A listener may cancel, so the transfer is not touched after one has been called. */
static void play_stroke(struct timer *timer)
{
    struct transfer *transfer = CONTAINER_OF(timer, struct transfer, timer);
    struct transfer was = *transfer;
    if (was.play.status && !was.head_given) {
        struct header items[8] = {{BYTES("retry-after"), bytes_of(was.play.retry_after)}};
        struct headers headers = {.items = items, .count = was.play.retry_after != NULL};
        for (struct bytes lines = bytes_of(was.headers); lines.len > 0;) {
            struct bytes line = bytes_split(&lines, '\n');
            struct bytes name = bytes_split(&line, ':');
            items[headers.count++] = (struct header){name, bytes_trim(line)};
        }
        transfer->head_given = true;
        schedule(transfer);
        was.listener->on_head(was.owner, &(struct transfer_head){was.play.status, &headers, -1});
    } else if (was.pieces_given < COUNT_OF(was.play.pieces) && was.play.pieces[was.pieces_given]) {
        transfer->pieces_given++;
        schedule(transfer);
        was.listener->on_data(was.owner, bytes_of(was.play.pieces[was.pieces_given]));
    } else if (!was.play.hangs) {
        cancel(transfer);
        was.listener->on_end(was.owner, was.play.fault, !was.play.unsent, NULL);
    }
}

static struct transfer *start(struct transport *transport, const struct transfer_request *request,
                              const struct transfer_listener *listener, void *owner)
{
    struct rig *rig = CONTAINER_OF(transport, struct rig, transport);
    struct transfer *transfer = alloc_zeroed(1, sizeof *transfer);
    *transfer = (struct transfer){
        .timer.fire = play_stroke,
        .rig = rig,
        .play = rig->choose ? rig->choose(rig, request) : rig->plays[request->upstream->index],
        .listener = listener,
        .owner = owner,
    };
    bytes_store(transfer->headers, sizeof transfer->headers, bytes_of(transfer->play.headers));
    rig->requests[request->upstream->index]++;
    rig->open_transfers++;
    schedule(transfer);
    return transfer;
}

static void pause_transfer(struct transfer *transfer)
{
    timer_stop(&transfer->rig->time.clock, &transfer->timer);
}

static bool request_sent(const struct transfer *transfer)
{
    return !transfer->play.unsent;
}

static bool release_body(struct transfer *transfer)
{
    return transfer->head_given;
}

struct receipt {
    struct timer timer;
    struct job *job;
};

static void expect(struct offload *offload, struct job *job)
{
    job->submitter = CONTAINER_OF(offload, struct rig, offload);
}

static void deliver_receipt(struct timer *timer)
{
    struct receipt *receipt = CONTAINER_OF(timer, struct receipt, timer);
    receipt->job->done(receipt->job);
    free(receipt);
}

static void hand_back(struct job *job)
{
    struct rig *rig = job->submitter;
    struct receipt *receipt = alloc_zeroed(1, sizeof *receipt);
    *receipt = (struct receipt){.timer.fire = deliver_receipt, .job = job};
    timer_soon(&rig->time.clock, &receipt->timer);
}

static void submit(struct offload *offload, struct job *job)
{
    expect(offload, job);
    job->work(job);
    hand_back(job);
}

static const struct config *load(const char *yaml)
{
    char path[] = "/tmp/breakwater-rig-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, yaml, strlen(yaml)), strlen(yaml));
    close(file);
    struct buffer errors = {0};
    const struct config *config = config_load(path, (char *[]){NULL}, &errors);
    unlink(path);
    assert_string_equal(buffer_text(&errors), "");
    buffer_free(&errors);
    return config;
}

struct rig *rig_new(const char *yaml)
{
    struct rig *rig = alloc_zeroed(1, sizeof *rig);
    rig->time = virtual_clock();
    rig->transport =
        (struct transport){start, pause_transfer, schedule, request_sent, release_body, cancel};
    rig->offload = (struct offload){.submit = submit, .expect = expect, .hand_back = hand_back};
    rig->log_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    rig->observer = observer_new(1, LOG_INFO, rig->log_fd);
    rig->desk = (struct desk){
        .commons = commons_new(load(yaml), 1),
        .runtime = {.clock = &rig->time.clock,
                    .transport = &rig->transport,
                    .offload = &rig->offload},
        .reporter = observer_reporter(rig->observer, 0),
    };
    return rig;
}

void rig_free(struct rig *rig)
{
    virtual_clock_advance(&rig->time, 0);
    assert_null(rig->desk.calls);
    assert_int_equal(rig->open_transfers, 0);
    assert_int_equal(rig->time.clock.count, 0);
    assert_int_equal(rig->desk.commons->budget.used, 0);
    const struct config *config = rig->desk.commons->config;
    observer_free(rig->observer);
    close(rig->log_fd);
    commons_free(rig->desk.commons);
    config_release(config);
    clock_free(&rig->time.clock);
    free(rig);
}

int64_t rig_failures(struct rig *rig, size_t upstream)
{
    struct commons *commons = rig->desk.commons;
    struct upstream_report report =
        health_report(commons->health, &commons->config->upstreams[upstream], rig->time.now_ms);
    int64_t failures = report.failures;
    assert_int_equal(report.in_flight + report.queued + report.paced, 0);
    upstream_report_free(&report);
    return failures;
}

static struct client *client_of(struct exchange *exchange)
{
    struct client *client = CONTAINER_OF(exchange, struct client, exchange);
    assert_false(client->ended);
    return client;
}

static void send_data(struct exchange *exchange, struct bytes data)
{
    struct client *client = client_of(exchange);
    int64_t now_ms = client->rig->time.now_ms;
    assert_int_not_equal(client->status, 0);
    buffer_append(&client->body, data);
    client->longest_silence_ms = later(client->longest_silence_ms, now_ms - client->wrote_ms);
    client->wrote_ms = data.len > 0 ? now_ms : client->wrote_ms;
}

static void send_head(struct exchange *exchange, int status, const struct headers *headers,
                      int64_t length)
{
    (void)length;
    struct client *client = client_of(exchange);
    assert_int_equal(client->status, 0);
    client->status = status;
    client->headers = headers_copy(headers);
}

static void send_held(struct exchange *exchange, struct held *data)
{
    send_data(exchange, held_bytes(data));
    held_free(data);
}

static bool congested(const struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct client, exchange)->congested;
}

static void finish(struct exchange *exchange)
{
    struct client *client = client_of(exchange);
    client->ended = true;
    client->took_ms = client->rig->time.now_ms - client->began_ms;
}

static void break_off(struct exchange *exchange)
{
    client_of(exchange)->broken = true;
    finish(exchange);
}

static struct client *send_request(struct rig *rig, const char *method, const char *path,
                                   const char *body, struct header header)
{
    static const struct exchange_ops ops = {send_head, send_data, send_held,
                                            congested, finish,    break_off};
    struct client *client = alloc_zeroed(1, sizeof *client);
    client->rig = rig;
    client->began_ms = client->wrote_ms = rig->time.now_ms;
    client->exchange.ops = &ops;
    struct http_request *request = &client->exchange.request;
    *request = (struct http_request){
        .method = bytes_of(method),
        .path = bytes_of(path),
        .host = BYTES("localhost"),
        .body.budget = &rig->desk.commons->budget,
        .has_body = true,
    };
    headers_add(&request->headers, BYTES("content-type"), BYTES("application/json"));
    if (header.name.len > 0)
        headers_add(&request->headers, header.name, header.value);
    assert_true(held_append(&request->body, bytes_of(body)));
    gate_handler(&rig->desk).on_request(&rig->desk, &client->exchange);
    return client;
}

struct client *rig_send(struct rig *rig, const char *method, const char *path, const char *body)
{
    return send_request(rig, method, path, body, (struct header){0});
}

struct client *rig_send_with(struct rig *rig, const char *path, const char *body,
                             struct header header)
{
    return send_request(rig, "POST", path, body, header);
}

struct client *client_wait(struct client *client)
{
    struct virtual_clock *time = &client->rig->time;
    while (!client->ended) {
        int64_t due_ms = clock_next_due_ms(&time->clock);
        assert_true(due_ms != NEVER_MS);
        virtual_clock_advance(time, later(due_ms - time->now_ms, 0));
    }
    return client;
}

void client_drain(struct client *client)
{
    client->congested = false;
    client->exchange.listener->on_drained(client->exchange.owner);
}

void client_leave(struct client *client)
{
    if (!client->ended)
        client->exchange.listener->on_gone(client->exchange.owner);
    assert_true(client->ended);
}

void client_free(struct client *client)
{
    assert_true(client->ended);
    headers_free(&client->exchange.request.headers);
    headers_free(&client->headers);
    buffer_free(&client->body);
    free(client);
}
