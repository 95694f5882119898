/* Gemini's own API takes each name in camel case and in snake case. */
#include "translate/codec.h"
#include "translate/mending.h"

static struct bytes either(struct bytes camel, struct bytes snake)
{
    return camel.len > 0 ? camel : snake;
}

static void mend_parts(struct mending *mending, struct bytes parts)
{
    struct job *job = mending->job;
    bool refused = job->order->strip_reasoning;
    bool wanted = job_has(job, NEEDS_THOUGHT_SIGNATURE) && (mending->shared || refused);
    struct bytes part;
    for (struct items items = mending_items(mending, "parts", parts);
         mending_next(mending, &items, &part);) {
        struct bytes field[4];
        SCAN_INTO(field, part, "functionCall", "function_call", "thoughtSignature",
                  "thought_signature");
        struct bytes signature = either(field[2], field[3]);
        bool first_call = wanted && is_given(either(field[0], field[1]));
        if (first_call && (refused || scan_is_empty(signature)))
            mending_put(mending, part, "thoughtSignature", signature,
                        BYTES("\"" STAND_IN_SIGNATURE "\""));
        else if (refused)
            mending_remove(mending, signature);
        wanted &= !first_call;
    }
}

static void add_note(struct mending *mending, struct bytes instruction)
{
    struct job *job = mending->job;
    struct bytes parts = scan_member(instruction, "parts");
    bool has_parts = scan_kind(parts) == SCAN_ARRAY;
    struct buffer *json = &job->scratch;
    json->len = 0;
    if (!has_parts) {
        buffer_append_text(json, "{\"parts\":[");
        emit_raw(json, NULL, is_given(parts) ? parts : NO_BYTES); /* a lone part is allowed */
    }
    emit_open(json, NULL, '{');
    emit_text(json, "text", job->order->target->note);
    buffer_append_text(json, has_parts ? "}" : "}]}");
    if (has_parts)
        mending_add(mending, parts, NULL, buffer_bytes(json));
    else
        mending_put(mending, mending->body, "systemInstruction", instruction, buffer_bytes(json));
}

/* A tool is an object whose members name what it is, as in {"googleSearch": {}}. */
static void drop_tools(struct mending *mending, struct bytes tools)
{
    struct bytes tool;
    for (struct items items = mending_items(mending, "tools", tools);
         mending_next(mending, &items, &tool);) {
        size_t dropped = 0;
        size_t left = 0;
        struct bytes key;
        struct bytes value;
        for (struct scan_cursor walk = scan_object(tool); scan_next_member(&walk, &key, &value);)
            if (job_drops_tool(mending->job, key)) {
                mending_remove(mending, value);
                dropped++;
            } else {
                left++;
            }
        if (dropped > 0 && left == 0)
            mending_remove(mending, tool);
    }
}

void gemini_mend(struct mending *mending)
{
    enum { CONTENTS, TOOLS, SYSTEM, SNAKE_SYSTEM, CONFIG, SNAKE_CONFIG, COUNT };
    struct bytes field[COUNT];
    MENDING_FIELDS(mending, field, "contents", "tools", "systemInstruction", "system_instruction",
                   "generationConfig", "generation_config");
    struct bytes content;
    for (struct items items = mending_items(mending, "contents", field[CONTENTS]);
         mending_next(mending, &items, &content);)
        mend_parts(mending, scan_member(content, "parts"));
    if (mending->job->order->target->note)
        add_note(mending, either(field[SYSTEM], field[SNAKE_SYSTEM]));
    drop_tools(mending, field[TOOLS]);
    if (mending->moved) {
        struct bytes limit[2];
        SCAN_INTO(limit, either(field[CONFIG], field[SNAKE_CONFIG]), "maxOutputTokens",
                  "max_output_tokens");
        mending_limit(mending, either(limit[0], limit[1]));
    }
}
