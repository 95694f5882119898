/* storage.h: allocations that are freed together. Zero it to start. */
#pragma once
#include "base/buffer.h"

struct config_storage {
    void **blocks;
    size_t count;
    size_t capacity;
};

/* Zeroed. */
void *storage_alloc(struct config_storage *storage, size_t count, size_t size);

/* Takes over a block from malloc, and returns it. */
void *storage_adopt(struct config_storage *storage, void *block);

/* NUL-terminated copies. */
char *storage_copy(struct config_storage *storage, struct bytes text);
char *storage_copy_lower(struct config_storage *storage, struct bytes text);
char *storage_printf(struct config_storage *storage, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void storage_free(struct config_storage *storage);
