/* For LD_PRELOAD: an allocation fails when the countdown says so, whoever makes it. Only the first
 * from each call stack counts, so that a loop's thousand turns do not take a thousand runs. */
#include "countdown.h"

#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { FRAMES = 12, STACK_SLOTS = 1 << 20 };

void *libc_malloc(size_t) __asm__("__libc_malloc");
void *libc_calloc(size_t, size_t) __asm__("__libc_calloc");
void *libc_realloc(void *, size_t) __asm__("__libc_realloc");

static _Atomic uint64_t stacks[STACK_SLOTS];

__attribute__((constructor)) static void start(void)
{
    void *frame;
    backtrace(&frame, 1); /* its first use loads a library, which allocates */
    countdown_open();
}

static bool is_new_stack(void *const *frames, int count)
{
    uint64_t hash = 0;
    for (int i = 0; i < count; i++)
        hash = (hash + (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15;
    return atomic_exchange(&stacks[(hash >> 32) % STACK_SLOTS], hash) != hash;
}

static bool fails(void)
{
    if (!countdown_is_running())
        return false;
    void *frames[FRAMES];
    int count = backtrace(frames, FRAMES);
    if (!is_new_stack(frames, count) || !countdown_refuses())
        return false;
    backtrace_symbols_fd(frames, count, STDERR_FILENO);
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return fails() ? NULL : libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return size > 0 && fails() ? NULL : libc_realloc(ptr, size);
}
