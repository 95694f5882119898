#include "state/redis_allocators.h"

#include "base/alloc.h"
#include "net/allocators.h"

#include <hiredis/hiredis.h>
#include <stdlib.h>

#if HIREDIS_MAJOR == 0
/* It has no hook, and its own versions of these abort without a word. The program's come first. */
void redis_allocators_install(void)
{
}

void *hi_malloc(size_t size)
{
    return allocators_allocate(size);
}

void *hi_calloc(size_t nmemb, size_t size)
{
    return alloc_zeroed(nmemb, size);
}

char *hi_strdup(const char *str)
{
    return allocators_duplicate(str);
}

/* It takes a new output buffer this way, and never looks whether it got one. */
sds sdsempty(void)
{
    return alloc_checked(sdsnewlen("", 0));
}
#else
void redis_allocators_install(void)
{
    hiredisSetAllocators(&(hiredisAllocFuncs){.mallocFn = allocators_allocate,
                                              .callocFn = alloc_zeroed,
                                              .reallocFn = allocators_resize,
                                              .strdupFn = allocators_duplicate,
                                              .freeFn = free});
}
#endif
