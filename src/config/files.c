#include "config/files.h"

#include "config/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEY_MAX = 16 * 1024, READ_SIZE = 16 * 1024 };

int file_read(const char *path, size_t limit, struct buffer *out)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    int error = 0;
    for (ssize_t got = 1; got != 0 && !error;) {
        got = read(descriptor, buffer_reserve(out, READ_SIZE), READ_SIZE);
        if (got > 0)
            out->len += (size_t)got;
        else if (got < 0 && errno != EINTR)
            error = errno;
        if (out->len > limit)
            error = EFBIG;
    }
    close(descriptor);
    return error;
}

static bool read_file_name(const struct input *input, void *field)
{
    struct loader *loader = input->loader;
    struct bytes home = environment_get(loader, "HOME");
    const char *name = input->text;
    if (strchr(name, '\n') || strstr(name, "-----BEGIN"))
        return input_refuse(input, "give the name of a file, not its contents");
    if (name[0] == '/')
        return input_keep(input, field);
    if (strncmp(name, "~/", 2) == 0 && bytes_starts_with(home, "/"))
        *(const char **)field =
            storage_printf(loader->storage, "%.*s%s", BYTES_ARG(home), name + 1);
    else
        *(const char **)field = storage_printf(loader->storage, "%s/%s", loader->folder, name);
    return true;
}

const struct value_type type_file = {"file", sizeof(char *), .read = read_file_name};

/* Returns NULL or static words. */
static const char *key_fault(struct bytes key)
{
    if (key.len == 0)
        return "is empty";
    if (key.len > KEY_MAX)
        return "is longer than 16 KiB";
    if (memchr(key.data, '\0', key.len))
        return "has NUL bytes, as UTF-16 does; save it as UTF-8";
    if (memchr(key.data, '\n', key.len) || memchr(key.data, '\r', key.len))
        return "has more than one line; it must hold the key alone";
    for (size_t i = 0; i < key.len; i++)
        if ((unsigned char)key.data[i] < ' ' || (unsigned char)key.data[i] > '~')
            return "has a character that is not printable ASCII; copy the key again, as plain text";
    if (key.len > 1 && strchr("\"'", key.data[0]) && key.data[key.len - 1] == key.data[0])
        return "has quotes around the key; remove them";
    if (bytes_starts_with_caseless(key, "Bearer "))
        return "starts with \"Bearer\"; give the key alone";
    return NULL;
}

static struct bytes bare_key(struct bytes text)
{
    return bytes_trim(bytes_skip(text, bytes_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0));
}

static bool read_secret(const struct input *input, void *field)
{
    struct bytes key = bare_key(bytes_of(input->text));
    const char *fault = key_fault(key);
    if (fault)
        return input_refuse(input, "the value %s", fault);
    *(const char **)field = storage_copy(input->loader->storage, key);
    return true;
}

const struct value_type type_secret = {"secret", sizeof(char *), .secret = true,
                                       .read = read_secret};

const struct value_type type_secrets = {"list of secrets", sizeof(struct string_list),
                                        .secret = true, .each = &type_secret};

static const char *unreadable_words(int error)
{
    switch (error) {
    case ENOENT:
        return "does not exist";
    case EACCES:
        return "may not be read by this user";
    case EFBIG:
        return "is longer than 16 KiB";
    default:
        return "cannot be read";
    }
}

char *config_read_key_file(const char *path, const char **problem)
{
    /* A pipe would block every later reading. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        *problem = "is not a regular file";
        return NULL;
    }
    struct buffer contents = {0};
    int error = file_read(path, (size_t)2 * KEY_MAX, &contents);
    struct bytes key = bare_key(buffer_bytes(&contents));
    *problem = error ? unreadable_words(error) : key_fault(key);
    char *copy = *problem ? NULL : bytes_copy(key);
    buffer_free(&contents);
    return copy;
}
