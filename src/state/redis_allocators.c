#include "state/redis_allocators.h"

#include "base/alloc.h"

#include <hiredis/hiredis.h>
#include <stdlib.h>
#include <string.h>

#if HIREDIS_MAJOR == 0
/* It has no hook, and its own versions of these abort without a word. The program's come first. */
void redis_allocators_install(void)
{
}

void *hi_malloc(size_t size)
{
    return alloc_resize(NULL, size, 1);
}

void *hi_calloc(size_t nmemb, size_t size)
{
    return alloc_zeroed(nmemb, size);
}

char *hi_strdup(const char *str)
{
    return alloc_checked(strdup(str));
}

/* It takes a new output buffer this way, and never looks whether it got one. */
sds sdsempty(void)
{
    return alloc_checked(sdsnewlen("", 0));
}
#else
static void *allocate(size_t size)
{
    return alloc_resize(NULL, size, 1);
}

static void *resize(void *old, size_t size)
{
    return alloc_resize(old, size, 1);
}

static char *duplicate(const char *text)
{
    return alloc_checked(strdup(text));
}

void redis_allocators_install(void)
{
    hiredisSetAllocators(&(hiredisAllocFuncs){.mallocFn = allocate,
                                              .callocFn = alloc_zeroed,
                                              .reallocFn = resize,
                                              .strdupFn = duplicate,
                                              .freeFn = free});
}
#endif
