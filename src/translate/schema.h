/* schema.h: the narrow kinds of JSON Schema that providers can enforce. */
#pragma once
#include "translate/job.h"

/* Whether OpenAI takes it with strict: true. */
bool schema_is_strict_for_openai(struct job *job, struct bytes schema);

enum schema_fit {
    SCHEMA_FITS,
    SCHEMA_NEEDS_REWRITING,
    SCHEMA_UNFIT, /* recursive, too deep, or with properties of any name */
};

enum schema_fit schema_fit_for_anthropic(struct job *job, struct bytes schema);

/* Writes the value: objects are closed, and bounds that Anthropic cannot enforce become words in
 * the description. Not for SCHEMA_UNFIT. */
void schema_rewrite_for_anthropic(struct buffer *out, struct bytes schema);
