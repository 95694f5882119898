/* reading.h: what the request readers share. */
#pragma once
#include "translate/conversation.h"

/* An API's top-level fields. One that is in no list skips the target: we cannot know whether it
 * matters. One that is null or in the target's `drop` counts as absent. */
struct field_rules {
    const char *const *carried;
    size_t carried_count;
    const char *harmless; /* this and the next two are names between spaces */
    const char *stateful;
    const char *untranslatable;
};

/* values gets the carried ones. */
void read_fields(struct job *job, const struct field_rules *rules, struct bytes *values);

/* The JSON of a string, or nothing. */
struct bytes read_optional_string(struct job *job, const char *field, struct bytes value);
bool read_flag(struct job *job, const char *field, struct bytes value);

void read_sampling(struct conversation *conversation, struct bytes temperature, struct bytes top_p);
void read_stop(struct conversation *conversation, const char *field, struct bytes stop);
enum effort read_effort(struct job *job, const char *field, struct bytes value);

/* The rest is for the two APIs of OpenAI. Chat nests a thing's details in a member named after its
 * type, where Responses has them beside the type; these take either. */
bool read_openai_role(struct job *job, struct bytes value, enum role *role);
void check_top_logprobs(struct job *job, struct bytes count);
void read_cache_hints(struct conversation *conversation, struct bytes key, struct bytes retention);
void read_openai_tools(struct conversation *conversation, struct bytes tools);
void read_openai_choice(struct conversation *conversation, struct bytes choice,
                        struct bytes parallel);
void read_openai_format(struct conversation *conversation, const char *field, struct bytes format);

/* A string, or an array of parts. */
void read_openai_content(struct conversation *conversation, const char *field,
                         struct bytes content);
