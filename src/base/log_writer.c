#include "base/log_writer.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/condition.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { GATHER_MS = 10, KEPT_CAPACITY = 256 * 1024 };

struct log_writer {
    int fd;
    pthread_t thread;
    atomic_int_least64_t dropped;
    atomic_bool abandoned; /* its owner has stopped waiting, and the thread frees it */

    pthread_mutex_t lock; /* guards the next five */
    pthread_cond_t changed;
    struct buffer backlog;
    bool asleep;
    bool stopping;
    bool stopped;

    struct buffer batch; /* the rest is the thread's own */
    bool mid_line;       /* a failed write left half a line behind */
};

static struct timespec monotonic_after(int64_t ms)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t ns = now.tv_nsec + ms * 1000000;
    return (struct timespec){.tv_sec = now.tv_sec + ns / 1000000000, .tv_nsec = ns % 1000000000};
}

/* With the lock held. */
static void await_flag(struct log_writer *writer, const bool *flag, int64_t ms)
{
    struct timespec until = monotonic_after(ms);
    while (!*flag)
        if (pthread_cond_timedwait(&writer->changed, &writer->lock, &until) != 0)
            return;
}

static void destroy(struct log_writer *writer)
{
    pthread_cond_destroy(&writer->changed);
    pthread_mutex_destroy(&writer->lock);
    buffer_free(&writer->backlog);
    buffer_free(&writer->batch);
    free(writer);
}

/* Returns what could not be written. */
static struct bytes write_all(struct log_writer *writer, struct bytes text)
{
    while (text.len > 0 && !writer->abandoned) {
        ssize_t written = write(writer->fd, text.data, text.len);
        if (written > 0) {
            writer->mid_line = text.data[written - 1] != '\n';
            text = bytes_skip(text, (size_t)written);
        } else if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = writer->fd, .events = POLLOUT}, 1, -1);
        } else if (written == 0 || errno != EINTR) {
            break;
        }
    }
    return text;
}

/* A pipe takes up to PIPE_BUF bytes whole or not at all, so exiting in the middle of a blocked
 * write leaves no half line, and neither does another process that writes to it. */
static struct bytes next_chunk(struct bytes lines)
{
    const char *end = memrchr(lines.data, '\n', bytes_take(lines, PIPE_BUF).len);
    if (!end)
        end = memchr(lines.data, '\n', lines.len);
    return bytes_take(lines, (size_t)(end - lines.data) + 1);
}

static void write_batch(struct log_writer *writer)
{
    struct bytes lines = buffer_bytes(&writer->batch);
    if (writer->mid_line)
        write_all(writer, BYTES("\n"));
    while (lines.len > 0 && !writer->mid_line) {
        struct bytes chunk = next_chunk(lines);
        size_t left = write_all(writer, chunk).len;
        lines = bytes_skip(lines, chunk.len - left);
        if (left > 0)
            break;
    }
    for (; lines.len > 0; writer->dropped++)
        bytes_split(&lines, '\n');
    writer->batch.len = 0;
    if (writer->batch.capacity > KEPT_CAPACITY)
        buffer_free(&writer->batch);
}

/* With the lock held. While lines keep coming the thread runs on its timer, and nobody has to wake
 * it; after one empty round it sleeps until the next line. False once there is nothing more. */
static bool take_batch(struct log_writer *writer)
{
    await_flag(writer, &writer->stopping, GATHER_MS);
    writer->asleep = writer->backlog.len == 0;
    while (writer->asleep && !writer->stopping)
        pthread_cond_wait(&writer->changed, &writer->lock);
    struct buffer emptied = writer->batch;
    writer->batch = writer->backlog;
    writer->backlog = emptied;
    return writer->batch.len > 0;
}

static void *run(void *context)
{
    struct log_writer *writer = context;
    pthread_mutex_lock(&writer->lock);
    while (take_batch(writer)) {
        pthread_mutex_unlock(&writer->lock);
        write_batch(writer);
        pthread_mutex_lock(&writer->lock);
    }
    writer->stopped = true;
    bool abandoned = writer->abandoned;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    if (abandoned)
        destroy(writer);
    return NULL;
}

struct log_writer *log_writer_new(int fd)
{
    struct log_writer *writer = alloc_zeroed(1, sizeof *writer);
    writer->fd = fd;
    pthread_mutex_init(&writer->lock, NULL);
    condition_init_monotonic(&writer->changed);

    /* The thread inherits this mask, which turns a closed pipe's SIGPIPE into a failed write. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&writer->thread, NULL, run, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0) {
        errno = error;
        perror("breakwater: cannot start the log's thread");
        abort();
    }
    pthread_setname_np(writer->thread, "log");
    return writer;
}

void log_writer_free(struct log_writer *writer, int64_t patience_ms)
{
    pthread_t thread = writer->thread;
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_broadcast(&writer->changed);
    await_flag(writer, &writer->stopped, patience_ms);
    bool stopped = writer->stopped;
    writer->abandoned = !stopped;
    pthread_mutex_unlock(&writer->lock);
    if (!stopped) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    destroy(writer);
}

void log_writer_add(struct log_writer *writer, struct bytes line)
{
    assert(line.len > 0 && line.data[line.len - 1] == '\n');
    bool wake = false;
    pthread_mutex_lock(&writer->lock);
    if (writer->backlog.len + line.len > LOG_WRITER_BACKLOG) {
        writer->dropped++;
    } else {
        buffer_append(&writer->backlog, line);
        wake = writer->asleep;
        writer->asleep = false;
    }
    pthread_mutex_unlock(&writer->lock);
    if (wake)
        pthread_cond_signal(&writer->changed);
}

int64_t log_writer_dropped(const struct log_writer *writer)
{
    return writer->dropped;
}
