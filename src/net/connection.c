#include "net/connection.h"

#include "base/alloc.h"

#include <stdlib.h>

enum {
    NO_ROOM_WAIT_MS = 500, /* for the head of a request that will get a 503, and to linger after */
    LINGER_SILENCE_MS = 2000,
    DRAIN_LINGER_SILENCE_MS = 200,
    DRAIN_FIRST_REQUEST_MS = 1000,
    RESET_POLL_MS = 20,
    PROGRESS_CHECKS = 4, /* in each client_timeout */
};

static int64_t now_ms(const struct connection *connection)
{
    return loop_now_ms(connection->server->loop);
}

static int64_t client_timeout_ms(const struct connection *connection)
{
    return connection->server->rules.client_timeout_ms;
}

void connection_set_deadline(struct connection *connection, int64_t from_now_ms)
{
    timer_set(&connection->server->loop->clock, &connection->deadline,
              now_ms(connection) + from_now_ms);
}

void connection_turn_soon(struct connection *connection)
{
    if (!timer_is_set(&connection->turn))
        timer_soon(&connection->server->loop->clock, &connection->turn);
}

void connection_set_idle(struct connection *connection, bool idle)
{
    struct server *server = connection->server;
    if (idle == connection->is_idle)
        return;
    connection->is_idle = idle;
    if (idle) {
        TAILQ_INSERT_TAIL(&server->idle, connection, in_idle);
        atomic_fetch_add_explicit(&server->idle_count, 1, memory_order_relaxed);
    } else {
        TAILQ_REMOVE(&server->idle, connection, in_idle);
        atomic_fetch_sub_explicit(&server->idle_count, 1, memory_order_relaxed);
    }
}

static int wanted_events(const struct connection *connection)
{
    if (connection->wire.fd < 0 || connection->state == CONNECTION_RESETTING)
        return 0;
    bool writing = connection->blocked ||
                   (connection->state == CONNECTION_READING && connection->wire.read_needs_write);
    switch (connection->held_input) {
    case INPUT_NONE:
        return EV_READ | (writing ? EV_WRITE : 0);
    case INPUT_WAITING:
        /* Only a hang-up matters now. libevent reports no reset to EV_CLOSED alone, and spins. */
        return writing ? EV_WRITE | EV_CLOSED : EV_READ | EV_ET;
    default:
        return writing ? EV_WRITE : 0;
    }
}

/* An ordinary call wants EV_READ from start to end, and so costs no system call here. */
static void watch(struct connection *connection)
{
    loop_watch(connection->server->loop, &connection->ready, connection->wire.fd,
               wanted_events(connection));
}

static void release_socket(struct connection *connection)
{
    struct server *server = connection->server;
    if (connection->wire.fd < 0)
        return;
    loop_watch(server->loop, &connection->ready, connection->wire.fd, 0);
    /* Where the close is what ends the body, an orderly one would pass half an answer as whole. */
    bool mid_answer =
        connection->state != CONNECTION_READING && connection->state != CONNECTION_LINGERING;
    wire_close(&connection->wire, mid_answer);
    timer_stop(&server->loop->clock, &connection->deadline);
    connection_set_idle(connection, false);
    output_clear(&connection->output);
    held_free(&connection->read_ahead);
    if (!connection->no_room)
        atomic_fetch_sub(server->rules.admitted, 1);
    atomic_fetch_sub(&server->open, 1);
    if (server->on_descriptor_freed)
        server->on_descriptor_freed(server);
}

void connection_close(struct connection *connection)
{
    release_socket(connection);
    if (connection->state != CONNECTION_SERVING) {
        connection->state = CONNECTION_CLOSED;
        connection_turn_soon(connection);
    } else if (connection->exchange.listener) {
        connection->exchange.listener->on_gone(connection->exchange.owner);
    }
}

void connection_free(struct connection *connection)
{
    release_socket(connection);
    timer_stop(&connection->server->loop->clock, &connection->turn);
    TAILQ_REMOVE(&connection->server->all, connection, in_all);
    request_parser_reset(&connection->parser);
    free(connection);
}

static bool awaits_request(const struct connection *connection)
{
    return connection->state == CONNECTION_READING && connection->parser.phase == PARSER_WAITING;
}

static void close_politely(struct connection *connection)
{
    if (connection->wire.tls)
        wire_shut(&connection->wire, true);
    connection_close(connection);
}

bool connection_close_if_idle(struct connection *connection)
{
    if (!awaits_request(connection))
        return false;
    connection_read(connection);
    if (awaits_request(connection))
        close_politely(connection);
    return connection->state == CONNECTION_CLOSED;
}

static void keep_lingering(struct connection *connection)
{
    int64_t limit_ms = connection->no_room ? NO_ROOM_WAIT_MS : client_timeout_ms(connection);
    int64_t silence_ms = connection->server->draining ? DRAIN_LINGER_SILENCE_MS : LINGER_SILENCE_MS;
    connection_set_deadline(
        connection, earlier(silence_ms, connection->since_ms + limit_ms - now_ms(connection)));
}

void connection_drain(struct connection *connection)
{
    if (connection->state == CONNECTION_LINGERING)
        keep_lingering(connection);
    else if (connection->is_idle)
        connection_close_if_idle(connection);
    else if (awaits_request(connection))
        /* Clients expect a kept connection to close, but not one that they have just opened. */
        connection_set_deadline(connection, DRAIN_FIRST_REQUEST_MS);
}

static void discard_input(struct connection *connection)
{
    ssize_t count = wire_read(&connection->wire, connection->server->scratch, SERVER_SCRATCH_SIZE);
    if (count > 0)
        keep_lingering(connection);
    else if (count != WIRE_AGAIN)
        connection_close(connection);
}

static void linger(struct connection *connection)
{
    wire_shut(&connection->wire, connection->sequel != SEQUEL_CUT);
    held_free(&connection->read_ahead);
    connection->state = CONNECTION_LINGERING;
    connection->held_input = INPUT_NONE;
    connection->since_ms = now_ms(connection);
    keep_lingering(connection);
}

static void note_progress(struct connection *connection)
{
    connection->since_ms = now_ms(connection);
    connection->unconfirmed = wire_unconfirmed(&connection->wire);
}

/* The system's buffer can hold megabytes, and reports room only once much of it has left. So a
 * slow reader shows in what it has confirmed long before a write succeeds again. */
static void check_progress(struct connection *connection)
{
    if (wire_unconfirmed(&connection->wire) != connection->unconfirmed)
        note_progress(connection);
    bool resetting = connection->state == CONNECTION_RESETTING;
    int64_t timeout_ms = client_timeout_ms(connection);
    if (now_ms(connection) - connection->since_ms >= timeout_ms ||
        (resetting && connection->unconfirmed == 0))
        connection_close(connection);
    else
        connection_set_deadline(connection,
                                resetting ? RESET_POLL_MS : timeout_ms / PROGRESS_CHECKS + 1);
}

static void await_next_request(struct connection *connection)
{
    bool input_seen = connection->held_input != INPUT_NONE;
    connection->state = CONNECTION_READING;
    connection->held_input = INPUT_NONE;
    connection_set_deadline(connection, client_timeout_ms(connection));
    connection_set_idle(connection, true);
    if (connection->read_ahead.len > 0)
        connection_use_read_ahead(connection);
    if (input_seen && connection->state == CONNECTION_READING)
        connection_read(connection);
    else if (input_seen && connection->state == CONNECTION_SERVING)
        connection->held_input = INPUT_WAITING;
}

static void after_answer(struct connection *connection)
{
    if (connection->sequel == SEQUEL_RESET) {
        connection->state = CONNECTION_RESETTING;
        note_progress(connection);
        connection_set_deadline(connection, RESET_POLL_MS);
    } else if (connection->sequel == SEQUEL_NEXT_REQUEST && !connection->server->draining) {
        await_next_request(connection);
    } else {
        linger(connection);
    }
}

static void write_output(struct connection *connection)
{
    size_t before = connection->output.queued;
    bool was_blocked = connection->blocked;
    if (before > 0 && !output_write(&connection->output, &connection->wire)) {
        connection_close(connection);
        return;
    }
    connection->blocked = connection->output.queued > 0;
    if (connection->state == CONNECTION_READING)
        return; /* a 100 Continue, under the deadline of the request */
    if (!connection->blocked) {
        timer_stop(&connection->server->loop->clock, &connection->deadline);
    } else if (!was_blocked || connection->output.queued < before ||
               !timer_is_set(&connection->deadline)) {
        note_progress(connection);
        check_progress(connection);
    }
}

static void on_turn(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, turn);
    if (connection->state == CONNECTION_CLOSED) {
        connection_free(connection);
        return;
    }
    if (connection->state == CONNECTION_FLUSHING)
        request_parser_reset(&connection->parser);
    if (connection->wire.fd >= 0 && connection->state <= CONNECTION_FLUSHING)
        write_output(connection);
    if (connection->wire.fd >= 0 && !connection->blocked) {
        bool was_congested = connection->congested;
        connection->congested = false;
        if (connection->state == CONNECTION_FLUSHING)
            after_answer(connection);
        else if (was_congested && connection->exchange.listener)
            connection->exchange.listener->on_drained(connection->exchange.owner);
    }
    watch(connection);
}

static void on_deadline(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, deadline);
    if (connection->state == CONNECTION_LINGERING)
        connection_close(connection);
    else if (connection->state != CONNECTION_READING)
        check_progress(connection);
    else if (awaits_request(connection) && (!connection->no_room || connection->wire.tls))
        close_politely(connection);
    else if (connection->no_room)
        connection_refuse(connection, 503, connection->no_room);
    else
        connection_refuse(connection, 408,
                          "The request did not arrive within limits.client_timeout.");
}

/* A pipelined request stays with the system until its turn, which bounds what we hold. */
static void notice_input(struct connection *connection)
{
    int found = wire_peek(&connection->wire);
    if (found == WIRE_ENDED && connection->state == CONNECTION_SERVING)
        connection_close(connection);
    else if (found != WIRE_AGAIN)
        connection->held_input = found == WIRE_ENDED ? INPUT_ENDED : INPUT_WAITING;
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    struct connection *connection = context;
    if (wire_is_in_handshake(&connection->wire) &&
        !handshakes_take_step(&connection->server->loop->with_clients))
        return;
    if (connection->blocked && (what & EV_WRITE))
        connection_turn_soon(connection);
    if (connection->state == CONNECTION_READING)
        connection_read(connection);
    else if (connection->state == CONNECTION_LINGERING)
        discard_input(connection);
    else if (what & (EV_READ | EV_CLOSED))
        notice_input(connection);
    watch(connection);
}

void connection_start(struct server *server, int fd, const char *no_room)
{
    const struct port_rules *rules = &server->rules;
    struct connection *connection = alloc_zeroed(1, sizeof *connection);
    connection->exchange.ops = &connection_exchange_ops;
    connection->server = server;
    connection->no_room = no_room;
    connection->wire = wire_open(fd, rules->tls);
    connection->ready = (struct interest){.on_ready = on_ready, .context = connection};
    connection->turn.fire = on_turn;
    connection->deadline.fire = on_deadline;
    connection->read_ahead.budget = rules->limits.budget;
    request_parser_init(&connection->parser, &rules->limits, &connection->exchange.request);
    output_init(&connection->output, rules->limits.budget);
    /* Time in the system's queue counts, or a long queue would be served a grace at a time. */
    if (rules->grace_ms > 0)
        connection->protected_until_ms =
            now_ms(connection) + rules->grace_ms - wire_silent_ms(&connection->wire);
    TAILQ_INSERT_TAIL(&server->all, connection, in_all);
    connection_set_deadline(connection, no_room ? NO_ROOM_WAIT_MS : rules->client_timeout_ms);
    watch(connection);
}
