/* hiredis 0.14 has no hook for allocation, and its own versions of these abort without a word. The
 * program's come first. */
#include "base/alloc.h"

#include <hiredis/hiredis.h>
#include <string.h>

#if HIREDIS_MAJOR == 0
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
#endif
