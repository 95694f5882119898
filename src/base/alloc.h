/* alloc.h: allocation that cannot fail. What peers can make large is bounded first, by held.h; if
 * the system still refuses, the process says so and aborts. */
#pragma once
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

void *alloc_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));

/* For the results of other libraries' allocators. */
void *alloc_checked(void *allocated) __attribute__((returns_nonnull));

/* For a library that reports it with a code, which must not pass for a verdict on the input. */
_Noreturn void alloc_failed(void);
