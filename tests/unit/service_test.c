/* What systemd hears from the daemon. Node has no datagram sockets in the Unix domain. */
#include "cli/commands.h"
#include "net/network.h"
#include "net/service.h"
#include "support/config_text.h"
#include "support/unit.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#define PORTS "listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0'}\nworkers: 2\n"

enum { PATIENCE_MS = 20000, FEED_MS = 10 };

static int systemd;

static void play_systemd(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s",
             config_text_write("notify", NO_BYTES));
    unlink(address.sun_path);
    systemd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(systemd, (struct sockaddr *)&address, sizeof address), 0);
    setenv("NOTIFY_SOCKET", address.sun_path, 1);
}

static void end_systemd(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    assert_true(path && unlink(path) == 0);
    close(systemd);
}

/* Empty when nothing comes. */
static const char *next_message(int wait_ms)
{
    static char text[1024];
    struct pollfd ready = {.fd = systemd, .events = POLLIN};
    while (poll(&ready, 1, wait_ms) < 0)
        continue;
    ssize_t len = recv(systemd, text, sizeof text - 1, MSG_DONTWAIT);
    text[len > 0 ? len : 0] = '\0';
    return text;
}

static void assert_hears(const char *pattern)
{
    const char *message = next_message(PATIENCE_MS);
    if (!bytes_match_glob(bytes_of(message), pattern))
        fail_msg("\"%s\" is not like \"%s\"", message, pattern);
}

static void *serve(void *file)
{
    return command_serve(&(struct options){.config_file = file}) == EXIT_FINE ? file : NULL;
}

TEST(it_tells_of_being_ready_of_each_reload_and_of_stopping)
{
    play_systemd();
    char *file = bytes_copy(
        bytes_of(config_text_write("served.yaml", BYTES(PORTS "store: {path: unused.db}"))));
    pthread_t daemon;
    pthread_create(&daemon, NULL, serve, file);
    assert_hears("READY=1\nSTATUS=Serving");

    for (int refused = 1; refused >= 0; refused--) {
        config_text_write("served.yaml", bytes_of(refused ? PORTS "store: {path: é.db}\ndré: 1"
                                                          : PORTS "store: {path: unused.db}"));
        kill(getpid(), SIGHUP);
        assert_hears("RELOADING=1\nMONOTONIC_USEC=*\nSTATUS=Reloading");
        assert_hears(
            refused ? "READY=1\nSTATUS=Serving; the last reload was refused: *served.yaml:5:*dr*"
                    : "READY=1\nSTATUS=Serving");
    }
    kill(getpid(), SIGTERM);
    assert_hears("STOPPING=1\n*");
    void *result = NULL;
    pthread_join(daemon, &result);
    assert_ptr_equal(result, file);
    free(file);
    end_systemd();
}

static struct {
    struct clock *clock;
    struct timer timer;
    atomic_bool wanted;
    sem_t begun;
    sem_t over;
} stall;

static void stall_if_wanted(struct timer *timer)
{
    if (atomic_exchange(&stall.wanted, false)) {
        sem_post(&stall.begun);
        sem_wait(&stall.over);
    }
    timer_set(stall.clock, timer, clock_now_ms(stall.clock) + 1);
}

static struct request_handler on_worker_started(void *context, size_t index,
                                                const struct runtime *runtime)
{
    (void)context;
    if (index == 0)
        return (struct request_handler){0};
    stall.clock = runtime->clock;
    stall.timer.fire = stall_if_wanted;
    timer_soon(stall.clock, &stall.timer);
    return (struct request_handler){.context = &stall};
}

static void on_worker_configured(void *context, const struct config *config)
{
    (void)context;
    (void)config;
}

static void on_worker_stop(void *context)
{
    if (context)
        timer_stop(stall.clock, &stall.timer);
}

static void *run_network(void *network)
{
    network_run(network, &(struct network_hooks){.worker_started = on_worker_started,
                                                 .worker_configured = on_worker_configured,
                                                 .worker_must_stop = on_worker_stop,
                                                 .worker_stopped = on_worker_stop});
    return NULL;
}

TEST(the_watchdog_goes_hungry_while_one_worker_is_stuck)
{
    play_systemd();
    setenv("WATCHDOG_USEC", "40000", 1);
    sem_init(&stall.begun, 0, 0);
    sem_init(&stall.over, 0, 0);
    struct config *config = config_text_load(PORTS, NULL);
    struct memory_budget budget = {0};
    struct network *network =
        network_new(config, &(struct inherited_sockets){0}, &budget, &(struct buffer){0});
    pthread_t thread;
    pthread_create(&thread, NULL, run_network, network);
    for (int i = 0; i < 3; i++)
        assert_hears("WATCHDOG=1");

    stall.wanted = true;
    sem_wait(&stall.begun);
    while (next_message(0)[0])
        continue;
    /* One feed may be on its way, and the next goes by the answer that the worker gave before. */
    int feeds = 0;
    while (feeds < 10 && next_message(20 * FEED_MS)[0])
        feeds++;
    assert_in_range(feeds, 0, 2);
    sem_post(&stall.over);
    for (int i = 0; i < 3; i++)
        assert_hears("WATCHDOG=1");

    kill(getpid(), SIGTERM);
    while (strcmp(next_message(PATIENCE_MS), "WATCHDOG=1") == 0)
        continue;
    end_systemd();
    pthread_join(thread, NULL);
    network_free(network);
    config_release(config);
}

RUN_TESTS(cmocka_unit_test(it_tells_of_being_ready_of_each_reload_and_of_stopping),
          cmocka_unit_test(the_watchdog_goes_hungry_while_one_worker_is_stuck))
