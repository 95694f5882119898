/* config_text.h: loads configs from text, through real files in a folder of the test's own. */
#pragma once
#include "config/config.h"

#define ENVIRONMENT(...) ((char *const[]){__VA_ARGS__, NULL})

/* The folder that holds the config. It is made on first use, and removed at exit. */
const char *config_text_folder(void);

/* Writes a file there, and returns its path, which is valid until the next call. */
const char *config_text_write(const char *name, struct bytes contents);

/* As config_load, on a file named "test.yaml". environment is optional. */
struct config *config_text_try(struct bytes yaml, char *const *environment, struct buffer *errors);

/* Fails the test unless it loads. */
struct config *config_text_load(const char *yaml, char *const *environment);

/* Fails the test unless it is refused with one problem, on that line (0: the whole file), whose
 * message holds these words. */
void config_text_refused(const char *yaml, char *const *environment, int line, const char *words);
