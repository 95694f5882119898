/* program.h: what the mock and the client share. Both exit at the first thing that goes wrong. */
#pragma once
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEAD_SIZE = 2048, READ_SIZE = 256 * 1024 };

struct text {
    const char *data;
    size_t len;
};

static inline struct text map_file(const char *path)
{
    struct stat about;
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fstat(fd, &about) != 0)
        err(1, "%s", path);
    void *data = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    if (data == MAP_FAILED)
        err(1, "%s", path);
    close(fd);
    return (struct text){data, (size_t)about.st_size};
}

static inline struct text skip(struct text text, size_t count)
{
    return (struct text){text.data + count, text.len - count};
}

static inline struct sockaddr_in loopback(long port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static inline struct timeval milliseconds(long ms)
{
    return (struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
}

/* By default timers follow the kernel's tick, which would send events in bursts. */
static inline struct event_base *precise_loop(void)
{
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

/* Input up to a delimiter: an HTTP head, or a line of chunked framing. */
struct piece {
    size_t len;
    char text[HEAD_SIZE];
};

/* Takes from input. True once the piece is whole; its text then lasts until the next call. */
static inline bool gather(struct piece *piece, struct text *input, const char *delimiter)
{
    size_t before = piece->len;
    size_t room = HEAD_SIZE - 1 - before;
    size_t taken = input->len < room ? input->len : room;
    if (room == 0)
        errx(1, "a head is too long: %.200s", piece->text);
    memcpy(piece->text + before, input->data, taken);
    char *end = memmem(piece->text, before + taken, delimiter, strlen(delimiter));
    size_t len = end ? (size_t)(end - piece->text) + strlen(delimiter) : before + taken;
    piece->text[len] = '\0';
    piece->len = end ? 0 : len;
    *input = skip(*input, len - before);
    return end != NULL;
}

/* name begins with a newline and ends with a colon. */
static inline long header_number(const char *head, const char *name, long otherwise)
{
    const char *found = strcasestr(head, name);
    return found ? strtol(found + strlen(name), NULL, 10) : otherwise;
}

/* What has arrived, valid until the next call; it may be empty. False when the peer is gone. */
static inline bool receive(int fd, struct text *input)
{
    static char buffer[READ_SIZE];
    ssize_t count = read(fd, buffer, sizeof buffer);
    *input = (struct text){buffer, count > 0 ? (size_t)count : 0};
    return count > 0 || (count < 0 && errno == EAGAIN);
}

/* Sends what the socket takes, and waits on writable for the rest. False when the peer is gone. */
static inline bool send_some(struct event *writable, struct text *text)
{
    ssize_t sent = send(event_get_fd(writable), text->data, text->len, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        return false;
    *text = skip(*text, sent > 0 ? (size_t)sent : 0);
    if (text->len > 0)
        event_add(writable, NULL);
    return true;
}
