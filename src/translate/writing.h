/* writing.h: what the request writers share. All write to the job's output. */
#pragma once
#include "translate/conversation.h"

#define NO_ARGUMENTS_SCHEMA "{\"type\":\"object\",\"properties\":{}}"

/* Only Anthropic has a field for a tool's failure; the others are told in words. */
#define FAILURE_PREFIX "Error: "

/* One string of all the text among parts, after prefix, which is a span. */
void write_joined_text(struct job *job, const char *key, const char *prefix,
                       const struct parts *parts);

bool parts_have(const struct parts *parts, enum part_kind kind);

/* The rest is for the two APIs of OpenAI. */
void write_media_url(struct job *job, const char *key, const struct media *media);
void write_file_data(struct job *job, const struct media *media);
void write_arguments_string(struct job *job, const struct part *call);

/* With the choice of one of them by name. */
void write_openai_tools(const struct conversation *conversation);

/* The members that describe an output schema, without braces. */
void write_format_members(struct job *job, const struct output_format *format);

/* Everything at the top level that chat and Responses spell alike. */
void write_openai_settings(const struct conversation *conversation);
