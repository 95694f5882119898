/* mending.h: makes a request fit for a target of the client's own API. It collects edits, and
 * every byte that none touches stays the client's. Mending judges nothing: what it does not
 * understand is left for the target to accept or refuse.
 *
 * A value or a container given to these functions is a part of the body. An absent one is ignored,
 * and so is an edit inside something that is removed or replaced. */
#pragma once
#include "translate/conversation.h"
#include "translate/origin.h"

struct mending {
    struct job *job;
    struct bytes body;
    bool moved;
    bool shared;          /* other targets may have made parts of the history */
    bool rewrites_answer; /* the target speaks the API too loosely for its SDKs */
    struct wishes wishes; /* with rewrites_answer */
    struct home home;
    struct call_ids ids;
    struct edit *edits;
    size_t count;
    size_t capacity;
};

void mending_start(struct mending *mending, struct job *job);

/* Writes the job's output, or makes its result TRANSLATE_UNCHANGED. */
void mending_finish(struct mending *mending);

/* Removes an item, or a member with its name. */
void mending_remove(struct mending *mending, struct bytes value);

/* json is copied. */
void mending_replace(struct mending *mending, struct bytes value, struct bytes json);

/* Adds a last member, or with no key a last item. */
void mending_add(struct mending *mending, struct bytes container, const char *key,
                 struct bytes json);

/* Adds an item in front of this one. */
void mending_insert(struct mending *mending, struct bytes item, struct bytes json);

/* Replaces value, which is the object's member of that name, or adds it. */
void mending_put(struct mending *mending, struct bytes object, const char *key, struct bytes value,
                 struct bytes json);

/* These make JSON in the job's scratch buffer. */
struct bytes mending_string(struct mending *mending, struct bytes text);
struct bytes mending_number(struct mending *mending, int64_t number);

/* The top-level fields with these names. One in the target's `drop` is absent. When moved, those
 * that the target is known to refuse are removed. */
void mending_fields(struct mending *mending, const char *const *names, size_t count,
                    struct bytes *values);
#define MENDING_FIELDS(mending, values, ...)                                                      \
    mending_fields(mending, (const char *const[sizeof(values) / sizeof(*(values))]){__VA_ARGS__}, \
                   sizeof(values) / sizeof(*(values)), values)

/* As job_next, but takes items of any kind. Start with mending_items. */
struct items mending_items(struct mending *mending, const char *name, struct bytes array);
bool mending_next(struct mending *mending, struct items *items, struct bytes *item);

/* Whether the target made the reasoning with this signature, a JSON string, and still wants it. */
bool mending_keeps_reasoning(struct mending *mending, struct bytes signature);

/* Give a call, and later its result, an id that the target takes. */
void mending_call_id(struct mending *mending, struct bytes id);
void mending_result_id(struct mending *mending, struct bytes id);

/* Adds the target's note to the object's member: a string, an array of text parts, or none yet. */
void mending_add_note(struct mending *mending, struct bytes object, const char *key,
                      struct bytes value);

/* Removes the hosted tools in drop_tools, and with the last tool the settings that need one.
 * Returns how many are left. parallel is optional. */
size_t mending_tools(struct mending *mending, struct bytes tools, struct bytes choice,
                     struct bytes parallel);

/* Only removes them, from any list of tools. */
void mending_drop_tools(struct mending *mending, struct bytes tools);

/* The rest applies quirks, and is for a request that was moved. */
void mending_sampling(struct mending *mending, enum effort effort, struct bytes temperature,
                      struct bytes top_p);

/* Returns the limit that the target gets; 0 when there is none. */
int64_t mending_limit(struct mending *mending, struct bytes limit);

/* Puts effort in place of value. */
void mending_effort(struct mending *mending, struct bytes value, enum effort effort);

/* Skips the target if it does not take a part of this type, a JSON string. */
void mending_check_media(struct mending *mending, struct bytes type);
