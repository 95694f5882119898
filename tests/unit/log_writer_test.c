#include "base/buffer.h"
#include "base/log_writer.h"

#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

enum { PATIENT_MS = 20000, LINE_LEN = 100, WRITERS = 4, LINES_EACH = 2000 };

static void add_numbered(struct log_writer *writer, int source, int number)
{
    char line[LINE_LEN + 16];
    snprintf(line, sizeof line, "%d %0*d\n", source, LINE_LEN - 3, number);
    log_writer_add(writer, bytes_of(line));
}

/* Until len bytes are there, or the input ends. */
static void read_up_to(int fd, struct buffer *text, size_t len)
{
    for (ssize_t got = 1; got > 0 && text->len<len; text->len += got> 0 ? (size_t)got : 0)
        got = read(fd, buffer_reserve(text, 65536), 65536);
}

/* Every line is whole, and each source's numbers rise. Returns how many there are. */
static int check_lines(struct buffer *text)
{
    int64_t last[WRITERS] = {-1, -1, -1, -1};
    assert_int_equal(text->len % LINE_LEN, 0);
    for (struct bytes rest = buffer_bytes(text); rest.len > 0;) {
        struct bytes line = bytes_split(&rest, '\n');
        int64_t number = 0;
        assert_int_equal(line.len, LINE_LEN - 1);
        assert_in_range(line.data[0], '0', '0' + WRITERS - 1);
        assert_true(bytes_to_int(bytes_skip(line, LINE_LEN - 10), &number));
        assert_true(number > last[line.data[0] - '0']);
        last[line.data[0] - '0'] = number;
    }
    return (int)(text->len / LINE_LEN);
}

static void await_dropped(const struct log_writer *writer, int64_t count)
{
    for (int waited_ms = 0; log_writer_dropped(writer) < count && waited_ms < PATIENT_MS;
         waited_ms++)
        usleep(1000);
    assert_int_equal(log_writer_dropped(writer), count);
}

static void a_line_arrives_unprompted_also_after_a_sleep(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct log_writer *writer = log_writer_new(ends[1]);
    struct buffer text = {0};
    for (int i = 0; i < 3; i++) {
        add_numbered(writer, 0, i);
        read_up_to(ends[0], &text, (size_t)(i + 1) * LINE_LEN);
        usleep(30000);
    }
    assert_int_equal(check_lines(&text), 3);
    log_writer_free(writer, PATIENT_MS);
    buffer_free(&text);
    close(ends[0]);
    close(ends[1]);
}

struct source {
    struct log_writer *writer;
    int number;
    pthread_t thread;
};

static void *add_many(void *context)
{
    struct source *source = context;
    for (int i = 0; i < LINES_EACH; i++)
        add_numbered(source->writer, source->number, i);
    return NULL;
}

static void threads_lose_and_mix_nothing(void **state)
{
    (void)state;
    int file = memfd_create("log", 0);
    struct log_writer *writer = log_writer_new(file);
    struct source sources[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        sources[i] = (struct source){.writer = writer, .number = i};
        assert_int_equal(pthread_create(&sources[i].thread, NULL, add_many, &sources[i]), 0);
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(sources[i].thread, NULL);
    log_writer_free(writer, PATIENT_MS);

    struct buffer text = {0};
    lseek(file, 0, SEEK_SET);
    read_up_to(file, &text, SIZE_MAX);
    assert_int_equal(check_lines(&text), WRITERS * LINES_EACH);
    buffer_free(&text);
    close(file);
}

static void overflow_pipe(int flags)
{
    enum { LINES = 4 * LOG_WRITER_BACKLOG / LINE_LEN };
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(fcntl(ends[1], F_SETFL, flags), 0);
    struct log_writer *writer = log_writer_new(ends[1]);
    for (int i = 0; i < LINES; i++)
        add_numbered(writer, 0, i);
    int64_t dropped = log_writer_dropped(writer);
    assert_in_range(dropped, LINES / 3, LINES - LOG_WRITER_BACKLOG / LINE_LEN);

    struct buffer text = {0};
    read_up_to(ends[0], &text, (size_t)(LINES - dropped) * LINE_LEN);
    log_writer_free(writer, PATIENT_MS);
    close(ends[1]);
    read_up_to(ends[0], &text, SIZE_MAX);
    assert_int_equal(check_lines(&text) + dropped, LINES);
    buffer_free(&text);
    close(ends[0]);
}

static void a_full_pipe_drops_whole_lines_and_counts_them(void **state)
{
    (void)state;
    overflow_pipe(0);
    overflow_pipe(O_NONBLOCK);
}

static void a_closed_pipe_is_counted_and_raises_no_signal(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    struct log_writer *writer = log_writer_new(ends[1]);
    for (int i = 0; i < 500; i++)
        add_numbered(writer, 0, i);
    await_dropped(writer, 500);
    log_writer_free(writer, PATIENT_MS);
    close(ends[1]);
}

static void a_line_torn_by_a_full_disk_does_not_spoil_the_next(void **state)
{
    (void)state;
    int file = memfd_create("log", 0);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    struct log_writer *writer = log_writer_new(file);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){9, usual.rlim_max});
    log_writer_add(writer, BYTES("first\n"));
    log_writer_add(writer, BYTES("second\n"));
    while (log_writer_dropped(writer) == 0)
        usleep(1000);
    setrlimit(RLIMIT_FSIZE, &usual);
    log_writer_add(writer, BYTES("third\n"));
    log_writer_free(writer, PATIENT_MS);

    struct buffer text = {0};
    lseek(file, 0, SEEK_SET);
    read_up_to(file, &text, SIZE_MAX);
    assert_string_equal(buffer_text(&text), "first\nsec\nthird\n");
    buffer_free(&text);
    close(file);
}

static void stopping_gives_up_on_a_blocked_pipe(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct log_writer *writer = log_writer_new(ends[1]);
    for (int i = 0; i < 5000; i++)
        add_numbered(writer, 0, i);
    struct buffer text = {0};
    read_up_to(ends[0], &text, 1);
    log_writer_free(writer, 50);

    /* The pipe stays open: the abandoned thread may still be inside its last write. */
    assert_int_equal(fcntl(ends[0], F_SETFL, O_NONBLOCK), 0);
    read_up_to(ends[0], &text, SIZE_MAX);
    assert_in_range(check_lines(&text), 1, 4999);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_arrives_unprompted_also_after_a_sleep),
        cmocka_unit_test(threads_lose_and_mix_nothing),
        cmocka_unit_test(a_full_pipe_drops_whole_lines_and_counts_them),
        cmocka_unit_test(a_closed_pipe_is_counted_and_raises_no_signal),
        cmocka_unit_test(a_line_torn_by_a_full_disk_does_not_spoil_the_next),
        cmocka_unit_test(stopping_gives_up_on_a_blocked_pipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
