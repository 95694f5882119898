/* mcp.h: what the messages of the Model Context Protocol mean, over streamable HTTP. */
#pragma once
#include "api/envelope.h"
#include "base/digest.h"
#include "base/headers.h"

struct workspace;

enum { MCP_ID_MAX = 1024, MCP_NAME_MAX = 1024 }; /* bytes, as written */

enum mcp_kind {
    MCP_OPAQUE,  /* a GET, a DELETE, a batch, a subscription or no JSON-RPC: relayed as bytes */
    MCP_NOTICE,  /* a notification or a response, which gets no reply */
    MCP_REQUEST, /* this and the rest get one */
    MCP_TOOL_LIST,
    MCP_TOOL_CALL,
};

/* Zero it for a call that is no MCP call. */
struct mcp_request {
    enum mcp_kind kind;
    enum repeat repeat;      /* by its method; REPEAT_NEVER for a tool call */
    struct buffer id;        /* JSON */
    struct buffer tool;      /* decoded */
    struct bytes arguments;  /* borrowed from the body; "{}" when it has none */
    bool states_result_type; /* its protocol version wants resultType in every result */
    bool can_resume;         /* its protocol version lets a client go on with Last-Event-ID */
    bool brings_input;       /* a later round of a tool call, with what the server asked for */
    bool may_hide_call;      /* it is no MCP_TOOL_CALL, but a server might find one in it */
};

static inline bool mcp_expects_reply(const struct mcp_request *request)
{
    return request->kind >= MCP_REQUEST;
}

/* NULL, or static words on why it must be refused: a key that we act on is doubled or in the
 * wrong letter case, or an id or name is overlong. The caller frees *request either way. */
const char *mcp_request_read(struct bytes method, const struct headers *headers, struct bytes body,
                             struct mcp_request *request);
void mcp_request_free(struct mcp_request *request);

/* Adds a tool call's meaning, without id and _meta. All rounds of one call have the same, so that
 * a client that starts over finds the record of the last. */
void mcp_digest(struct bytes body, struct workspace *workspace, struct digester *digester);

/* Appends the tool call in body, with another tool's name. */
void mcp_write_renamed(struct bytes body, struct bytes tool, struct buffer *out);

/* Appends a call of our own to tool, under id and in the protocol version of the call in body. */
void mcp_write_call(struct bytes body, struct bytes id, struct bytes tool, struct bytes arguments,
                    struct buffer *out);

/* Appends the value of Mcp-Name for that tool. */
void mcp_write_name_header(struct bytes tool, struct buffer *out);

enum mcp_reply_kind {
    MCP_NO_REPLY, /* not a JSON-RPC reply */
    MCP_RESULT,
    MCP_TOOL_ERROR,     /* a result with isError */
    MCP_INPUT_REQUIRED, /* the tool has not finished: the client is to ask again */
    MCP_PROTOCOL_ERROR,
    MCP_TASK_BEGUN, /* the tool runs on: the result only names a task, so no schema fits it */
};

struct mcp_reply {
    enum mcp_reply_kind kind;
    struct bytes id;
    struct bytes result;
    struct bytes structured; /* its structuredContent, or absent */
};

/* message is any bytes. */
struct mcp_reply mcp_reply_read(struct bytes message);

/* Whether it is a reply, and to the request with that id, however the id is spelt. */
bool mcp_replies_to(const struct mcp_reply *reply, struct bytes id);

/* Appends the JSON in which a verify.found pointer looks: structuredContent, else the first text
 * item. */
void mcp_reply_data(const struct mcp_reply *reply, struct buffer *out);

/* Appends the reply under the request's id. notice, unless empty, is added as a last text item. */
void mcp_write_reply(const struct mcp_request *request, struct bytes message, struct bytes notice,
                     struct buffer *out);

/* Appends a tool's reply that has this JSON as its text and, if an object, as structuredContent. */
void mcp_write_result(const struct mcp_request *request, struct bytes json, struct buffer *out);

/* The same for JSON that breaks the tool's outputSchema. Clients take a result that is without
 * structuredContent only as an error, so it is one, whose text says that the call took effect. */
void mcp_write_misfit(const struct mcp_request *request, struct bytes json, struct buffer *out);

/* Appends our error as the request's reply: for a tool call a result with isError, which the model
 * reads; otherwise a JSON-RPC error. */
void mcp_write_error(const struct mcp_request *request, const struct own_error *error,
                     struct buffer *out);
