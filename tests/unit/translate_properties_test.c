/* Seeded properties of translated and mended requests. TRANSLATE_ROUNDS sets how many of each. */
#include "base/emit.h"
#include "base/random.h"
#include "base/scan.h"
#include "support/requests.h"
#include "support/unit.h"

#define PICK(random, list) ((list)[random_next(random) % COUNT_OF(list)])
#define SCHEMA                                             \
    "{'type':'object','properties':{'a':{'$ref':'#/$defs/" \
    "d'},'b':{'items':{'oneOf':[{'maximum':1}]}}},'$defs':{'d':{'description':'x','format':'y'}}}"

static const enum dialect translated[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES};

/* '@' stands where the target's seal does. */
static const char *const samples[DIALECT_COUNT] = {
    [DIALECT_CHAT] =
        "{'messages':[{'role':'developer','content':'S'},{'role':'user','content':[{'type':'text','"
        "text':'A',"
        "'cache_control':{}},{'type':'image_url','image_url':{'url':'data:image/"
        "png;base64,AAAA'}}]},"
        "{'role':'assistant','content':'B','reasoning_content':'r','tool_calls':[{'id':'a.b','type'"
        ":'function',"
        "'extra_content':{'google':{'thought_signature':'G'}},'function':{'name':'f','arguments':'{"
        "`a`:1}'}},"
        "{'id':'c','type':'custom','custom':{'name':'g','input':'x'}}]},{'role':'tool','tool_call_"
        "id':'c','content':'1'},"
        "{'role':'tool','tool_call_id':'a.b','content':[]},{'role':'user','content':[{'type':'file'"
        ",'file':"
        "{'file_data':'data:text/"
        "plain;base64,AP8='}}]}],'tools':[{'type':'function','function':{'name':'f',"
        "'strict':true,'parameters':" SCHEMA
        "}},{'type':'custom','custom':{'name':'g'}}],'tool_choice':'auto',"
        "'response_format':{'type':'json_schema','json_schema':{'strict':true,'schema':" SCHEMA
        "}},"
        "'max_tokens':9000,'temperature':1,'top_p':1,'stop':[],'reasoning_effort':'high','store':"
        "true}",
    [DIALECT_RESPONSES] =
        "{'instructions':'S','input':[{'role':'user','content':[{'type':'input_file','file_data':'"
        "JVBERi0='}]},"
        "{'type':'reasoning','id':'rs_1','summary':[{'text':'t'}],'encrypted_content':'@'},{'type':"
        "'web_search_call'},"
        "{'type':'item_reference','id':'rs_bw1_0123456789abcdef0123456789abcdef'},"
        "{'type':'message','id':'m','role':'assistant','content':[{'type':'output_text','text':'B'}"
        "]},"
        "{'type':'function_call','id':'f','call_id':'c','namespace':'n','name':'f','arguments':'{}'"
        "},"
        "{'type':'function_call_output','call_id':'c','output':[{'type':'input_image','image_url':'"
        "https://a.test'}]},"
        "{'type':'additional_tools','tools':[{'type':'function','name':'f'}]}],'tools':[{'type':'"
        "web_search'},"
        "{'type':'function','name':'f','parameters':{'required':[]}},{'type':'namespace','name':'n'"
        ",'tools':["
        "{'type':'custom','name':'f','format':{'type':'grammar','definition':'G'}}]}],'tool_choice'"
        ":{'type':"
        "'allowed_tools','mode':'auto','tools':[{'type':'function','name':'f'}]},'text':{'"
        "verbosity':'low','format':"
        "{'type':'json_schema','schema':" SCHEMA
        "}},'reasoning':{'effort':'low'},'max_output_tokens':900000,"
        "'include':['reasoning.encrypted_content'],'temperature':0}",
    [DIALECT_MESSAGES] =
        "{'system':[{'type':'text','text':'S'}],'messages':[{'role':'user','content':[{'type':'"
        "document','title':'T',"
        "'source':{'type':'content','content':[{'type':'text','text':'A'}]}}]},{'role':'assistant',"
        "'content':["
        "{'type':'thinking','thinking':'t','signature':'@'},{'type':'server_tool_use','name':'web_"
        "search'},"
        "{'type':'tool_use','id':'c:1','name':'f','input':{'a':1}}]},{'role':'user','content':[{'"
        "type':'tool_result',"
        "'tool_use_id':'c:1','is_error':true,'content':[{'type':'image','source':{'type':'url','"
        "url':'https://a.test'}}]},"
        "{'type':'text','text':'B'}]},{'role':'system','content':'C','clear_at':'next_user_message'"
        "}],"
        "'tools':[{'type':'web_search_1','name':'web_search'},{'name':'f','strict':true,'input_"
        "schema':" SCHEMA "}],"
        "'tool_choice':{'type':'auto'},'thinking':{'type':'enabled','budget_tokens':2000},'max_"
        "tokens':900000,"
        "'output_config':{'effort':'max','format':{'type':'json_schema','schema':" SCHEMA
        "}},'top_k':1,"
        "'context_management':{'edits':[{'type':'clear_thinking_1'}]},'thread':{'type':'create'}}",
    [DIALECT_GEMINI] = "{'contents':[{'parts':[{'text':'A','thoughtSignature':'@'},{'functionCall':"
                       "{}}]}],'tools':[{'web_search':{}}],"
                       "'systemInstruction':{'parts':[{'text':'S'}]},'generationConfig':{'"
                       "maxOutputTokens':900000}}",
};

static const char *const scalars[] = {
    "null",        "true",         "false",       "0",
    "-0.0",        "1.10",         "1E+400",      "12345678901234567890123",
    "\"\"",        "\" \"",        "\"\\ud83d\"", "\"\\u0000\\\\\"",
    "\"\\\"\\/\"", "\"\xC3\xA9\"", "[]",          "{ }"};

static long rounds(void)
{
    const char *wanted = getenv("TRANSLATE_ROUNDS");
    return wanted ? strtol(wanted, NULL, 10) : 6000;
}

static struct scan_cursor children_of(struct bytes value)
{
    return scan_kind(value) == SCAN_OBJECT ? scan_object(value) : scan_array(value);
}

static struct bytes any_part(struct random *random, struct bytes value)
{
    struct bytes chosen = value;
    struct bytes child;
    uint64_t seen = 0;
    for (struct scan_cursor walk = children_of(value); scan_next_item(&walk, &child);)
        chosen = random_next(random) % ++seen == 0 ? child : chosen;
    return seen > 0 && random_next(random) % 5 > 0 ? any_part(random, chosen) : chosen;
}

struct mutation {
    struct random *random;
    struct bytes whole;
    uint64_t rarity;
    struct buffer out;
};

/* Copies value, with blanks added and with parts left out, doubled or swapped for others. */
static void mutate(struct mutation *mutation, struct bytes value)
{
    struct random *random = mutation->random;
    struct buffer *out = &mutation->out;
    if (scan_kind(value) < SCAN_ARRAY) {
        buffer_append(out, value);
        return;
    }
    buffer_append_char(out, value.data[0]);
    const char *comma = "";
    struct bytes key = NO_BYTES;
    struct bytes child;
    for (struct scan_cursor walk = children_of(value); scan_next_member(&walk, &key, &child);) {
        uint64_t change = random_next(random) % mutation->rarity;
        for (int copies = change == 0 ? 0 : 1 + (change == 1); copies > 0; copies--) {
            const char *blank = random_next(random) % 8 == 0 ? "\r\n\t " : "";
            buffer_printf(out, "%s%s%.*s%s%s%s", comma, blank, BYTES_ARG(key), blank,
                          key.len ? ":" : "", blank);
            if (change == 2)
                buffer_append_text(out, PICK(random, scalars));
            else if (change == 3)
                buffer_append(out, any_part(random, mutation->whole));
            else
                mutate(mutation, child);
            buffer_append_text(out, blank);
            comma = ",";
        }
    }
    buffer_append_char(out, value.data[value.len - 1]);
}

static struct trip any_trip(struct random *random, enum dialect from, enum dialect to)
{
    static const char *const models[] = {
        "m",       "claude-haiku-4-5", "claude-opus-5-5", "gpt-4o",
        "gpt-5.6", "gemini-3-pro",     "mistral-large",   "deepseek-reasoner"};
    static const char *const presets[] = {NULL,      NULL,         NULL,    "openai",
                                          "mistral", "openrouter", "gemini"};
    uint64_t bits = random_next(random);
    return (struct trip){
        .from = from,
        .to = to,
        .model = PICK(random, models),
        .preset = PICK(random, presets),
        .moved_from = bits & 3 ? PICK(random, models) : NULL,
        .fallback = "m",
        .note = bits & 4 ? "N\"\n" : NULL,
        .drop_tools = "web_search grammar",
        .stream = bits & 8,
        .strip_reasoning = (bits & 48) == 0,
    };
}

/* The result ends where its allocation does, so that a sanitizer sees any read beyond it. */
static struct bytes mutated_sample(struct random *random, const struct trip *trip)
{
    const char *seal = trip_seal(trip, "{'thinking':'t','signature':'s','encrypted_content':'e',"
                                       "'extra_content':{},'reasoning_detail':{}}");
    struct bytes rest = trip_json(samples[trip->from]);
    struct buffer sample = {0};
    buffer_append(&sample, bytes_split(&rest, '@'));
    if (rest.len > 0)
        buffer_printf(&sample, "%s%.*s", seal, BYTES_ARG(rest));
    struct mutation mutation = {
        random, buffer_bytes(&sample), (uint64_t)random_between(random, 20, 400), {0}};
    mutate(&mutation, mutation.whole);
    buffer_free(&sample);
    return (struct bytes){alloc_resize(mutation.out.data, mutation.out.len, 1), mutation.out.len};
}

TEST(any_request_gives_one_that_can_be_read_again_or_a_reason)
{
    struct random random = {1};
    struct buffer out = {0};
    struct buffer again = {0};
    long outcomes[TRANSLATE_NO_MEMORY + 1] = {0};
    for (long round = rounds(); round > 0; round--) {
        uint64_t from = random_next(&random) % 3;
        struct trip trip =
            any_trip(&random, translated[from], translated[(from + 1 + (uint64_t)round % 2) % 3]);
        struct bytes body = mutated_sample(&random, &trip);
        enum translate_result result = trip_run(&trip, body, &out);
        outcomes[result]++;
        assert_true(result == TRANSLATE_DONE || bytes_find(buffer_bytes(&out), BYTES(": ")));
        struct trip back = {.from = trip.to, .to = trip.from};
        if (result == TRANSLATE_DONE &&
            trip_run(&back, buffer_bytes(&out), &again) == TRANSLATE_MALFORMED)
            fail_msg("%.*s\nbecame\n%s\n%s", BYTES_ARG(body), buffer_text(&out),
                     buffer_text(&again));
        free((char *)body.data);
    }
    assert_true(outcomes[TRANSLATE_DONE] > rounds() / 10);
    assert_true(outcomes[TRANSLATE_MALFORMED] > rounds() / 10);
    assert_int_equal(outcomes[TRANSLATE_UNCHANGED] + outcomes[TRANSLATE_NO_MEMORY], 0);
    buffer_free(&out);
    buffer_free(&again);
}

TEST(mending_leaves_json_and_never_judges)
{
    static const enum dialect mended[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES,
                                          DIALECT_GEMINI};
    struct random random = {2};
    struct buffer out = {0};
    long changed = 0;
    for (long round = rounds(); round > 0; round--) {
        enum dialect dialect = PICK(&random, mended);
        struct trip trip = any_trip(&random, dialect, dialect);
        struct bytes body = mutated_sample(&random, &trip);
        enum translate_result result = trip_run(&trip, body, &out);
        assert_true(result <= TRANSLATE_UNABLE);
        changed += result == TRANSLATE_DONE;
        free((char *)body.data);
    }
    assert_true(changed > rounds() / 2);
    buffer_free(&out);
}

static void write_any_object(struct random *random, int depth, struct buffer *out)
{
    emit_open(out, NULL, '{');
    for (int64_t left = random_between(random, 1, 4); left > 0; left--) {
        char key[8];
        random_hex(random, key, sizeof key);
        emit_key(out, key);
        if (depth > 0 && random_next(random) % 3 == 0)
            write_any_object(random, depth - 1, out);
        else
            buffer_append_text(out, PICK(random, scalars));
    }
    emit_close(out, '}');
}

TEST(arguments_and_schemas_pass_through_every_api_byte_for_byte)
{
    static const enum dialect ways[][4] = {
        {DIALECT_MESSAGES, DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES},
        {DIALECT_MESSAGES, DIALECT_RESPONSES, DIALECT_CHAT, DIALECT_MESSAGES}};
    struct random random = {3};
    struct buffer value = {0};
    struct buffer bodies[4] = {0};
    for (long round = rounds() / 10; round > 0; round--) {
        value.len = bodies[0].len = 0;
        write_any_object(&random, 3, &value);
        struct bytes rest = trip_json("{'model':'m','messages':[{'role':'user','content':'A'},{'"
                                      "role':'assistant','content':[{'type':'tool_use',"
                                      "'id':'c','name':'f','input':@}]},{'role':'user','content':[{"
                                      "'type':'tool_result','tool_use_id':'c'}]}],"
                                      "'tools':[{'name':'f','input_schema':{'type':'object','"
                                      "properties':@}}],'max_tokens':99}");
        while (rest.len > 0) {
            buffer_append(&bodies[0], bytes_split(&rest, '@'));
            buffer_append(&bodies[0], rest.len > 0 ? buffer_bytes(&value) : NO_BYTES);
        }
        const enum dialect *way = ways[round % 2];
        for (size_t i = 0; i < 3; i++)
            assert_int_equal(trip_run(&(struct trip){.from = way[i], .to = way[i + 1]},
                                      buffer_bytes(&bodies[i]), &bodies[i + 1]),
                             TRANSLATE_DONE);
        assert_bytes(buffer_bytes(&bodies[3]), buffer_text(&bodies[0]));
    }
    buffer_free(&value);
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        buffer_free(&bodies[i]);
}

TEST(too_little_memory_is_a_refusal_that_holds_none)
{
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(translated); i++) {
        struct trip trip = {
            .from = DIALECT_MESSAGES, .to = translated[i], .drop_tools = "web_search", .memory = 1};
        struct bytes body = trip_json(samples[DIALECT_MESSAGES]);
        enum translate_result result;
        while ((result = trip_run(&trip, body, &out)) == TRANSLATE_NO_MEMORY)
            trip.memory += 97;
        assert_int_equal(result, TRANSLATE_DONE);
        assert_true(trip.memory > body.len);
    }
    buffer_free(&out);
}

RUN_TESTS(cmocka_unit_test(any_request_gives_one_that_can_be_read_again_or_a_reason),
          cmocka_unit_test(mending_leaves_json_and_never_judges),
          cmocka_unit_test(arguments_and_schemas_pass_through_every_api_byte_for_byte),
          cmocka_unit_test(too_little_memory_is_a_refusal_that_holds_none))
