/* files.h: the files that a config is, or names. */
#pragma once
#include "config/section.h"

/* Returns 0 or an errno; EFBIG past limit bytes. */
int file_read(const char *path, size_t limit, struct buffer *out);

/* Checks the PEM files of a section's tls keys, and that cert and key belong together. */
void tls_files_check(const struct section *section, const struct tls_files *files);
