#include "files.h"

#include "fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/bio.h>
#include <openssl/crypto.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "/fuzz/"
#define CONFIG FOLDER "breakwater.yaml"

int __real_open64(const char *path, int flags, ...);
int __wrap_open64(const char *path, int flags, mode_t mode);
int __real_stat64(const char *path, struct stat *status);
int __wrap_stat64(const char *path, struct stat *status);
BIO *__wrap_BIO_new_file(const char *path, const char *mode);

/* libFuzzer makes the same calls, between loads. */
static struct {
    bool loading;
    struct bytes yaml;
    struct bytes beside;
} files;

static const struct bytes *contents_of(const char *path)
{
    if (bytes_starts_with(bytes_of(path), FOLDER) && !strchr(path + strlen(FOLDER), '/'))
        return strcmp(path, CONFIG) == 0 ? &files.yaml : &files.beside;
    errno = ENOENT;
    return NULL;
}

int __wrap_open64(const char *path, int flags, mode_t mode)
{
    if (!files.loading)
        return __real_open64(path, flags, mode);
    const struct bytes *contents = contents_of(path);
    if (!contents)
        return -1;
    int file = memfd_create("fuzz", MFD_CLOEXEC);
    REQUIRE(pwrite(file, contents->data, contents->len, 0) == (ssize_t)contents->len);
    return file;
}

int __wrap_stat64(const char *path, struct stat *status)
{
    if (!files.loading)
        return __real_stat64(path, status);
    *status = (struct stat){.st_mode = strcmp(path, FOLDER ".") == 0 ? S_IFDIR : S_IFREG};
    return contents_of(path) ? 0 : -1;
}

BIO *__wrap_BIO_new_file(const char *path, const char *mode)
{
    (void)mode;
    const struct bytes *contents = contents_of(path);
    return contents ? BIO_new_mem_buf(contents->len ? contents->data : "", (int)contents->len)
                    : NULL;
}

struct config *load_from_memory(struct bytes yaml, struct bytes beside, char *const *environment,
                                struct buffer *errors)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    files.yaml = yaml;
    files.beside = beside;
    files.loading = true;
    struct config *config = config_load(CONFIG, environment, errors);
    files.loading = false;
    return config;
}

const struct config *load_fixture(const char *yaml)
{
    struct buffer errors = {0};
    const struct config *config =
        load_from_memory(bytes_of(yaml), NO_BYTES, (char *[]){NULL}, &errors);
    REQUIRE_OF(buffer_bytes(&errors), config != NULL);
    return config;
}
