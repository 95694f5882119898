#include "base/alloc.h"
#include "net/connection.h"

#include <assert.h>

enum { CONGESTION_BYTES = 64 * 1024 };

static struct connection *connection_of(const struct exchange *exchange)
{
    struct connection *connection = CONTAINER_OF(exchange, struct connection, exchange);
    assert(connection->state == CONNECTION_SERVING);
    return connection;
}

static bool is_gone(const struct connection *connection)
{
    return connection->wire.fd < 0;
}

static void after_sending(struct connection *connection)
{
    const struct memory_budget *budget = connection->output.budget;
    if (connection->output.queued > CONGESTION_BYTES ||
        (connection->blocked && atomic_load(&budget->used) >= budget->limit))
        connection->congested = true;
    if (!connection->blocked || connection->congested)
        connection_turn_soon(connection);
}

static void send_head(struct exchange *exchange, int status, const struct headers *headers,
                      int64_t length)
{
    struct connection *connection = connection_of(exchange);
    if (is_gone(connection))
        return;
    if (connection->server->draining)
        connection->response.keep_alive = false;
    response_head(&connection->response, status, headers, length,
                  clock_wall_ms(&connection->server->loop->clock));
    after_sending(connection);
}

static void send_copy(struct exchange *exchange, struct bytes data)
{
    struct connection *connection = connection_of(exchange);
    if (is_gone(connection))
        return;
    response_data(&connection->response, data);
    after_sending(connection);
}

static void send_held(struct exchange *exchange, struct held *data)
{
    struct connection *connection = connection_of(exchange);
    if (is_gone(connection)) {
        held_free(data);
        return;
    }
    response_held(&connection->response, data);
    after_sending(connection);
}

static bool is_congested(const struct exchange *exchange)
{
    const struct connection *connection = connection_of(exchange);
    return connection->congested && !is_gone(connection);
}

static void end(struct exchange *exchange, bool whole)
{
    struct connection *connection = connection_of(exchange);
    exchange->listener = NULL;
    exchange->owner = NULL;
    if (is_gone(connection)) {
        connection->state = CONNECTION_CLOSED;
    } else {
        connection->sequel = response_end(&connection->response, whole);
        connection->state = CONNECTION_FLUSHING;
    }
    connection_turn_soon(connection);
}

static void finish(struct exchange *exchange)
{
    end(exchange, true);
}

static void cut_short(struct exchange *exchange)
{
    end(exchange, false);
}

const struct exchange_ops connection_exchange_ops = {
    .send_head = send_head,
    .send = send_copy,
    .send_held = send_held,
    .congested = is_congested,
    .finish = finish,
    .abort = cut_short,
};
