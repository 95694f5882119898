/* Linked in front of base/held.c: limits.memory refuses when the countdown says so. The linker
 * cannot come between the functions of that file, so each way in is wrapped. */
#include "base/held.h"
#include "countdown.h"

#include <pthread.h>

bool real_take(struct memory_budget *, size_t, size_t) __asm__("__real_memory_take");
bool take(struct memory_budget *budget, size_t size, size_t total) __asm__("__wrap_memory_take");
char *real_reserve(struct held *, size_t) __asm__("__real_held_reserve");
char *reserve(struct held *held, size_t extra) __asm__("__wrap_held_reserve");
bool real_append(struct held *, struct bytes) __asm__("__real_held_append");
bool append(struct held *held, struct bytes text) __asm__("__wrap_held_append");

__attribute__((constructor)) static void start(void)
{
    countdown_open();
}

static bool refuses_to_grow(const struct held *held, size_t extra)
{
    return extra > held->capacity - held->len && countdown_refuses();
}

/* Code that asks whether a size could ever fit tries it on an empty budget, on its own stack. */
static bool is_a_sketch(const struct memory_budget *budget)
{
    pthread_attr_t attributes;
    void *stack;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &stack, &size);
    pthread_attr_destroy(&attributes);
    return (uintptr_t)budget - (uintptr_t)stack < size;
}

bool take(struct memory_budget *budget, size_t size, size_t total)
{
    return (is_a_sketch(budget) || !countdown_refuses()) && real_take(budget, size, total);
}

char *reserve(struct held *held, size_t extra)
{
    return refuses_to_grow(held, extra) ? NULL : real_reserve(held, extra);
}

bool append(struct held *held, struct bytes text)
{
    return !refuses_to_grow(held, text.len) && real_append(held, text);
}
