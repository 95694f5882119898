/* How long a port waits for a client, in milliseconds: real sockets, on a clock that the test
 * moves. */
#include "limit.h"
#include "net/admin_port.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define GET "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n"

enum { LARGE = 4 * 1024 * 1024 }; /* more than a socket takes */

struct stall {
    const char *before;
    const char *after;
    const char *beyond; /* how the last words begin, past the limit */
    bool large_answer;
    bool on_admin_port;
};

static struct loop loop;
static int64_t now_ms;

static int64_t read_now(struct clock *clock)
{
    (void)clock;
    return now_ms;
}

static void turn(void)
{
    event_base_loop(loop.base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    clock_run_due(&loop.clock);
}

static void answer(struct exchange *exchange, int status, size_t size)
{
    char *body = alloc_zeroed(size, 1);
    exchange->ops->send_head(exchange, status, &(struct headers){0}, (int64_t)size);
    exchange->ops->send(exchange, (struct bytes){body, size});
    exchange->ops->finish(exchange);
    free(body);
}

static void on_request(void *stall, struct exchange *exchange)
{
    answer(exchange, 200, ((const struct stall *)stall)->large_answer ? LARGE : 0);
}

static void on_refused(void *stall, struct exchange *exchange, int status, const char *why)
{
    (void)stall;
    (void)why;
    answer(exchange, status, 0);
}

static void say(int fd, const char *text)
{
    assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
    turn();
}

static void hear(int fd, struct buffer *heard)
{
    heard->len = 0;
    for (ssize_t count; (count = recv(fd, buffer_reserve(heard, LARGE), LARGE, 0)) > 0; turn())
        heard->len += (size_t)count;
}

static bool is_given_up(int fd)
{
    struct pollfd state = {.fd = fd, .events = POLLRDHUP};
    return poll(&state, 1, 0) > 0;
}

static int64_t stall_on(struct server *server, const struct stall *stall, int64_t for_ms)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    int fd = ends[0];
    server->handler = (struct request_handler){on_request, on_refused, (void *)stall};
    server->rules.grace_ms = 0;
    server->open++;
    server_adopt(server, ends[1], false);
    struct buffer heard = {0};
    say(fd, stall->before);
    if (!stall->large_answer)
        hear(fd, &heard);

    /* What comes within the last millisecond is in time. */
    while (!is_given_up(fd) && clock_next_due_ms(&loop.clock) < for_ms) {
        now_ms = clock_next_due_ms(&loop.clock);
        turn();
    }
    bool given_up = is_given_up(fd);
    if (!given_up) {
        now_ms = for_ms - 1;
        say(fd, stall->after);
    }
    hear(fd, &heard);
    assert_true(bytes_starts_with(buffer_bytes(&heard), given_up ? stall->beyond : "HTTP/1.1 200"));
    assert_int_equal(heard.len > LARGE, stall->large_answer && !given_up);
    buffer_free(&heard);
    close(fd);
    return given_up ? now_ms : for_ms;
}

static int64_t stall_for(const struct limit *limit, int64_t for_ms)
{
    const struct stall *stall = limit->detail;
    loop_init(&loop);
    loop.clock.read_monotonic_ms = read_now;
    now_ms = 0;
    struct admin_port port;
    admin_port_init(&port, &loop);
    admin_port_follow_timeout(&port, SECONDS(60));
    /* The proxy's port has the same server, under limits.client_timeout itself. */
    if (!stall->on_admin_port)
        port.server.rules.client_timeout_ms = SECONDS(60);
    int64_t waited_ms = stall_on(&port.server, stall, for_ms);
    admin_port_free(&port);
    assert_int_equal(port.budget.used, 0);
    loop_free(&loop);
    return waited_ms;
}

#define STALL(...)                            \
    .offer = stall_for, &(const struct stall) \
    {                                         \
        .before = __VA_ARGS__                 \
    }

static const struct limit limits[] = {
    {"a new connection", SECONDS(60), STALL("", GET, "")},
    {"a connection that is kept alive", SECONDS(60), STALL(GET, GET, "")},
    {"a head", SECONDS(60), STALL("GET / HTTP/1.1\r\n", "Host: a\r\n\r\n", "HTTP/1.1 408")},
    {"a body", SECONDS(60), STALL(POST, "x", "HTTP/1.1 408")},
    {"an answer that is not read", SECONDS(60),
     STALL(GET, "", "HTTP/1.1 200", .large_answer = true), .slack = 4},
    {"a body on the admin port", SECONDS(10),
     STALL(POST, "x", "HTTP/1.1 408", .on_admin_port = true)},
};

int main(int count, char **arguments)
{
    (void)count;
    return limits_try(limits, COUNT_OF(limits), arguments);
}
