#include "net/allocators.h"

#include "base/alloc.h"

#include <curl/curl.h>
#include <event2/event.h>
#include <jansson.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

void *allocators_allocate(size_t size)
{
    return alloc_resize(NULL, size, 1);
}

void *allocators_resize(void *old, size_t size)
{
    if (old && size == 0) {
        free(old);
        return NULL;
    }
    return alloc_resize(old, size, 1);
}

char *allocators_duplicate(const char *text)
{
    return alloc_checked(strdup(text));
}

static void *openssl_resize(void *old, size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    return old || size > 0 ? allocators_resize(old, size) : NULL;
}

static void *openssl_allocate(size_t size, const char *file, int line)
{
    return openssl_resize(NULL, size, file, line);
}

static void openssl_free(void *old, const char *file, int line)
{
    (void)file;
    (void)line;
    free(old);
}

void allocators_install(void)
{
    CRYPTO_set_mem_functions(openssl_allocate, openssl_resize, openssl_free);
    event_set_mem_functions(allocators_allocate, allocators_resize, free);
    json_set_alloc_funcs(allocators_allocate, free);
    curl_global_init_mem(CURL_GLOBAL_DEFAULT, allocators_allocate, free, allocators_resize,
                         allocators_duplicate, alloc_zeroed);
}
