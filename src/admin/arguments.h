/* arguments.h: the JSON object that an admin request brings, read strictly. */
#pragma once
#include "admin/pages.h"

/* Sets texts[i] to a copy of the member names[i], or to NULL where it is missing or null: a
 * string's meaning, or how a number or a boolean is spelled. False, with page a 400, for a query,
 * bad JSON, an unknown or doubled name, or any other value. Either way, call arguments_free. */
bool arguments_read(const struct page_request *request, const char *const *names, size_t count,
                    const char *example, char **texts, struct page *page);
void arguments_free(char **texts, size_t count);

/* A query, or a body other than {}. A page that takes none refuses them: whoever sends
 * {"for": "5m"} must not be left believing that it was heeded. */
bool arguments_are_given(const struct page_request *request);
