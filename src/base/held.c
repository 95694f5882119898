#include "base/held.h"

#include "base/alloc.h"

#include <stdlib.h>

bool memory_take(struct memory_budget *budget, size_t size, size_t holder_total)
{
    size_t limit = budget->limit;
    limit -= holder_total > MEMORY_SMALL ? limit / 8 : 0;
    size_t used = atomic_load_explicit(&budget->used, memory_order_relaxed);
    do {
        if (size > limit || used > limit - size)
            return false;
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + size));
    return true;
}

void memory_give_back(struct memory_budget *budget, size_t size)
{
    atomic_fetch_sub(&budget->used, size);
}

static bool grow(struct held *held, size_t capacity)
{
    if (!memory_take(held->budget, capacity - held->capacity, capacity))
        return false;
    held->data = alloc_resize(held->data, capacity, 1);
    held->capacity = capacity;
    return true;
}

char *held_reserve(struct held *held, size_t extra)
{
    if (!held->data || extra > held->capacity - held->len) {
        size_t needed = held->len + extra;
        /* Spare capacity is charged too, so large buffers grow in smaller steps. */
        size_t roomy = held->capacity + held->capacity / (held->capacity > MEMORY_SMALL ? 4 : 1);
        if (!(roomy > needed && grow(held, roomy)) && !grow(held, needed))
            return NULL;
    }
    return held->data + held->len;
}

bool held_append(struct held *held, struct bytes text)
{
    if (text.len == 0)
        return true;
    char *end = held_reserve(held, text.len);
    if (!end)
        return false;
    memcpy(end, text.data, text.len);
    held->len += text.len;
    return true;
}

struct held held_move(struct held *held)
{
    struct held moved = *held;
    *held = (struct held){.budget = moved.budget};
    return moved;
}

void held_free(struct held *held)
{
    struct held old = held_move(held);
    if (old.capacity > 0)
        memory_give_back(old.budget, old.capacity);
    free(old.data);
}
