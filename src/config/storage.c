#include "config/storage.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdlib.h>

void *storage_adopt(struct config_storage *storage, void *block)
{
    if (storage->count == storage->capacity) {
        storage->capacity = storage->capacity ? 2 * storage->capacity : 64;
        storage->blocks = alloc_resize(storage->blocks, storage->capacity, sizeof(void *));
    }
    storage->blocks[storage->count++] = block;
    return block;
}

void *storage_alloc(struct config_storage *storage, size_t count, size_t size)
{
    return storage_adopt(storage, alloc_zeroed(count, size));
}

char *storage_copy(struct config_storage *storage, struct bytes text)
{
    return storage_adopt(storage, bytes_copy(text));
}

char *storage_copy_lower(struct config_storage *storage, struct bytes text)
{
    char *copy = storage_copy(storage, text);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

char *storage_printf(struct config_storage *storage, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    char *copy = storage_copy(storage, buffer_bytes(&text));
    buffer_free(&text);
    return copy;
}

void storage_free(struct config_storage *storage)
{
    for (size_t i = 0; i < storage->count; i++)
        free(storage->blocks[i]);
    free(storage->blocks);
    *storage = (struct config_storage){0};
}
