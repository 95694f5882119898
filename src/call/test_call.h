/* test_call.h: the tiny, harmless requests of `check --live` and `drill`, and a client without a
 * socket that keeps their answers. Give its exchange to the gate. */
#pragma once
#include "call/call.h"

struct test_call {
    struct exchange exchange;
    void (*done)(struct test_call *test); /* optional */
    struct buffer path;
    int status;            /* 0 for an answer that was cut */
    struct buffer answer;  /* its start */
    struct buffer session; /* that an MCP server opened for it */
};

/* Starts as a GET of "/"; each test_call_ask function makes it another request. agent is static. */
void test_call_open(struct test_call *test, struct memory_budget *budget, const char *agent,
                    void (*done)(struct test_call *test));
void test_call_free(struct test_call *test);

enum prompt_form {
    PROMPT_CHAT,
    PROMPT_OLDER_CHAT, /* with max_tokens */
    PROMPT_RESPONSES,
    PROMPT_MESSAGES,
    PROMPT_GEMINI,
    PROMPT_EMBEDDING,
};

/* One word in, and at most 16 tokens out. */
void test_call_ask_model(struct test_call *test, enum prompt_form form, const char *model);
void test_call_ask_model_list(struct test_call *test, const struct target *target);

/* MCP's initialize proves the address, the key and the protocol, and runs no tool. */
void test_call_ask_session(struct test_call *test);
bool test_call_was_greeted(const struct test_call *test);

/* session must outlast it. A server may refuse, so the answer proves nothing. */
enum { FAREWELL_MS = 5000 };
void test_call_ask_farewell(struct test_call *test, struct bytes session);

/* Such a model would refuse a greeting, and what it does take is neither tiny nor cheap. */
bool model_takes_no_text(const char *model);
bool target_embeds(const struct target *target, const char *model);

/* False where the config points at Gemini's OpenAI-compatible endpoint alone. */
bool target_speaks_gemini(const struct target *target);

/* Then it rightly refuses a test call, which has no key. */
bool target_takes_client_key(const struct route *route, const struct target *target);

/* The first of its models that is no pattern, or NULL. */
const char *route_literal_model(const struct route *route);
