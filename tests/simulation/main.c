/* simulate CALLS [FIRST_SEED] runs seeds until that many calls have been made.
 * simulate trace SEED prints all that happens in one. */
#include "world.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { REPLAY_EVERY = 20, CALLS_TO_SEE_ALL = 100000 };

static char last_words[80];

static void on_crash(int number)
{
    (void)!write(STDOUT_FILENO, last_words, strlen(last_words));
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static uint64_t run_seed(uint64_t seed, struct observer *observer)
{
    snprintf(last_words, sizeof last_words, "It crashed in: make simulate SEED=%" PRIu64 "\n",
             seed);
    uint64_t digest = world_run(seed, false, observer);
    if (seed % REPLAY_EVERY == 0) {
        struct sights so_far = sights;
        REQUIRE(world_run(seed, false, observer) == digest, "replay", NULL, "it ran another way");
        sights = so_far;
    }
    return digest;
}

static bool report_sights(void)
{
    bool all_seen = true;
#define AS_LINE(name)                                 \
    printf("%12" PRId64 " %s\n", sights.name, #name); \
    all_seen &= sights.name > 0;
    SIGHTS(AS_LINE)
    return all_seen;
}

static bool run_seeds(uint64_t first, int64_t wanted, struct observer *observer)
{
    int64_t calls = 0;
    uint64_t digest = 0;
    uint64_t seed = first;
    for (; calls < wanted; calls += world.calls)
        digest = digest * 31 + run_seed(seed++, observer);
    if (!report_sights() && calls >= CALLS_TO_SEE_ALL) {
        puts("One of these never came up, so the simulation no longer tests it.");
        return false;
    }
    printf("%" PRId64 " calls in seeds %" PRIu64 " to %" PRIu64
           " kept every promise. Digest: %016" PRIx64 "\n",
           calls, first, seed - 1, digest);
    return true;
}

int main(int count, char **arguments)
{
    bool tracing = count == 3 && strcmp(arguments[1], "trace") == 0;
    int64_t calls = 0;
    int64_t seed = 1;
    if (count < 2 || count > 3 || !(tracing || bytes_to_int(bytes_of(arguments[1]), &calls)) ||
        (count == 3 && !bytes_to_int(bytes_of(arguments[2]), &seed))) {
        fputs("usage: simulate CALLS [FIRST_SEED], or simulate trace SEED\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    (void)signal(SIGABRT, on_crash);
#ifndef __SANITIZE_ADDRESS__
    (void)signal(SIGSEGV, on_crash);
#endif
    int log_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct observer *observer = observer_new(WORKERS, LOG_INFO, log_fd);
    bool kept = true;
    if (tracing)
        printf("Digest: %016" PRIx64 "\n", world_run((uint64_t)seed, true, observer));
    else
        kept = run_seeds((uint64_t)seed, calls, observer);
    observer_free(observer);
    close(log_fd);
    return kept ? EXIT_SUCCESS : EXIT_FAILURE;
}
