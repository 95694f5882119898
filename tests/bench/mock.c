/* An upstream that costs next to nothing: mock FOLDER. It prints its port, and answers each request
 * with a file that holds a whole HTTP response. The request's headers steer it:
 *
 *   X-Answer: N        the file is FOLDER/answer-N
 *   X-Body-Length: N   the request's body must have this length
 *   X-Interval-Ms: N   send one event at a time, this far apart
 *   X-Hold-After: N    send this many events, and the rest on SIGUSR1 */
#include "program.h"

#include <event2/listener.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/queue.h>

enum { MAX_ANSWERS = 64, BACKLOG = 8192 };

struct connection {
    struct event *readable;
    struct event *writable;
    struct event *timer;
    struct piece head;
    bool in_body;
    size_t body_left;
    long interval_ms;
    struct text due;  /* of the answer, what is to be sent now */
    struct text rest; /* and what follows it */
    LIST_ENTRY(connection) link;
};

static LIST_HEAD(, connection) connections;

static struct text answer_file(long number)
{
    static struct text answers[MAX_ANSWERS];
    if (number < 0 || number >= MAX_ANSWERS)
        errx(1, "a request names no answer");
    if (!answers[number].data) {
        char name[32];
        snprintf(name, sizeof name, "answer-%ld", number);
        answers[number] = map_file(name);
    }
    return answers[number];
}

/* A failed send needs no handling: the read that follows finds the connection closed. */
static void send_more(struct connection *connection, size_t count)
{
    connection->due.len += count;
    connection->rest = skip(connection->rest, count);
    if (connection->due.len > 0)
        send_some(connection->writable, &connection->due);
}

/* Each event is a chunk of its own. */
static size_t length_of_events(struct text answer, long count)
{
    static const char ending[] = "\n\n\r\n";
    size_t length = 0;
    for (long i = 0; i < count && length < answer.len; i++) {
        const char *end = memmem(answer.data + length, answer.len - length, ending, strlen(ending));
        length = end ? (size_t)(end - answer.data) + strlen(ending) : answer.len;
    }
    return length;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *connection = context;
    send_more(connection, length_of_events(connection->rest, 1));
    struct timeval interval = milliseconds(connection->interval_ms);
    if (connection->rest.len > 0)
        evtimer_add(connection->timer, &interval);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    send_more(context, 0);
}

static void respond(struct connection *connection)
{
    const char *head = connection->head.text;
    struct text answer = answer_file(header_number(head, "\nX-Answer:", -1));
    long hold_after = header_number(head, "\nX-Hold-After:", 0);
    connection->due = (struct text){answer.data, 0};
    connection->rest = answer;
    connection->interval_ms = header_number(head, "\nX-Interval-Ms:", 0);
    if (connection->interval_ms > 0)
        on_timer(-1, 0, connection);
    else
        send_more(connection, hold_after > 0 ? length_of_events(answer, hold_after) : answer.len);
}

static void take_request(struct connection *connection, struct text input)
{
    if (!connection->in_body) {
        if (!gather(&connection->head, &input, "\r\n\r\n"))
            return;
        long length = header_number(connection->head.text, "\nContent-Length:", -1);
        if (length < 0 || length != header_number(connection->head.text, "\nX-Body-Length:", -1))
            errx(1, "a request has the wrong length:\n%s", connection->head.text);
        connection->body_left = (size_t)length;
    }
    if (input.len > connection->body_left)
        errx(1, "a request goes on past its length");
    connection->body_left -= input.len;
    connection->in_body = connection->body_left > 0;
    if (!connection->in_body)
        respond(connection);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct connection *connection = context;
    struct text input;
    if (receive(fd, &input)) {
        take_request(connection, input);
    } else {
        event_free(connection->readable);
        event_free(connection->writable);
        event_free(connection->timer);
        LIST_REMOVE(connection, link);
        free(connection);
        close(fd);
    }
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *peer,
                      int peer_size, void *base)
{
    (void)listener, (void)peer, (void)peer_size;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        err(1, "calloc");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    connection->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, connection);
    connection->writable = event_new(base, fd, EV_WRITE, on_writable, connection);
    connection->timer = evtimer_new(base, on_timer, connection);
    LIST_INSERT_HEAD(&connections, connection, link);
    event_add(connection->readable, NULL);
}

static void on_release(evutil_socket_t signal, short what, void *context)
{
    (void)signal, (void)what, (void)context;
    for (struct connection *each = LIST_FIRST(&connections); each; each = LIST_NEXT(each, link))
        if (each->rest.len > 0)
            send_more(each, each->rest.len);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: mock FOLDER");
    if (chdir(argv[1]) != 0)
        err(1, "%s", argv[1]);
    struct event_base *base = precise_loop();
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    struct evconnlistener *listener = evconnlistener_new_bind(
        base, on_accept, base, 0, BACKLOG, (struct sockaddr *)&address, (int)size);
    if (!listener ||
        getsockname(evconnlistener_get_fd(listener), (struct sockaddr *)&address, &size) != 0)
        err(1, "listen");
    event_add(evsignal_new(base, SIGUSR1, on_release, NULL), NULL);
    printf("{\"port\":%d}\n", ntohs(address.sin_port));
    fflush(stdout);
    return event_base_dispatch(base);
}
