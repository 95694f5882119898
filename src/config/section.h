/* section.h: reads one mapping of settings into its struct, as the table says. */
#pragma once
#include "config/values.h"

/* Start it as {.level = ..., .record = ...}. */
struct section {
    enum level level;
    void *record; /* the level's struct; unused for `defaults` */
    struct loader *loader;
    struct policy policy;                     /* only what this mapping gives */
    const struct member *given[SETTINGS_MAX]; /* by row; even if the value was refused */
    bool faulty;                              /* reading it added a problem */
    bool misspelt; /* it has an unknown key, which may be one that seems to be missing */
};

void section_fill_defaults(struct loader *loader, struct section *section);

/* Fills in the level's defaults, then what node says; it may be NULL. line is where the problem of
 * a missing key is placed. False when node is no mapping at all. */
bool section_read(struct loader *loader, struct section *section, const struct node *node,
                  int line);

/* A setting as the mapping gave it; node is NULL if it did not, and line 0. */
struct input section_input(const struct section *section, const char *name);

static inline int section_line(const struct section *section, const char *name)
{
    return section_input(section, name).line;
}

/* Adds a problem for each key that means nothing for this upstream. */
void section_check_audience(const struct section *section, const struct upstream *upstream);

/* Overrides policy, key by key, with what the mapping gave. */
void section_apply_policy(const struct section *section, struct policy *policy);

/* Adds the problem of a key that the table lacks, under prefix ("" or "retry.") at level. */
void unknown_key_explain(struct loader *loader, enum level level, const char *prefix,
                         const struct member *member);

/* Adds the problem of a value that stands where the keys under prefix should. */
void not_a_mapping_explain(struct loader *loader, enum level level, const char *prefix, int line);
