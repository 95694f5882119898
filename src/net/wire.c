#include "net/wire.h"

#include "base/alloc.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct wire wire_open(int fd, SSL_CTX *context)
{
    struct wire wire = {.fd = fd};
    if (context) {
        wire.tls = alloc_checked(SSL_new(context));
        SSL_set_fd(wire.tls, fd);
        SSL_set_accept_state(wire.tls);
    }
    return wire;
}

bool wire_is_in_handshake(const struct wire *wire)
{
    return wire->tls && !SSL_is_init_finished(wire->tls);
}

static void drop_tls(struct wire *wire)
{
    SSL_free(wire->tls);
    wire->tls = NULL;
    wire->read_needs_write = false;
}

static ssize_t plain_result(ssize_t count)
{
    if (count > 0)
        return count;
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? WIRE_AGAIN : WIRE_ENDED;
}

static ssize_t tls_failure(struct wire *wire, bool reading)
{
    int error = SSL_get_error(wire->tls, 0);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        if (reading)
            wire->read_needs_write = error == SSL_ERROR_WANT_WRITE;
        return WIRE_AGAIN;
    }
    bool plain_http =
        error == SSL_ERROR_SSL && ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST;
    ERR_clear_error();
    if (!plain_http)
        return WIRE_ENDED;
    drop_tls(wire);
    return WIRE_NOT_TLS;
}

ssize_t wire_read(struct wire *wire, char *into, size_t size)
{
    if (!wire->tls)
        return plain_result(recv(wire->fd, into, size, 0));
    size_t count;
    wire->read_needs_write = false;
    ERR_clear_error(); /* the thread's queue is shared with libcurl */
    return SSL_read_ex(wire->tls, into, size, &count) ? (ssize_t)count : tls_failure(wire, true);
}

ssize_t wire_write(struct wire *wire, struct iovec *parts, size_t count)
{
    if (wire->tls) {
        size_t written;
        ERR_clear_error();
        return SSL_write_ex(wire->tls, parts->iov_base, parts->iov_len, &written)
                   ? (ssize_t)written
                   : tls_failure(wire, false);
    }
    if (count == 1)
        return plain_result(send(wire->fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL));
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    return plain_result(sendmsg(wire->fd, &message, MSG_NOSIGNAL));
}

int wire_peek(struct wire *wire)
{
    struct pollfd state = {.fd = wire->fd, .events = POLLIN | POLLRDHUP};
    poll(&state, 1, 0);
    if (state.revents & (POLLRDHUP | POLLHUP | POLLERR))
        return WIRE_ENDED;
    if (!wire->tls)
        return state.revents ? 1 : WIRE_AGAIN;
    /* Some clients send TLS's closing message, and keep the socket open until they have ours. */
    char byte;
    size_t count;
    ERR_clear_error();
    if (SSL_peek_ex(wire->tls, &byte, 1, &count))
        return 1;
    return tls_failure(wire, false) == WIRE_AGAIN ? WIRE_AGAIN : WIRE_ENDED;
}

int wire_unconfirmed(const struct wire *wire)
{
    int count = 0;
    ioctl(wire->fd, SIOCOUTQ, &count);
    return count;
}

int64_t wire_silent_ms(const struct wire *wire)
{
    struct tcp_info info = {0};
    getsockopt(wire->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_last_data_sent;
}

void wire_shut(struct wire *wire, bool whole)
{
    if (wire->tls && whole && SSL_is_init_finished(wire->tls)) {
        SSL_shutdown(wire->tls);
        ERR_clear_error();
    }
    drop_tls(wire);
    shutdown(wire->fd, SHUT_WR);
}

void wire_close(struct wire *wire, bool reset)
{
    drop_tls(wire);
    if (reset) {
        struct linger at_once = {.l_onoff = 1, .l_linger = 0};
        setsockopt(wire->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    }
    close(wire->fd);
    wire->fd = -1;
}
