/* names.h: a map from text to pointers, so that no check compares every pair. Zero it to start. */
#pragma once

struct names {
    void *root;
};

/* NULL when there is none. */
void *names_get(const struct names *names, const char *name);

/* Where name's value is kept; NULL there for a new name, which is copied. */
void **names_slot(struct names *names, const char *name);

void names_free(struct names *names);
