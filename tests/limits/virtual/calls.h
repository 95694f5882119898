/* calls.h: the config and the words of the calls that are made on the rig. */
#pragma once
#include "../../unit/support/rig.h"
#include "limit.h"

#define CHAT "/one/chat/completions"
#define ASK "{\"model\":\"m\",\"messages\":[]}"
#define ASK_STREAM "{\"model\":\"m\",\"stream\":true,\"messages\":[]}"
/* It uses 100 tokens. */
#define ANSWER                                                                      \
    "{\"choices\":[{\"message\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]," \
    "\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":90}}"
#define WORD "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n"
#define FINISH "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n"
#define DONE "data: [DONE]\n\n"

#define SESSION ((struct header){BYTES("breakwater-session"), BYTES("task")})

/* settings are more of the file's top level. Upstream a, the first, is behind /one and /two. */
static inline struct rig *rig_with(const char *settings)
{
    struct buffer yaml = {0};
    buffer_printf(
        &yaml,
        "%s\n"
        "upstreams:\n"
        "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: aaaa, breaker: {failures: "
        "1000000}}\n"
        "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb}\n"
        "  c: {url: 'http://127.0.0.1:3', api: http}\n"
        "routes: [{path: /one, to: [a]}, {path: /two, to: [a, b]}, {path: /tool, to: [c]}]\n",
        settings);
    struct rig *rig = rig_new(buffer_text(&yaml));
    buffer_free(&yaml);
    return rig;
}

/* Sends a call, and lets it do all that takes no time. */
static inline struct client *call_now(struct rig *rig, const char *path, const char *body)
{
    struct client *client = rig_send_with(rig, path, body, SESSION);
    virtual_clock_advance(&rig->time, 0);
    return client;
}

static inline void hang_up(struct client *client)
{
    client_leave(client);
    client_free(client);
}
