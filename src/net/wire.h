/* wire.h: a client's socket, plain or under TLS. Nothing here blocks. */
#pragma once
#include <openssl/types.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

struct wire {
    int fd; /* -1 once closed */
    SSL *tls;
    bool read_needs_write; /* the handshake is waiting for room to send */
};

/* Results that are not a count of bytes. */
enum {
    WIRE_AGAIN = -1,
    WIRE_ENDED = -2,   /* closed or broken */
    WIRE_NOT_TLS = -3, /* the client spoke plain HTTP; the wire is now plain, to tell it so */
};

/* A read of at least this size leaves nothing inside TLS, where the loop could not see it. */
enum { WIRE_RECORD_SIZE = 16 * 1024 };

/* Takes the descriptor. context is NULL for plain HTTP. */
struct wire wire_open(int fd, SSL_CTX *context);

bool wire_is_in_handshake(const struct wire *wire);

ssize_t wire_read(struct wire *wire, char *into, size_t size);

/* After WIRE_AGAIN, the next write must begin with the same bytes. */
ssize_t wire_write(struct wire *wire, struct iovec *parts, size_t count);

/* Takes nothing. WIRE_ENDED if the client has closed, even behind unread bytes; else 1 when bytes
 * wait, which the loop may then not report again, or WIRE_AGAIN. */
int wire_peek(struct wire *wire);

/* Bytes written that the client's system has not confirmed. */
int wire_unconfirmed(const struct wire *wire);

/* Since we last sent; so for a new connection, how long the system has had it. */
int64_t wire_silent_ms(const struct wire *wire);

/* Ends our direction. Only a whole answer gets TLS's closing message. Later reads are raw. */
void wire_shut(struct wire *wire, bool whole);

/* reset makes the client see an error, and drops what is unconfirmed. */
void wire_close(struct wire *wire, bool reset);
