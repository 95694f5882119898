/* codec.h: all that translation knows of one API. Another API is one more row. */
#pragma once
#include "translate/conversation.h"

struct mending;
struct translation;
struct block;

/* Gets an answer's blocks one at a time, in order. For a client that wants no stream, only whole
 * is called, and the blocks are all in the translation then. */
struct answer_writer {
    void (*start)(struct translation *translation);
    void (*open)(struct translation *translation, struct block *block);
    void (*add)(struct translation *translation, struct block *block, struct bytes span);
    void (*close)(struct translation *translation, struct block *block);
    void (*end)(struct translation *translation);
    void (*whole)(struct translation *translation);
    bool repeats_blocks; /* close and end need the text that was added */
};

struct codec {
    void (*read_request)(struct conversation *conversation);
    void (*write_request)(struct conversation *conversation);
    void (*read_whole)(struct translation *translation, struct bytes body);
    void (*read_event)(struct translation *translation, struct bytes data);
    const struct answer_writer *writer;

    /* For a target of the client's own API: see mending.h. */
    void (*mend)(struct mending *mending);
    bool (*shows_other_targets)(const struct translation_order *order); /* optional */
};

/* A dialect that is never translated has no readers or writers, and may have no mend. */
const struct codec *codec_of(enum dialect dialect);

void chat_read_request(struct conversation *conversation);
void chat_write_request(struct conversation *conversation);
void chat_read_whole(struct translation *translation, struct bytes body);
void chat_read_event(struct translation *translation, struct bytes data);
extern const struct answer_writer chat_writer;
void chat_mend(struct mending *mending);
bool chat_shows_other_targets(const struct translation_order *order);

/* For turns that the target did not make. Gemini documents its value; DeepSeek wants any text. */
#define STAND_IN_SIGNATURE "skip_thought_signature_validator"
#define STAND_IN_REASONING " "
#define STAND_IN_EXTRA_CONTENT "{\"google\":{\"thought_signature\":\"" STAND_IN_SIGNATURE "\"}}"

/* As quirks_fit_effort, allowing for models that take tools in chat only without reasoning. */
enum effort chat_fit_effort(struct job *job, enum effort effort, bool has_tools);

void responses_read_request(struct conversation *conversation);
void responses_write_request(struct conversation *conversation);
void responses_read_whole(struct translation *translation, struct bytes body);
void responses_read_event(struct translation *translation, struct bytes data);
extern const struct answer_writer responses_writer;
void responses_mend(struct mending *mending);
bool responses_shows_other_targets(const struct translation_order *order);

/* The arguments are an input item's members. */
bool responses_is_reference(struct bytes type, struct bytes id, struct bytes role);

/* The item that a reference stands for, if it is remembered. Otherwise nothing, and a problem
 * unless it is reasoning, which can be done without. */
struct bytes responses_resolve(struct job *job, struct bytes id);

void messages_read_request(struct conversation *conversation);
void messages_write_request(struct conversation *conversation);
void messages_read_whole(struct translation *translation, struct bytes body);
void messages_read_event(struct translation *translation, struct bytes data);
extern const struct answer_writer messages_writer;
void messages_mend(struct mending *mending);
bool messages_shows_other_targets(const struct translation_order *order);

/* A request that creates a thread has the whole history, and can do without the thread. One that
 * continues it has only the new messages. */
bool messages_continues_thread(struct bytes thread);

/* Whether a block, by its type and name, is the work of a tool in the target's drop_tools. */
bool messages_drops_block(const struct job *job, struct bytes type, struct bytes name);

/* How the ids of Anthropic's own tool calls begin. */
#define ANTHROPIC_CALL_PREFIX "toolu_"

void gemini_mend(struct mending *mending);
