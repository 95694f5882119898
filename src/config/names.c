#include "config/names.h"

#include "base/alloc.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct named {
    const char *name;
    void *value;
    char text[];
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct named *)a)->name, ((const struct named *)b)->name);
}

static struct named *find(const struct names *names, const char *name)
{
    struct named **found = tfind(&(struct named){.name = name}, &names->root, compare);
    return found ? *found : NULL;
}

void *names_get(const struct names *names, const char *name)
{
    struct named *entry = find(names, name);
    return entry ? entry->value : NULL;
}

void **names_slot(struct names *names, const char *name)
{
    struct named *entry = find(names, name);
    if (!entry) {
        size_t size = strlen(name) + 1;
        entry = alloc_zeroed(1, sizeof *entry + size);
        entry->name = memcpy(entry->text, name, size);
        alloc_checked(tsearch(entry, &names->root, compare));
    }
    return &entry->value;
}

void names_free(struct names *names)
{
    tdestroy(names->root, free);
    names->root = NULL;
}
