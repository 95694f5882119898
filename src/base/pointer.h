/* pointer.h: JSON pointers (RFC 6901) into text that scan.h reads. */
#pragma once
#include "base/scan.h"

/* Empty, or a slash and then only the escapes ~0 and ~1. */
bool pointer_is_valid(struct bytes pointer);

/* Takes the first step off *pointer, which must not be empty, and appends its name. */
void pointer_take_step(struct bytes *pointer, struct buffer *name);

/* What it points at in a bare value, or absent. */
struct bytes pointer_find(struct bytes value, struct bytes pointer);
