#include "countdown.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    atomic_int count;
    atomic_int first; /* to be refused, from 1 */
    atomic_int last;  /* 0 stops the count */
} * shared;

void countdown_open(void)
{
    const char *path = getenv("COUNTDOWN");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    shared = mapped;
}

bool countdown_is_running(void)
{
    return shared && shared->last > 0;
}

bool countdown_refuses(void)
{
    if (!countdown_is_running())
        return false;
    int number = ++shared->count;
    return number >= shared->first && number <= shared->last;
}
