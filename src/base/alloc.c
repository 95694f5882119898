#include "base/alloc.h"

#include <stdio.h>
#include <stdlib.h>

void alloc_failed(void)
{
    fputs("breakwater: out of memory\n", stderr);
    abort();
}

void *alloc_checked(void *allocated)
{
    if (!allocated)
        alloc_failed();
    return allocated;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return alloc_checked(calloc(count ? count : 1, size ? size : 1));
}

void *alloc_resize(void *old, size_t count, size_t size)
{
    return alloc_checked(reallocarray(old, count ? count : 1, size ? size : 1));
}
