/* output.h: reads the text and the tool calls of a whole chat, Responses or Anthropic answer. Every
 * text is a JSON value in the answer, and may be absent or of the wrong kind. */
#pragma once
#include "api/fields.h"

/* One of an answer's choices. Only chat has several. */
struct output {
    enum dialect dialect;
    struct bytes message; /* chat only */
    struct bytes parts;   /* the array that holds the calls: tool_calls, output or content */
    struct bytes content; /* the final text: a string, or an array of parts */
    bool finished;        /* the model ended it of its own accord, and did not refuse */
    bool used_hosted_tool;
};

struct outputs {
    enum dialect dialect;
    struct bytes answer; /* empty once it has been read */
    struct scan_cursor choices;
};

struct outputs outputs_of(enum dialect dialect, struct bytes answer);
bool outputs_next(struct outputs *outputs, struct output *output);

/* Appends the final text, decoded. Returns the string that holds it, if one holds it all. */
struct bytes output_text(const struct output *output, struct buffer *out);

struct output_call {
    struct bytes id;
    struct bytes space; /* a Responses namespace */
    struct bytes name;
    struct bytes arguments;
    bool free_text; /* a custom tool's: its arguments are no JSON */
};

/* Whether part, an item of output.parts, calls one of the client's named tools. */
bool output_read_call(enum dialect dialect, struct bytes part, struct output_call *call);

/* Appends the text that the model wrote as its arguments. */
void output_arguments(const struct output_call *call, struct buffer *out);
