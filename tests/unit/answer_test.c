/* Whole answers: what they hold, and the streams that they become. */
#include "support/api_recordings.h"
#include "support/api_streams.h"

#define TALK(dialect) ENDPOINT_CONVERSATION, DIALECT_##dialect
#define AT(endpoint) ENDPOINT_##endpoint, DIALECT_NONE

TEST(answers_are_told_from_errors_and_from_other_things)
{
    static const struct {
        enum endpoint endpoint;
        enum dialect dialect;
        enum answer_kind kind;
        const char *body;
    } cases[] = {
        {TALK(CHAT), ANSWER_GOOD, "\n {'choices':[{'message':{'content':'a'}}],'error':null}"},
        {TALK(CHAT), ANSWER_GOOD, "{'choices':[{'message':{},'finish_reason':'length'}]}"},
        {TALK(CHAT), ANSWER_ERROR, "{'choices':[{'finish_reason':'error'}]}"},
        {TALK(CHAT), ANSWER_ERROR, "{'choices':[{'text':'a','finish_reason':'abort'}]}"},
        {TALK(CHAT), ANSWER_ERROR, "{'id':'1','error':{'code':400}}"},
        {TALK(CHAT), ANSWER_ERROR, "[{'error':{'code':429}}]"},
        {TALK(CHAT), ANSWER_INVALID, "{'choices':[]}"},
        {TALK(CHAT), ANSWER_INVALID, "{'choices':[{'message':{'content':''}}]}"},
        {TALK(CHAT), ANSWER_INVALID, "<html>"},
        {TALK(COMPLETIONS), ANSWER_GOOD, "{'choices':[{'text':'a'}]}"},
        {TALK(RESPONSES), ANSWER_GOOD, "{'status':'incomplete','output':[]}"},
        {TALK(RESPONSES), ANSWER_GOOD, "{'status':'in_progress','background':true}"},
        {TALK(RESPONSES), ANSWER_INVALID, "{'status':'in_progress','output':[{}]}"},
        {TALK(RESPONSES), ANSWER_ERROR, "{'status':'failed','output':[{}]}"},
        {TALK(MESSAGES), ANSWER_GOOD, "{'content':[],'stop_reason':'refusal'}"},
        {TALK(MESSAGES), ANSWER_ERROR, "{'type':'error'}"},
        {TALK(MESSAGES), ANSWER_INVALID, "{'choices':[{'text':'a'}]}"},
        {TALK(GEMINI), ANSWER_GOOD, "{'promptFeedback':{'blockReason':'SAFETY'}}"},
        {TALK(GEMINI), ANSWER_ERROR, "{'error':{'code':500}}"},
        {TALK(GEMINI), ANSWER_INVALID, "{'usageMetadata':{}}"},
        {AT(EMBEDDINGS), ANSWER_GOOD, "{'data':[{'embedding':[1]}]}"},
        {AT(EMBEDDINGS), ANSWER_GOOD, "{'embedding':{'values':[1]}}"},
        {AT(EMBEDDINGS), ANSWER_GOOD, "[[1]]"},
        {AT(EMBEDDINGS), ANSWER_ERROR, "{'error':'no'}"},
        {AT(EMBEDDINGS), ANSWER_INVALID, "{'data':[]}"},
        {AT(INFERENCE), ANSWER_GOOD, "RIFF"},
        {AT(INFERENCE), ANSWER_ERROR, "{'error':{'message':'no'}}"},
        {AT(STATE), ANSWER_GOOD, "{'id':'job','status':'failed','error':{'message':'no'}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct answer_facts facts;
        enum answer_kind kind =
            answer_read(cases[i].endpoint, cases[i].dialect, quoted(cases[i].body), &facts);
        if (kind != cases[i].kind)
            fail_msg("%d for %s", kind, cases[i].body);
    }
}

TEST(usage_is_read_into_counts_that_do_not_overlap)
{
    /* The counts are input, cached input, cache writes and output. */
    static const struct {
        enum endpoint endpoint;
        enum dialect dialect;
        const char *counts;
        const char *body;
    } cases[] = {
        {TALK(CHAT), "6 4 0 2",
         "{'usage':{'prompt_tokens':10,'prompt_cache_hit_tokens':4,'completion_tokens':2}}"},
        {TALK(CHAT), "10 0 0 9",
         "{'usage':{'prompt_tokens':10,'completion_tokens':2,'total_tokens':19}}"},
        {TALK(CHAT), "0 3 0 0", "{'usage':{'prompt_tokens':3,'cached_tokens':9}}"},
        {TALK(CHAT), "0 0 0 0", "{'usage':{'prompt_tokens':-1,'completion_tokens':1e18}}"},
        {TALK(RESPONSES), "5 4 1 2",
         "{'usage':{'input_tokens':10,'output_tokens':2,"
         "'input_tokens_details':{'cached_tokens':4,'cache_write_tokens':1}}}"},
        {TALK(MESSAGES), "10 4 1 2",
         "{'usage':{'input_tokens':10,'cache_read_input_tokens':4,"
         "'cache_creation_input_tokens':1,'output_tokens':2}}"},
        {TALK(GEMINI), "7 3 0 5", GEMINI_LAST},
        {AT(EMBEDDINGS), "8 0 0 0", "{'usage':{'total_tokens':8}}"},
        {AT(INFERENCE), "3 0 0 4", "{'prompt_eval_count':3,'eval_count':4}"},
        {AT(STATE), "0 0 0 0", "{'usage':{'input_tokens':10,'output_tokens':2}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct answer_facts facts;
        answer_read(cases[i].endpoint, cases[i].dialect, quoted(cases[i].body), &facts);
        struct buffer counts = {0};
        buffer_printf(&counts, "%d %d %d %d", (int)facts.usage.input, (int)facts.usage.cached_input,
                      (int)facts.usage.cache_write, (int)facts.usage.output);
        assert_bytes(buffer_bytes(&counts), cases[i].counts);
        buffer_free(&counts);
    }
}

TEST(the_id_is_the_one_that_a_later_request_would_name)
{
    static const struct {
        enum endpoint endpoint;
        enum dialect dialect;
        const char *id;
        const char *body;
    } cases[] = {
        {TALK(RESPONSES), "resp_1", "{'id':'resp_1'}"},
        {TALK(MESSAGES), "c1", "{'id':'msg_1','container':{'id':'c1'}}"},
        {AT(STATE), "cachedContents/1", "{'name':'cachedContents\\/1'}"},
        {AT(STATE), "files/1", "{'file':{'name':'files/1'}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct answer_facts facts;
        answer_read(cases[i].endpoint, cases[i].dialect, quoted(cases[i].body), &facts);
        assert_string_equal(facts.id, cases[i].id);
    }
}

static const struct {
    enum dialect dialect;
    const char *body;
    const char *in_stream;
} answers[] = {
    {DIALECT_CHAT,
     "{'id':'c',\r\n'choices':[{'message':{'content':'Hi','tool_calls':[{'id':'t','function':\n"
     "{'arguments':'{}'}}]},'finish_reason':'tool_calls'}],'usage':{'prompt_tokens':3}}",
     "'index':0,'delta':{'role':'assistant','content':'Hi','tool_calls':[{'index':0,"
     "'type':'function','id':'t','function':{'arguments':'{}'}}]},'finish_reason':'tool_calls'"},
    {DIALECT_COMPLETIONS, "\xEF\xBB\xBF{'choices':[{'text':'Hi'}]}\n",
     DATA("{'choices':[{'text':'Hi'}]}") CHAT_DONE},
    {DIALECT_RESPONSES,
     "{'id':'r','status':'completed','output':[{'type':'reasoning','summary':[{'type':'summary_"
     "text',"
     "'text':'Hm'}]},{'type':'message','id':'m','content':[{'type':'output_text','text':'Hi'}]},"
     "{'type':'function_call','arguments':'{}'}],'usage':{'input_tokens':3,'output_tokens':4}}",
     TYPED("response.output_text.delta", ",'sequence_number':9,'output_index':1,'item_id':'m',"
                                         "'content_index':0,'delta':'Hi'")},
    {DIALECT_MESSAGES,
     "{'id':'m','content':[{'type':'thinking','thinking':'Hm','signature':'s'},{'type':'text',"
     "'text':'Hi'},{'type':'tool_use','input':{'a':1.0}}],'stop_reason':'tool_use',"
     "'usage':{'input_tokens':3,'output_tokens':4}}",
     "'index':2,'delta':{'type':'input_json_delta','partial_json':'{\\'a\\':1.0}'}"},
    {DIALECT_GEMINI, GEMINI_LAST, DATA(GEMINI_LAST)},
    {DIALECT_CHAT, "{'choices':[{'message':{'tool_calls':{'id':'a'}},'finish_reason':'stop'}]}",
     "'tool_calls':{'id':'a'}"},
};

static void check_as_stream(enum dialect dialect, enum framing framing, struct bytes body,
                            const char *part)
{
    struct answer_facts whole;
    struct buffer stream = {0};
    assert_int_equal(answer_read(ENDPOINT_CONVERSATION, dialect, body, &whole), ANSWER_GOOD);
    answer_as_stream(dialect, framing, body, &stream);
    struct stream_run run =
        run_stream(buffer_bytes(&stream), (struct run_options){.dialect = dialect});
    if (run.verdict != RUN_WHOLE || (part && !bytes_find(buffer_bytes(&run.relayed), quoted(part))))
        fail_msg("verdict %d for %s", run.verdict, buffer_text(&stream));
    const struct answer_facts *streamed = &run.state.facts;
    assert_int_equal(run.state.framing, framing);
    /* Arguments that become a string gain its escapes. */
    assert_in_range(streamed->output_bytes, whole.output_bytes, whole.output_bytes * 5 / 4);
    assert_int_equal(streamed->usage.input, whole.usage.input);
    assert_int_equal(streamed->usage.output, whole.usage.output);
    assert_string_equal(streamed->id, whole.id);
    stream_run_free(&run);
    buffer_free(&stream);
}

TEST(a_whole_answer_becomes_a_complete_stream)
{
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        check_as_stream(answers[i].dialect, FRAMING_SSE, quoted(answers[i].body),
                        answers[i].in_stream);
    check_as_stream(DIALECT_GEMINI, FRAMING_ARRAY, quoted(GEMINI_LAST), "[" GEMINI_LAST "]");
}

TEST(of_doubled_keys_the_one_that_was_judged_is_streamed)
{
    check_as_stream(DIALECT_CHAT, FRAMING_SSE,
                    quoted("{'choices':[],'choices':[{'message':{},'message':{'content':'Hi'},"
                           "'finish_reason':'stop'}]}"),
                    "'content':'Hi'");
    check_as_stream(DIALECT_MESSAGES, FRAMING_SSE,
                    quoted("{'type':'message','content':[],'content':[{'type':'text','text':'Hi'}],"
                           "'stop_reason':'end_turn'}"),
                    "'text':'Hi'");
    check_as_stream(
        DIALECT_RESPONSES, FRAMING_SSE,
        quoted("{'object':'response','status':'completed','output':[],'output':[{'type':"
               "'message','content':[{'type':'output_text','text':'Hi'}]}]}"),
        "'delta':'Hi'");
}

TEST(no_part_of_an_answer_is_an_answer)
{
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        struct bytes body = bytes_trim(exact_copy(quoted(answers[i].body)));
        while (body.len-- > 0) {
            struct answer_facts facts;
            assert_int_equal(answer_read(ENDPOINT_CONVERSATION, answers[i].dialect, body, &facts),
                             ANSWER_INVALID);
        }
    }
}

TEST(whatever_passes_as_an_answer_becomes_well_formed_events)
{
    struct random random = {5};
    size_t passed = 0;
    for (size_t round = 0; round < 20000; round++) {
        size_t i = round % COUNT_OF(answers);
        struct bytes body = mutated(quoted(answers[i].body), &random);
        struct answer_facts facts;
        if (answer_read(ENDPOINT_CONVERSATION, answers[i].dialect, body, &facts) != ANSWER_GOOD)
            continue;
        passed++;
        struct buffer stream = {0};
        answer_as_stream(answers[i].dialect, FRAMING_SSE, body, &stream);
        struct stream_run run =
            run_stream(buffer_bytes(&stream), (struct run_options){.dialect = answers[i].dialect});
        if (run.verdict != RUN_WHOLE && run.verdict != RUN_CUT)
            fail_msg("%.*s became %s", BYTES_ARG(body), buffer_text(&stream));
        stream_run_free(&run);
        buffer_free(&stream);
    }
    assert_true(passed > 1000);
}

static void check_recording(const struct recorded_answer *answer)
{
    struct answer_facts facts;
    if (answer->streamed)
        return;
    enum answer_kind kind =
        answer_read(ENDPOINT_CONVERSATION, answer->dialect, answer->body, &facts);
    if (answer->complete) {
        assert_true(facts.input_reported && facts.output_reported);
        check_as_stream(answer->dialect, FRAMING_SSE, answer->body, NULL);
    } else if (kind != (strstr(answer->file, ".html") ? ANSWER_INVALID : ANSWER_ERROR)) {
        fail_msg("%s is taken for %d", answer->file, kind);
    }
}

TEST(recorded_answers_are_read_as_labelled)
{
    for_each_recorded_answer(check_recording);
}

RUN_TESTS(cmocka_unit_test(answers_are_told_from_errors_and_from_other_things),
          cmocka_unit_test(usage_is_read_into_counts_that_do_not_overlap),
          cmocka_unit_test(the_id_is_the_one_that_a_later_request_would_name),
          cmocka_unit_test(a_whole_answer_becomes_a_complete_stream),
          cmocka_unit_test(of_doubled_keys_the_one_that_was_judged_is_streamed),
          cmocka_unit_test(no_part_of_an_answer_is_an_answer),
          cmocka_unit_test(whatever_passes_as_an_answer_becomes_well_formed_events),
          cmocka_unit_test(recorded_answers_are_read_as_labelled))
