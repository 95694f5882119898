/* environment.h: variables, and ${NAME} in values. */
#pragma once
#include "config/loader.h"

void environment_index(struct loader *loader, char *const *environment);

/* Without the blanks around it; empty when unset. */
struct bytes environment_get(const struct loader *loader, const char *name);

/* A scalar's text with its variables replaced, valid until loading ends. NULL after a problem. */
const char *environment_expand(struct loader *loader, const struct node *scalar);

/* Adds a problem if a secret ends in a variable of some other syntax, such as $NAME. */
bool environment_check_spelling(struct loader *loader, const struct node *scalar);
