/* answer_writing.h: what the answer writers share. All write to the translation's output. */
#pragma once
#include "translate/translation.h"

/* An event's members go between these two. With a type, that is its name and its first member. */
struct buffer *event_begin(struct translation *translation, const char *type);
void event_end(struct translation *translation);

/* The members id and model of the answer. prefix is how the client's API begins such ids. */
void write_identity(struct translation *translation, const char *prefix);

/* The member usage, for the two APIs of OpenAI, which differ in their words for the two sides. */
void write_openai_usage(struct translation *translation, const char *input, const char *output);
