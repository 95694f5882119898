/* api_streams.h: sample streams, and a reading of one from its first byte to its verdict. */
#pragma once
#include "api/stream.h"
#include "api_text.h"

/* Events, written with ' for ". */
#define DATA(json) "data: " json "\n\n"
#define TYPED(type, members) "event: " type "\n" DATA("{'type':'" type "'" members "}")

#define CHAT_DELTA(members) DATA("{'id':'c1','choices':[{'index':0,'delta':{" members "}}]}")
#define CHAT_ROLE CHAT_DELTA("'role':'assistant','content':''")
#define CHAT_TEXT CHAT_DELTA("'content':'Hi'")
#define CHAT_FINISH(reason) DATA("{'choices':[{'delta':{},'finish_reason':'" reason "'}]}")
#define CHAT_DONE DATA("[DONE]")

#define MESSAGE_START                                                                      \
    TYPED("message_start", ",'message':{'id':'m1','content':[],'usage':{'input_tokens':7," \
                           "'cache_read_input_tokens':3,'output_tokens':1}}")
#define BLOCK_START(members) TYPED("content_block_start", ",'content_block':{" members "}")
#define BLOCK_DELTA(members) TYPED("content_block_delta", ",'delta':{" members "}")
#define BLOCK_TEXT BLOCK_DELTA("'type':'text_delta','text':'Hi'")
#define BLOCK_STOP TYPED("content_block_stop", "")
#define MESSAGE_FINISH(reason) \
    TYPED("message_delta", ",'delta':{'stop_reason':'" reason "'},'usage':{'output_tokens':5}")
#define MESSAGE_STOP TYPED("message_stop", "")

#define RESPONSE_CREATED TYPED("response.created", ",'response':{'id':'r1','error':null}")
#define RESPONSE_ITEM(stage, members) TYPED("response.output_item." stage, ",'item':{" members "}")
#define RESPONSE_TEXT TYPED("response.output_text.delta", ",'delta':'Hi'")
#define RESPONSE_COMPLETED                                                                      \
    TYPED("response.completed", ",'response':{'status':'completed','usage':{'input_tokens':10," \
                                "'input_tokens_details':{'cached_tokens':3},'output_tokens':5}}")

#define GEMINI_PART(members) "{'candidates':[{'content':{'parts':[{" members "}]}}]}"
#define GEMINI_TEXT GEMINI_PART("'text':'Hi'")
#define GEMINI_LAST                                                               \
    "{'candidates':[{'content':{'parts':[{'text':'!'}]},'finishReason':'STOP'}]," \
    "'usageMetadata':{'promptTokenCount':10,'cachedContentTokenCount':3,"         \
    "'candidatesTokenCount':2,'thoughtsTokenCount':3}}"

/* Whole streams. Each reports 7 tokens of input, 3 cached and 5 of output. */
struct sample_stream {
    const char *text;
    enum dialect dialect;
    int64_t choices;
};
extern const struct sample_stream sample_streams[];
extern const size_t sample_stream_count;

enum run_verdict {
    RUN_WHOLE,
    RUN_CUT,
    RUN_ERROR,
    RUN_GARBLED,
    RUN_PLAIN_BODY,
    RUN_TOO_LARGE,
    RUN_NO_MEMORY,
};

/* All but the dialect may be left zero. */
struct run_options {
    enum dialect dialect;
    int64_t choices;
    size_t max_event;
    size_t memory;
    size_t piece;          /* the most bytes fed at once */
    struct random *random; /* makes each piece any size up to that */
    bool left_open;        /* the connection is lost, and the body has no proper end */
};

struct stream_run {
    enum run_verdict verdict;
    struct buffer relayed; /* the raws before any failure; all of a plain body */
    /* A letter for each event: Keepalive, Structure, Progress, Content, Finish, Error, Garbled. */
    struct buffer kinds;
    struct buffer content; /* the data of each content event */
    enum error_reach reach;
    struct stream_state state;
    size_t peak_memory;
};

struct stream_run run_stream(struct bytes body, struct run_options options);
void stream_run_free(struct stream_run *run);
