#include "net/process.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <curl/curl.h>
#include <limits.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MEBIBYTE = 1024 * 1024 };

void process_prepare(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    curl_global_init(CURL_GLOBAL_DEFAULT);
#ifdef M_MMAP_THRESHOLD
    /* Left to adapt, the allocator keeps freed bodies of up to 32 MiB, which limits.memory cannot
     * see; and at first it hands back ordinary ones, at a page fault for each 4 kB reused. */
    mallopt(M_MMAP_THRESHOLD, MEBIBYTE);
    mallopt(M_TRIM_THRESHOLD, 8 * MEBIBYTE);
#endif
}

/* Empty when the file cannot be read. */
static struct bytes read_text(const char *folder, const char *name, char *text, size_t size)
{
    char path[PATH_MAX];
    FILE *file =
        snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
    if (!file)
        return NO_BYTES;
    size_t len = fread(text, 1, size, file);
    (void)fclose(file);
    return bytes_trim((struct bytes){text, len});
}

/* "max" and -1, which mean no quota, are not numbers to bytes_to_int. */
static size_t within_quota(size_t cores, struct bytes quota_text, struct bytes period_text)
{
    int64_t quota;
    int64_t period;
    if (!bytes_to_int(quota_text, &quota) || !bytes_to_int(period_text, &period) || !quota ||
        !period)
        return cores;
    size_t allowed = (size_t)((quota - 1) / period + 1);
    return allowed < cores ? allowed : cores;
}

static size_t within_cgroup_v1(size_t cores)
{
    char quota[32];
    char period[32];
    return within_quota(
        cores, read_text("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", quota, sizeof quota),
        read_text("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", period, sizeof period));
}

/* Any group from ours up to the root may set the quota. */
static size_t within_cgroup_v2(size_t cores)
{
    char text[2048];
    struct bytes lines = read_text("/proc/self", "cgroup", text, sizeof text);
    struct bytes group = NO_BYTES;
    while (lines.len > 0) {
        struct bytes line = bytes_split(&lines, '\n');
        if (bytes_starts_with(line, "0::"))
            group = bytes_skip(line, 3);
    }
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "/sys/fs/cgroup%.*s", BYTES_ARG(group));
    for (; strcmp(folder, "/sys/fs") != 0; *strrchr(folder, '/') = '\0') {
        struct bytes period = read_text(folder, "cpu.max", text, sizeof text);
        struct bytes quota = bytes_split(&period, ' ');
        cores = within_quota(cores, quota, period);
    }
    return cores;
}

size_t process_usable_cores(void)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return within_cgroup_v1(within_cgroup_v2(cores > 0 ? (size_t)cores : 1));
}

size_t process_raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

bool process_is_short_of_descriptors(void)
{
    int probes[4]; /* the resolver's pair, a file that it reads, and its socket */
    size_t opened = 0;
    for (; opened < COUNT_OF(probes); opened++) {
        probes[opened] = eventfd(0, EFD_CLOEXEC);
        if (probes[opened] < 0)
            break;
    }
    for (size_t i = 0; i < opened; i++)
        close(probes[i]);
    return opened < COUNT_OF(probes);
}

pthread_t process_start_thread(const char *name, void *(*run)(void *), void *context)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        (void)fprintf(stderr, "breakwater: cannot start a thread: %s\n", strerror(error));
        abort();
    }
    pthread_setname_np(thread, name);
    return thread;
}
