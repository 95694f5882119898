#include "config_text.h"

#include "unit.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

static char folder[] = "/tmp/breakwater-config-XXXXXX";

static void remove_folder(void)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(folder);
}

const char *config_text_folder(void)
{
    static bool made;
    if (!made) {
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
        made = true;
    }
    return folder;
}

const char *config_text_write(const char *name, struct bytes contents)
{
    static char path[256];
    snprintf(path, sizeof path, "%s/%s", config_text_folder(), name);
    /* Some file systems flush a file that was truncated when it is closed. */
    unlink(path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(contents.len ? contents.data : "", 1, contents.len, file),
                     contents.len);
    assert_int_equal(fclose(file), 0);
    return path;
}

struct config *config_text_try(struct bytes yaml, char *const *environment, struct buffer *errors)
{
    return config_load(config_text_write("test.yaml", yaml), environment, errors);
}

struct config *config_text_load(const char *yaml, char *const *environment)
{
    struct buffer errors = {0};
    struct config *config = config_text_try(bytes_of(yaml), environment, &errors);
    if (!config)
        fail_msg("%.600s\nwas refused:\n%.600s", yaml, buffer_text(&errors));
    assert_int_equal(errors.len, 0);
    return config;
}

void config_text_refused(const char *yaml, char *const *environment, int line, const char *words)
{
    struct buffer errors = {0};
    struct buffer start = {0};
    const struct config *config = config_text_try(bytes_of(yaml), environment, &errors);
    buffer_printf(&start, line ? "%s/test.yaml:%d: " : "%s/test.yaml: ", folder, line);
    const char *text = buffer_text(&errors);
    if (config || !bytes_starts_with(bytes_of(text), buffer_text(&start)) || !strstr(text, words) ||
        strchr(text, '\n') != text + errors.len - 1)
        fail_msg("%.300s\nwanted only line %d: %s\nbut got: %.500s", yaml, line, words, text);
    buffer_free(&errors);
    buffer_free(&start);
}
