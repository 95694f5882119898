/* A load generator that checks every byte:
 * client PORT REQUEST EXPECTED CONNECTIONS CALLS RAMP_MS PERIOD_MS.
 *
 * It opens CONNECTIONS over RAMP_MS, and sends the file REQUEST on them CALLS times in all. Each
 * answer must be a 200 whose body is the file EXPECTED, in which a NUL matches any byte; only
 * comments may be added between events. It prints a line of JSON at three moments: "open", when
 * every connection has had a part of an answer; "closing", when the first answer has ended; and
 * "done".
 *
 * A connection starts its next call when the last has ended, but no more than one every PERIOD_MS.
 * KEY_HOLE in the request is filled with a new key for each call, and a replay is an error. */
#include "program.h"

#include <inttypes.h>
#include <time.h>

enum { PATIENCE_S = 90 };

static const char KEY_HOLE[] = "################################";

enum state { STATE_HEAD, STATE_CHUNK_SIZE, STATE_BODY, STATE_CHUNK_END, STATE_LAST_LINE };

struct connection {
    struct event *readable;
    struct event *writable;
    struct event *pacer;
    char *keyed_request; /* its own copy, if the request has a hole */
    struct text unsent;
    struct text expected; /* what has yet to come */
    enum state state;
    bool chunked;
    bool answering;
    int comment_lines; /* yet to end, of a keep-alive comment and the blank line after it */
    size_t left;       /* of the chunk, or of a body with a length */
    double called_ms, next_call_ms, last_read_ms;
    struct piece piece;
};

static struct {
    struct event_base *base;
    struct event *dialer;
    struct text request;
    struct text expected;
    const char *key_hole;
    struct connection *connections;
    double *latencies_ms;
    long port, connection_count, call_count, ramp_ms, period_ms;
    long dialed, answering, started, finished, events, reads;
    double began_ms, longest_gap_ms;
} load;

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void report(const char *moment)
{
    printf("{\"moment\":\"%s\",\"events\":%ld,\"longestGapMs\":%.3f}\n", moment, load.events,
           load.longest_gap_ms);
    fflush(stdout);
}

static int compare_times(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static void report_done(void)
{
    double took_ms = now_ms() - load.began_ms;
    qsort(load.latencies_ms, (size_t)load.call_count, sizeof *load.latencies_ms, compare_times);
    printf("{\"moment\":\"done\",\"longestGapMs\":%.3f,\"callsPerSecond\":%.1f,"
           "\"medianMs\":%.4f,\"p99Ms\":%.4f}\n",
           load.longest_gap_ms, (double)load.call_count * 1e3 / took_ms,
           load.latencies_ms[load.call_count / 2], load.latencies_ms[load.call_count * 99 / 100]);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *connection = context;
    if (!send_some(connection->writable, &connection->unsent))
        err(1, "send");
}

static struct text with_new_key(struct connection *connection)
{
    static uint64_t count;
    if (!connection->keyed_request) {
        connection->keyed_request = malloc(load.request.len);
        if (!connection->keyed_request)
            err(1, "malloc");
        memcpy(connection->keyed_request, load.request.data, load.request.len);
    }
    char key[sizeof KEY_HOLE];
    snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, (uint64_t)(load.began_ms * 1e3),
             count++);
    memcpy(connection->keyed_request + (load.key_hole - load.request.data), key, sizeof key - 1);
    return (struct text){connection->keyed_request, load.request.len};
}

static void send_call(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *connection = context;
    connection->called_ms = now_ms();
    connection->state = STATE_HEAD;
    connection->unsent = load.key_hole ? with_new_key(connection) : load.request;
    connection->expected = load.expected;
    connection->last_read_ms = 0;
    on_writable(-1, 0, connection);
}

static void start_call(struct connection *connection)
{
    load.started++;
    long wait_ms = (long)(connection->next_call_ms - now_ms());
    connection->next_call_ms += (double)load.period_ms;
    struct timeval pause = milliseconds(wait_ms);
    if (wait_ms > 0)
        evtimer_add(connection->pacer, &pause);
    else
        send_call(-1, 0, connection);
}

static void finish_call(struct connection *connection)
{
    if (connection->expected.len > 0)
        errx(1, "an answer is %zu bytes short", connection->expected.len);
    load.latencies_ms[load.finished] = now_ms() - connection->called_ms;
    if (++load.finished == 1)
        report("closing");
    if (load.finished == load.call_count) {
        report_done();
        exit(0);
    }
    /* Connections that are yet to be opened have a call each. */
    if (load.started + load.connection_count - load.dialed < load.call_count)
        start_call(connection);
    else
        event_del(connection->readable);
}

static bool follows_event(const char *at)
{
    return at - load.expected.data >= 2 && at[-1] == '\n' && at[-2] == '\n';
}

static void check_body(struct connection *connection, struct text part)
{
    struct text expected = connection->expected;
    for (size_t i = 0; i < part.len; i++) {
        char byte = part.data[i];
        if (connection->comment_lines > 0) {
            connection->comment_lines -= byte == '\n';
        } else if (expected.len > 0 && (*expected.data == byte || *expected.data == '\0')) {
            expected = skip(expected, 1);
            load.events += byte == '\n' && follows_event(expected.data);
        } else if (byte == ':' && follows_event(expected.data)) {
            connection->comment_lines = 2;
        } else {
            errx(1, "an answer is wrong from byte %zu: %.*s", load.expected.len - expected.len,
                 part.len - i < 400 ? (int)(part.len - i) : 400, part.data + i);
        }
    }
    connection->expected = expected;
    if (!connection->answering && ++load.answering == load.connection_count)
        report("open");
    connection->answering = true;
}

static void take_body(struct connection *connection, struct text *input)
{
    size_t count = input->len < connection->left ? input->len : connection->left;
    check_body(connection, (struct text){input->data, count});
    *input = skip(*input, count);
    connection->left -= count;
    if (connection->left == 0 && connection->chunked)
        connection->state = STATE_CHUNK_END;
    else if (connection->left == 0)
        finish_call(connection);
}

static void take_piece(struct connection *connection, const char *piece)
{
    switch (connection->state) {
    case STATE_HEAD:
        if (strncmp(piece, "HTTP/1.1 200 ", strlen("HTTP/1.1 200 ")) != 0)
            errx(1, "an answer is not a 200:\n%s", piece);
        if (load.key_hole && strcasestr(piece, "\nBreakwater-Replayed:"))
            errx(1, "a new key got a replay");
        connection->left = (size_t)header_number(piece, "\nContent-Length:", 0);
        connection->chunked = connection->left == 0;
        connection->state = connection->chunked ? STATE_CHUNK_SIZE : STATE_BODY;
        break;
    case STATE_CHUNK_SIZE:
        connection->left = strtoul(piece, NULL, 16);
        connection->state = connection->left > 0 ? STATE_BODY : STATE_LAST_LINE;
        break;
    case STATE_CHUNK_END:
        connection->state = STATE_CHUNK_SIZE;
        break;
    default:
        finish_call(connection);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct connection *connection = context;
    struct text input;
    if (!receive(fd, &input))
        errx(1, "a connection ended early");
    double now = now_ms();
    if (connection->last_read_ms > 0 && now - connection->last_read_ms > load.longest_gap_ms)
        load.longest_gap_ms = now - connection->last_read_ms;
    connection->last_read_ms = now;
    load.reads++;
    while (input.len > 0) {
        const char *delimiter = connection->state == STATE_HEAD ? "\r\n\r\n" : "\r\n";
        if (connection->state == STATE_BODY)
            take_body(connection, &input);
        else if (gather(&connection->piece, &input, delimiter))
            take_piece(connection, connection->piece.text);
    }
}

static void dial(struct connection *connection)
{
    struct sockaddr_in address = loopback(load.port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0 ||
        (connect(fd, (struct sockaddr *)&address, sizeof address) && errno != EINPROGRESS))
        err(1, "connect");
    connection->readable = event_new(load.base, fd, EV_READ | EV_PERSIST, on_readable, connection);
    connection->writable = event_new(load.base, fd, EV_WRITE, on_writable, connection);
    connection->pacer = evtimer_new(load.base, send_call, connection);
    connection->next_call_ms = now_ms();
    event_add(connection->readable, NULL);
    start_call(connection);
}

static void on_dial(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    long elapsed_ms = (long)(now_ms() - load.began_ms);
    while (load.dialed < load.connection_count &&
           load.dialed * load.ramp_ms <= elapsed_ms * load.connection_count)
        dial(&load.connections[load.dialed++]);
    struct timeval pause = milliseconds(1);
    if (load.dialed < load.connection_count)
        evtimer_add(load.dialer, &pause);
}

static void on_watchdog(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    bool held = memmem(load.request.data, load.request.len, "X-Hold-After", strlen("X-Hold-After"));
    if (load.reads == 0 && !(held && load.answering == load.connection_count))
        errx(1, "nothing has arrived for %d s", PATIENCE_S);
    load.reads = 0;
}

int main(int argc, char **argv)
{
    if (argc != 8)
        errx(2, "usage: client PORT REQUEST EXPECTED CONNECTIONS CALLS RAMP_MS PERIOD_MS");
    load.port = strtol(argv[1], NULL, 10);
    load.request = map_file(argv[2]);
    load.expected = map_file(argv[3]);
    load.connection_count = strtol(argv[4], NULL, 10);
    load.call_count = strtol(argv[5], NULL, 10);
    load.ramp_ms = strtol(argv[6], NULL, 10);
    load.period_ms = strtol(argv[7], NULL, 10);
    load.key_hole = memmem(load.request.data, load.request.len, KEY_HOLE, strlen(KEY_HOLE));
    if (load.connection_count < 1 || load.call_count < load.connection_count)
        errx(2, "every connection needs a call");
    load.connections = calloc((size_t)load.connection_count, sizeof *load.connections);
    load.latencies_ms = calloc((size_t)load.call_count, sizeof *load.latencies_ms);
    if (!load.connections || !load.latencies_ms)
        err(1, "calloc");
    load.base = load.period_ms > 0 ? precise_loop() : event_base_new();
    load.dialer = evtimer_new(load.base, on_dial, NULL);
    load.began_ms = now_ms();
    event_add(event_new(load.base, -1, EV_PERSIST, on_watchdog, NULL),
              &(struct timeval){.tv_sec = PATIENCE_S});
    on_dial(-1, 0, NULL);
    event_base_dispatch(load.base);
    return 1;
}
