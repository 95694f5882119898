/* admin_client.h: how commands ask a running daemon, and read its answers. */
#pragma once
#include "base/buffer.h"
#include "cli/commands.h"

#include <jansson.h>

/* GETs path from the admin port that options name, and expects an object with a member named
 * expected. Returns EXIT_FINE with *answer for the caller to release; otherwise it has said on
 * standard error what went wrong. */
int admin_get(const struct options *options, const char *path, const char *expected,
              json_t **answer);

/* The same with a POST of json. */
int admin_post(const struct options *options, const char *path, const char *json,
               const char *expected, json_t **answer);

/* Whether the daemon answers the token in options' file with a 401. Says nothing of it. */
bool admin_refuses_token(const struct options *options);

/* Prints text, or the answer as JSON when options ask for that, and frees both. Returns the exit
 * status. */
int admin_print(const struct options *options, json_t *answer, struct buffer *text);

/* A member that is missing or of another type reads as "", 0 or false. */
const char *member_text(const json_t *object, const char *name);
int64_t member_int(const json_t *object, const char *name);
bool member_is_true(const json_t *object, const char *name);
bool member_is(const json_t *object, const char *name, const char *text);
