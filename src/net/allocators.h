/* allocators.h: has libraries allocate through base/alloc.h, so that they never see a failure.
 *
 * Left to themselves they pass it off as something else: libevent stops watching a socket, libcurl
 * drops an option or blames the upstream, and OpenSSL can crash. */
#pragma once
#include <stddef.h>

/* Before any other use of libcurl, libevent, OpenSSL or jansson. */
void allocators_install(void);

/* malloc, realloc and strdup as a library is given them. */
void *allocators_allocate(size_t size);
void *allocators_resize(void *old, size_t size);
char *allocators_duplicate(const char *text);
