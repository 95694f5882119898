#include "net/listener.h"

#include "base/alloc.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    BACKLOG = 8192,
    ACCEPTS_PER_TURN = 64,
    RETRY_MS = 10,
    UNSENT_BYTES = 256 * 1024, /* that the system queues for one client, outside limits.memory */
};

void listener_refill(struct listener *listener)
{
    while (listener->loop && listener->reserved < LISTENER_RESERVE) {
        int fd = eventfd(0, EFD_CLOEXEC);
        if (fd < 0)
            return;
        listener->reserve[listener->reserved++] = fd;
    }
}

static void retry_later(struct listener *listener)
{
    timer_set(&listener->loop->clock, &listener->retry, loop_now_ms(listener->loop) + RETRY_MS);
}

static void rest(struct listener *listener)
{
    event_del(&listener->ready);
    retry_later(listener);
}

static void on_retry(struct timer *timer)
{
    struct listener *listener = CONTAINER_OF(timer, struct listener, retry);
    event_add(&listener->ready, NULL);
    listener_refill(listener);
    if (listener->reserved < LISTENER_RESERVE)
        retry_later(listener);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* Accepted sockets inherit these. */
static void set_client_options(int fd)
{
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 15);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
}

/* Whether to try for another. */
static bool accept_one(struct listener *listener)
{
    if (!listener->has_room(listener)) {
        rest(listener);
        return false;
    }
    listener_refill(listener);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool starved = fd < 0 && (errno == EMFILE || errno == ENFILE) && listener->reserved > 0;
    if (starved) {
        close(listener->reserve[--listener->reserved]);
        retry_later(listener);
        fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    }
    if (fd >= 0) {
        if (listener->has_early_clients)
            set_client_options(fd);
        listener->on_accepted(listener, fd, starved);
        return true;
    }
    if (errno == ECONNABORTED)
        return true;
    if (errno != EAGAIN)
        rest(listener);
    else
        listener->has_early_clients = false;
    listener_refill(listener);
    return false;
}

static void accept_some(struct listener *listener, int at_most)
{
    while (at_most > 0 && accept_one(listener))
        at_most--;
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    accept_some(context, ACCEPTS_PER_TURN);
}

void listener_name_socket(int fd, char address[LISTENER_ADDRESS_SIZE])
{
    struct sockaddr_storage bound = {0};
    socklen_t len = sizeof bound;
    char host[INET6_ADDRSTRLEN] = "";
    char port[sizeof "65535"] = "";
    getsockname(fd, (struct sockaddr *)&bound, &len);
    getnameinfo((struct sockaddr *)&bound, len, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    (void)snprintf(address, LISTENER_ADDRESS_SIZE,
                   bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static const char *likely_fix(int error)
{
    switch (error) {
    case EADDRINUSE:
        return "Is another breakwater running? Stop it, or change";
    case EACCES:
        return "A port below 1024 needs privileges; choose a higher one in";
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
        return "This machine has no such address; change";
    default:
        return "Check";
    }
}

static void start(struct listener *listener, struct loop *loop, int fd)
{
    listener->loop = loop;
    listener->fd = fd;
    listener->retry.fire = on_retry;
    listener_name_socket(fd, listener->address);
    listener_refill(listener);
    event_assign(&listener->ready, loop->base, fd, EV_READ | EV_PERSIST, on_ready, listener);
    event_add(&listener->ready, NULL);
}

void listener_inherit(struct listener *listener, struct loop *loop, int fd)
{
    evutil_make_socket_nonblocking(fd);
    set_client_options(fd);
    listener->inherited = listener->has_early_clients = true;
    start(listener, loop, fd);
}

bool listener_open(struct listener *listener, struct loop *loop, const struct address *address,
                   const char *setting, struct buffer *errors)
{
    int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        set_client_options(fd);
        if (address->socket.ss_family == AF_INET6)
            set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    }
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address->socket, address->socket_len) != 0 ||
        listen(fd, BACKLOG) != 0) {
        int error = errno;
        buffer_printf(errors, "cannot listen on %s: %s. %s `%s`.\n", address->text, strerror(error),
                      likely_fix(error), setting);
        if (fd >= 0)
            close(fd);
        return false;
    }
    start(listener, loop, fd);
    return true;
}

void listener_close(struct listener *listener)
{
    if (!listener->loop)
        return;
    event_del(&listener->ready);
    timer_stop(&listener->loop->clock, &listener->retry);
    close(listener->fd);
    while (listener->reserved > 0)
        close(listener->reserve[--listener->reserved]);
    listener->loop = NULL;
}

void listener_finish(struct listener *listener)
{
    if (!listener->inherited)
        accept_some(listener, BACKLOG);
    listener_close(listener);
}
