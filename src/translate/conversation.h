/* conversation.h: a request in no API's words. A reader builds it with the functions below, which
 * report to its job; conversation_fit suits it to the target; a writer then only has to spell it.
 * It borrows from the client's body and lives in the job's arena. */
#pragma once
#include "translate/call_ids.h"
#include "translate/job.h"

enum role { ROLE_SYSTEM, ROLE_DEVELOPER, ROLE_USER, ROLE_ASSISTANT };

const char *role_name(enum role role);

enum part_kind { PART_TEXT, PART_IMAGE, PART_DOCUMENT, PART_REASONING, PART_CALL, PART_RESULT };

struct parts {
    struct part *first;
    struct part *last;
};

struct media {
    struct bytes url;   /* span; may be a data URL; empty when the client gave only data */
    struct bytes type;  /* of data */
    struct bytes data;  /* span, base64; empty for a remote URL */
    struct bytes label; /* span: a document's file name, or an image's detail */
};

struct part {
    struct part *next;
    enum part_kind kind;
    bool cache; /* the client asked for a cache breakpoint after it */
    struct place at;
    union {
        struct bytes text; /* span, never empty */
        struct media media;
        /* Only the target's own: the JSON that it wants back, and the span that was shown. */
        struct {
            struct bytes json;
            struct bytes text;
        } reasoning;
        struct {
            struct bytes id;
            struct bytes name;
            struct bytes arguments; /* a JSON object, or a JSON string that should hold one */
            struct turn *turn;
            bool answered;
        } call;
        struct {
            struct bytes id;
            struct parts content;
            bool failed;
        } result;
    };
};

struct turn {
    struct turn *next;
    enum role role;
    struct parts parts;
    struct parts results; /* of an assistant turn's calls, wherever the client had put them */
};

struct tool {
    struct tool *next;
    struct place at;
    struct bytes name;        /* for the target */
    struct bytes client_name; /* decoded, like client_space */
    struct bytes client_space;
    struct bytes description; /* span */
    struct bytes schema;      /* optional */
    bool strict;
    bool free_text; /* to the target it is a function of one string, FREE_TEXT_ARGUMENT */
    bool allowed;
};

#define FREE_TEXT_ARGUMENT "input"

enum tool_choice { CHOICE_UNSET, CHOICE_AUTO, CHOICE_NONE, CHOICE_REQUIRED, CHOICE_NAMED };

struct output_format {
    enum { FORMAT_TEXT, FORMAT_JSON, FORMAT_SCHEMA } kind;
    const char *field; /* the client's name for it */
    struct bytes name; /* this and the next two are JSON */
    struct bytes description;
    struct bytes schema;
    bool strict;
};

/* What the client expects of the answer. */
struct wishes {
    bool usage_chunk;
    bool stored_items;    /* it may refer to parts of the answer by their ids */
    bool thinking_budget; /* its own provider will want thinking in front of every tool call */
    uint64_t client;
    uint64_t scope; /* see reasoning_scope_add */
};

struct conversation {
    struct job *job;
    struct turn *first;
    struct turn *last;
    struct tool *tools;
    size_t tool_count;
    enum tool_choice choice;
    struct bytes chosen;
    bool one_call;
    int64_t limit; /* 0: none */
    enum effort effort;
    bool show_reasoning;
    struct output_format format;
    struct wishes wishes;

    /* Each is JSON, and optional. */
    struct bytes temperature;
    struct bytes top_p;
    struct bytes stop; /* a string, or an array of them */
    struct bytes verbosity;
    struct bytes cache_key;
    struct bytes cache_retention;
    const char *stop_field;

    /* For building it. */
    enum role role;
    struct parts *filling; /* NULL until the message has a part */
    struct tool *last_tool;
    bool tools_come_late; /* in the history, where a tool may be defined again */
    struct table tools_by_name;
    struct call_ids ids;
};

void conversation_start(struct conversation *conversation, struct job *job);

/* The parts that follow belong to a message of this role. */
void conversation_begin(struct conversation *conversation, enum role role);

/* These return NULL when there was nothing to add. */
struct part *conversation_add_text(struct conversation *conversation, struct bytes span);
struct part *conversation_add_media(struct conversation *conversation, enum part_kind kind,
                                    struct media media);

/* Kept only if seal is the target's. */
void conversation_add_reasoning(struct conversation *conversation, struct bytes seal,
                                struct bytes text);

/* name is from conversation_tool_name. */
struct part *conversation_add_call(struct conversation *conversation, struct bytes id,
                                   struct bytes name, struct bytes arguments);

/* The arguments of a free-text tool's call. */
struct bytes conversation_wrap_free_text(struct conversation *conversation, struct bytes span);

/* The parts added next are its content, until the caller puts conversation->filling back. NULL,
 * with a problem reported under field, when no call is waiting for it. */
struct part *conversation_add_result(struct conversation *conversation, const char *field,
                                     struct bytes id);

/* The name by which the target knows a tool. name and the optional space are JSON strings. */
struct bytes conversation_tool_name(struct conversation *conversation, struct bytes space,
                                    struct bytes name);

/* The arguments are the client's JSON values. */
struct tool *conversation_add_tool(struct conversation *conversation, struct bytes space,
                                   struct bytes name, struct bytes description,
                                   struct bytes schema);

/* Removes the tools that are not marked as allowed. */
void conversation_keep_allowed_tools(struct conversation *conversation);

/* Checks what a reader cannot, adds the target's note, and applies the quirks that are the same in
 * every API. */
void conversation_fit(struct conversation *conversation);

/* Ends it with a user turn, for a target that would take a last assistant turn as words to go on
 * from, or refuse it. */
void conversation_ask_to_continue(struct conversation *conversation);
#define CONTINUE_WORDS "Continue."
#define CONTINUE_MESSAGE "{\"role\":\"user\",\"content\":\"" CONTINUE_WORDS "\"}"

/* For a target that wants the assistant to speak between a result and the user. */
#define BRIDGE_MESSAGE "{\"role\":\"assistant\",\"content\":\"Noted.\"}"

/* Where call ids only count, what a chat has said so far must tell conversations and turns apart.
 * The arguments are a message's members. */
void reasoning_scope_add(struct wishes *wishes, struct bytes role, struct bytes content);

/* The store's key for the reasoning that led to a call. */
void reasoning_key(const struct wishes *wishes, struct bytes call_id, struct buffer *out);
