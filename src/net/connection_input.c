#include "net/connection.h"

enum {
    READS_PER_TURN = 16,
    MS_PER_BODY_BYTE = 1, /* a body that is slower than 1 kB a second runs out of time */
};

static bool is_settled(const struct request_parser *parser)
{
    return parser->phase == PARSER_DONE || parser->phase == PARSER_REFUSED;
}

static const char *why_refused(const struct connection *connection)
{
    const struct refusal *refusal = &connection->parser.refusal;
    const char *own_limits = connection->server->rules.own_limits;
    bool past_a_limit = refusal->status == 408 || refusal->status == 413 || refusal->status == 431;
    return past_a_limit && own_limits ? own_limits : refusal->why;
}

static void hand_over(struct connection *connection)
{
    const struct request_handler *handler = &connection->server->handler;
    const struct request_parser *parser = &connection->parser;
    struct exchange *exchange = &connection->exchange;
    timer_stop(&connection->server->loop->clock, &connection->deadline);
    connection_set_idle(connection, false);
    connection->state = CONNECTION_SERVING;
    connection->response = (struct response){
        .output = &connection->output,
        .to_head_request = bytes_is(exchange->request.method, "HEAD"),
        .http_1_0 = parser->terms.http_1_0,
        .keep_alive = parser->terms.keep_alive && parser->phase == PARSER_DONE,
    };
    exchange->request.tls = connection->wire.tls != NULL;
    if (parser->phase == PARSER_DONE)
        handler->on_request(handler->context, exchange);
    else
        handler->on_refused(handler->context, exchange, parser->refusal.status,
                            why_refused(connection));
}

void connection_refuse(struct connection *connection, int status, const char *why)
{
    request_parser_refuse(&connection->parser, status, why);
    hand_over(connection);
}

static void after_head(struct connection *connection, bool body_has_begun)
{
    struct request_parser *parser = &connection->parser;
    if (connection->no_room) {
        request_parser_refuse(parser, 503, connection->no_room);
    } else if (parser->phase == PARSER_IN_BODY && parser->terms.expects_continue &&
               !body_has_begun) {
        output_append(&connection->output, BYTES("HTTP/1.1 100 Continue\r\n\r\n"));
        connection_turn_soon(connection);
    }
}

/* Returns what belongs to later requests. */
static struct bytes feed(struct connection *connection, struct bytes input)
{
    struct request_parser *parser = &connection->parser;
    while (input.len > 0 && !is_settled(parser)) {
        bool in_head = parser->phase < PARSER_IN_BODY;
        input = bytes_skip(input, request_parser_feed(parser, input));
        if (in_head && (parser->phase == PARSER_IN_BODY || parser->phase == PARSER_DONE))
            after_head(connection, input.len > 0);
    }
    return parser->phase == PARSER_DONE ? input : NO_BYTES;
}

/* The head gets one client_timeout in all. The body gets another, which its bytes top up. */
static void move_deadline(struct connection *connection, enum parser_phase before, size_t gained)
{
    struct loop *loop = connection->server->loop;
    int64_t timeout_ms = connection->server->rules.client_timeout_ms;
    if (connection->no_room)
        return;
    if (connection->parser.phase != before) {
        connection_set_idle(connection, false);
        connection_set_deadline(connection, timeout_ms);
    } else if (gained > 0) {
        int64_t earned_ms = connection->deadline.due_ms + (int64_t)gained * MS_PER_BODY_BYTE;
        timer_set(&loop->clock, &connection->deadline,
                  earlier(earned_ms, loop_now_ms(loop) + timeout_ms));
    }
}

/* Whether more may be waiting. */
static bool read_once(struct connection *connection)
{
    struct request_parser *parser = &connection->parser;
    char *scratch = connection->server->scratch;
    size_t size = parser->phase == PARSER_IN_BODY ? SERVER_SCRATCH_SIZE : WIRE_RECORD_SIZE;
    char *room = request_parser_room(parser, WIRE_RECORD_SIZE, &size);
    ssize_t count = wire_read(&connection->wire, room ? room : scratch, size);
    if (count == WIRE_NOT_TLS)
        request_parser_refuse(parser, 400, "This port speaks HTTPS, not plain HTTP.");
    else if (count == WIRE_ENDED)
        connection_close(connection);
    if (count < 0)
        return false;

    if (room) {
        request_parser_filled(parser, (size_t)count);
    } else {
        struct bytes rest = feed(connection, (struct bytes){scratch, (size_t)count});
        /* A client sends again what was pipelined behind a connection's last answer. */
        if (!held_append(&connection->read_ahead, rest))
            parser->terms.keep_alive = false;
    }
    return !is_settled(parser) && ((size_t)count == size || connection->wire.tls);
}

void connection_read(struct connection *connection)
{
    const struct held *body = &connection->exchange.request.body;
    enum parser_phase phase_before = connection->parser.phase;
    size_t len_before = body->len;
    for (int reads = 0; reads < READS_PER_TURN; reads++)
        if (!read_once(connection))
            break;
    if (connection->state != CONNECTION_READING)
        return;
    if (is_settled(&connection->parser))
        hand_over(connection);
    else
        move_deadline(connection, phase_before, body->len - len_before);
}

void connection_use_read_ahead(struct connection *connection)
{
    struct held *ahead = &connection->read_ahead;
    struct bytes rest = feed(connection, held_bytes(ahead));
    if (rest.len > 0) {
        memmove(ahead->data, rest.data, rest.len);
        ahead->len = rest.len;
    } else {
        held_free(ahead);
    }
    if (is_settled(&connection->parser))
        hand_over(connection);
    else
        move_deadline(connection, PARSER_WAITING, 0);
}
