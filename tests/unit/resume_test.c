/* Streams that are cut at every event, between every pair of APIs, on virtual time. */
#include "api/made_up.h"
#include "base/scan.h"
#include "support/answer_client.h"
#include "support/model_streams.h"
#include "support/rig.h"
#include "support/unit.h"

#define STORY "Café au lait is coffee with hot milk.\n\nIt is drunk at breakfast, from a bowl."
#define RECORD "{\"name\": \"café au lait\", \"hot\": true}"
#define FIRST_CALL "{\"city\":\"Paris\"}"
#define SECOND_CALL "{\"city\":\"Nice\"}"
#define CALLS "call(call_0 look " FIRST_CALL ") call(call_1 look " SECOND_CALL ") "
#define SCHEMA                                                                                     \
    "{\"type\":\"object\",\"properties\":{\"city\":{\"type\":\"string\"}},\"required\":[\"city\"]" \
    "}"

static const enum dialect dialects[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES};

static const struct {
    const char *path;
    const char *upstream;
    const char *target;
    const char *conversation;
    const char *tools;
    const char *json;
} apis[DIALECT_COUNT] = {
    [DIALECT_CHAT] =
        {"/v1/chat/completions", "url: 'http://127.0.0.1:1/v1', api: openai-chat", "model: m",
         "\"stream_options\":{\"include_usage\":true},\"messages\"",
         "[{\"type\":\"function\",\"function\":{\"name\":\"look\",\"parameters\":" SCHEMA "}}]",
         "\"response_format\":{\"type\":\"json_object\"}"},
    [DIALECT_RESPONSES] = {"/v1/responses", "url: 'http://127.0.0.1:1/v1', api: openai",
                           "model: m, path: /responses", "\"input\"",
                           "[{\"type\":\"function\",\"name\":\"look\",\"parameters\":" SCHEMA "}]",
                           "\"text\":{\"format\":{\"type\":\"json_object\"}}"},
    [DIALECT_MESSAGES] = {"/v1/messages", "url: 'http://127.0.0.1:1', api: anthropic",
                          "model: claude-sonnet-4-5", "\"max_tokens\":900,\"messages\"",
                          "[{\"name\":\"look\",\"input_schema\":" SCHEMA "}]",
                          "\"output_config\":{\"format\":{\"type\":\"json_schema\","
                          "\"schema\":{\"type\":\"object\"}}}"},
};

enum manner { CONTINUES, OVERLAPS, RESTARTS, REFUSES_PREFILL, MANNERS };

/* The model behind both upstreams. */
static struct model {
    enum dialect speaks[2];
    struct utterance means;
    const struct utterance *first; /* optional: what it says at first instead */
    enum manner manner;
    size_t cuts[8]; /* after how many events each answer in turn is cut; 0: it is not */
    bool stalls;
    int later_status; /* optional: of all but the first request */
    int64_t gap_ms;

    size_t answers;
    int requests;
    int prefills;
    bool has_cut;
    struct buffer streams[8];
} model;

static void read_turn(struct bytes turn, struct buffer *text)
{
    struct bytes content = scan_member(turn, "content");
    struct bytes part;
    scan_string_decode(content, text);
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &part);)
        scan_string_decode(scan_member(part, "text"), text);
}

/* Returns whether it is a prefill. */
static bool read_request(struct bytes body, struct buffer *said)
{
    struct bytes turns = scan_member(body, "messages");
    struct bytes turn;
    bool last = false;
    for (struct scan_cursor walk = scan_array(turns.len ? turns : scan_member(body, "input"));
         scan_next_item(&walk, &turn);) {
        last = scan_string_is(scan_member(turn, "role"), "assistant");
        if (last)
            read_turn(turn, said);
    }
    return last;
}

static const char *text_after(struct bytes said)
{
    const char *text = model.means.text;
    if (!text || model.first || model.manner == RESTARTS)
        return text;
    assert_true(bytes_equal(bytes_take(bytes_of(text), said.len), said));
    size_t from = said.len;
    for (int words = 0; model.manner == OVERLAPS && from > 0 && words < 4;)
        words += --from > 0 && text[from - 1] == ' ';
    return text + from;
}

static void cut_after(struct buffer *stream, size_t events)
{
    struct bytes rest = buffer_bytes(stream);
    for (size_t i = 0; i < events && rest.len > 0; i++)
        rest = bytes_skip(rest, (size_t)(bytes_find(rest, BYTES("\n\n")) - rest.data) + 2);
    /* A chat stream is whole once it has its finish. */
    const char *finish = bytes_find(buffer_bytes(stream), BYTES("\"finish_reason\":\""));
    if (events > 0 && rest.len > 0 && (!finish || finish > rest.data)) {
        stream->len -= rest.len;
        model.has_cut = true;
    }
}

static struct play answer(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    enum dialect dialect = model.speaks[request->upstream->index];
    struct buffer said = {0};
    bool prefill = read_request(request->body, &said);
    assert_true(!prefill || (dialect == DIALECT_MESSAGES && said.len > 0 &&
                             bytes_trim(buffer_bytes(&said)).len == said.len));
    model.prefills += prefill;
    struct utterance now = model.requests++ == 0 && model.first ? *model.first : model.means;
    if (!model.first || model.requests > 1)
        now.text = text_after(buffer_bytes(&said));
    buffer_free(&said);
    int status = model.requests > 1 ? model.later_status : 0;
    if (status || (prefill && model.manner == REFUSES_PREFILL))
        return (struct play){.status = status ? status : 400,
                             .pieces = {"{\"error\":{\"message\":\"It is not supported.\"}}"}};

    now.id = model.answers == 0 ? "answer_first" : "answer_later";
    struct buffer *stream = &model.streams[model.answers];
    utterance_stream(dialect, &now, stream);
    size_t cut = model.cuts[model.answers++];
    cut_after(stream, cut);
    return (struct play){.status = 200,
                         .gap_ms = model.gap_ms,
                         .pieces = {buffer_text(stream)},
                         .hangs = cut > 0 && model.stalls,
                         .fault = cut % 2 ? FAULT_SHORT_BODY : FAULT_NONE};
}

static struct rig *rig_for(enum dialect first, enum dialect second, const char *settings)
{
    struct buffer yaml = {0};
    buffer_printf(&yaml,
                  "defaults: {breaker: {failures: 100000, failure_rate: 100%%}}\n"
                  "upstreams:\n  a: {%s, key: aaaa}\n  b: {%s, key: bbbb}\n"
                  "routes:\n  - {path: /, to: [{upstream: a, %s}, {upstream: b, %s}], %s}\n",
                  apis[first].upstream, apis[second].upstream, apis[first].target,
                  apis[second].target, settings);
    struct rig *rig = rig_new(buffer_text(&yaml));
    buffer_free(&yaml);
    rig->choose = answer;
    return rig;
}

#define RESUMES "stream: {on_cut: resume}, retry: {attempts: 1}"
#define REFLECTS RESUMES ", recover: {reflections: 1}"

static struct client *send_for(struct rig *rig, enum dialect dialect, struct model script)
{
    for (size_t i = 0; i < COUNT_OF(model.streams); i++)
        buffer_free(&model.streams[i]);
    model = script;
    bool json = script.means.text && script.means.text[0] == '{';
    struct buffer body = {0};
    buffer_printf(
        &body, "{\"model\":\"m\",\"stream\":true,%s:[{\"role\":\"user\",\"content\":\"Go\"}],%s%s}",
        apis[dialect].conversation,
        json ? "" : "\"tools\":", json ? apis[dialect].json : apis[dialect].tools);
    struct client *client = rig_send(rig, "POST", apis[dialect].path, buffer_text(&body));
    buffer_free(&body);
    return client;
}

static bool has(const struct client *client, const char *text)
{
    return bytes_find(buffer_bytes(&client->body), bytes_of(text)) != NULL;
}

/* Checks that it has one answer, which ends as expected, and says whether it is degraded. */
static void assert_answer(struct client *client, enum dialect dialect, const char *expected,
                          const char *degradation)
{
    struct buffer plain = {0};
    struct bytes note = NO_BYTES;
    bool declared = degradation && bytes_find(headers_get(&client->headers, "breakwater-degraded"),
                                              bytes_of(degradation));
    for (struct bytes lines = buffer_bytes(&client->body); lines.len > 0;) {
        struct bytes line = bytes_split(&lines, '\n');
        if (bytes_starts_with(line, ": ")) {
            declared |= degradation && bytes_find(line, bytes_of(degradation));
            bytes_split(&lines, '\n');
            continue;
        }
        const char *member = bytes_find(line, BYTES(",\"_breakwater\":"));
        if (bytes_starts_with(line, "data: {"))
            note = member ? bytes_skip(line, (size_t)(member - line.data)) : NO_BYTES;
        buffer_append(&plain, member ? bytes_take(line, line.len - note.len) : line);
        buffer_append_text(&plain, member ? "}\n" : "\n");
    }
    struct buffer summary = {0};
    client_summarise(dialect, true, buffer_bytes(&plain), &summary);
    if (!bytes_ends_with(buffer_bytes(&summary), expected) ||
        (degradation && !(declared && bytes_find(note, bytes_of(degradation)))) ||
        (!degradation && note.len > 0) ||
        (has(client, "answer_first") && has(client, "answer_later")))
        fail_msg("%s\nfrom\n%s", buffer_text(&summary), buffer_text(&client->body));
    buffer_free(&summary);
    buffer_free(&plain);
    client_free(client);
}

static const struct {
    struct utterance means;
    const char *summary;
} answers[] = {
    {{.text = STORY}, "text(" STORY ") stop(done)"},
    {{.thought = "They ask of coffee.", .text = STORY, .arguments = {FIRST_CALL, SECOND_CALL}},
     "text(" STORY ") " CALLS "stop(tools)"},
    {{.thought = "Look first.", .arguments = {FIRST_CALL, SECOND_CALL}}, CALLS "stop(tools)"},
    {{.text = RECORD}, "text(" RECORD ") stop(done)"},
};

/* Returns how many of the calls were resumed. */
static int cut_everywhere(struct rig *rig, enum dialect dialect, struct model script,
                          const char *summary)
{
    int resumed = 0;
    for (script.cuts[0] = 1; script.cuts[0] == 1 || model.has_cut; script.cuts[0]++) {
        script.manner = (script.manner + 1) % MANNERS;
        struct client *client = client_wait(send_for(rig, dialect, script));
        assert_int_equal(client->status, 200);
        bool says_so = has(client, "_breakwater");
        /* Otherwise it was cut before any content, or after its finish. */
        assert_true(says_so || !has(client, "answer_first") || model.requests == 1);
        assert_answer(client, dialect, summary, says_so ? "resumed" : NULL);
        resumed += says_so;
    }
    return resumed;
}

TEST(a_stream_cut_at_any_event_arrives_once_whatever_the_model_makes_of_it)
{
    for (size_t pair = 0; pair < 27; pair++) {
        enum dialect dialect = dialects[pair / 9];
        struct model script = {.speaks = {dialects[pair / 3 % 3], dialects[pair % 3]}};
        struct rig *rig =
            rig_for(script.speaks[0], script.speaks[1], pair % 2 ? RESUMES : REFLECTS);
        for (size_t i = 0; i < COUNT_OF(answers); i++) {
            script.means = answers[i].means;
            /* Anthropic has no JSON mode for such a request to be translated to. */
            if (script.means.text && script.means.text[0] == '{' && dialect != DIALECT_MESSAGES &&
                (script.speaks[0] == DIALECT_MESSAGES || script.speaks[1] == DIALECT_MESSAGES))
                continue;
            /* Across APIs the manners take turns; within one, each cut meets them all. */
            for (size_t turn = 0; turn < (pair % 13 == 0 ? MANNERS : 1); turn++) {
                script.manner = (enum manner)((pair + turn) % MANNERS);
                assert_true(cut_everywhere(rig, dialect, script, answers[i].summary) >= 5);
            }
        }
        rig_free(rig);
    }
}

TEST(a_continuation_may_be_cut_in_its_turn)
{
    struct random random = {3};
    for (size_t pair = 0; pair < 27; pair++) {
        struct model script = {.speaks = {dialects[pair / 3 % 3], dialects[pair % 3]},
                               .means = answers[1].means};
        struct rig *rig = rig_for(script.speaks[0], script.speaks[1], "stream: {on_cut: resume}");
        for (int round = 0; round < 20; round++) {
            for (size_t i = 0; i < 3; i++)
                script.cuts[i] = (size_t)random_between(&random, 6, 28);
            script.manner = (enum manner)random_between(&random, 0, MANNERS - 1);
            assert_answer(client_wait(send_for(rig, dialects[pair / 9], script)),
                          dialects[pair / 9], answers[1].summary, "resumed");
        }
        rig_free(rig);
    }
}

TEST(a_healthy_stream_passes_byte_for_byte)
{
    for (size_t d = 0; d < COUNT_OF(dialects); d++) {
        struct rig *rig = rig_for(dialects[d], dialects[d], REFLECTS);
        for (size_t i = 0; i < COUNT_OF(answers); i++) {
            struct model script = {.speaks = {dialects[d]}, .means = answers[i].means};
            struct client *client = client_wait(send_for(rig, dialects[d], script));
            assert_string_equal(buffer_text(&client->body), buffer_text(&model.streams[0]));
            assert_null(headers_get(&client->headers, "breakwater-degraded").data);
            client_free(client);
        }
        rig_free(rig);
    }
}

TEST(prose_flows_while_a_call_is_held_and_the_client_is_kept_alive)
{
    for (size_t d = 0; d < COUNT_OF(dialects); d++) {
        struct rig *rig = rig_for(dialects[d], dialects[d], RESUMES);
        struct model script = {.speaks = {dialects[d], dialects[d]},
                               .means = {.text = STORY, .arguments = {FIRST_CALL, SECOND_CALL}},
                               .cuts = {dialects[d] == DIALECT_RESPONSES ? 25 : 21},
                               .stalls = true};
        struct client *client = send_for(rig, dialects[d], script);
        virtual_clock_advance(&rig->time, 100 * 1000);
        assert_non_null(strstr(buffer_text(&model.streams[0]), "call_0"));
        assert_true(has(client, "bowl.") && !has(client, "call_0") && !client->ended);
        client_wait(client);
        assert_true(has(client, "call_1") && has(client, "resumed"));
        assert_in_range(client->longest_silence_ms, 1, 15000);
        client_free(client);
        rig_free(rig);
    }
}

TEST(a_prefill_goes_only_where_it_is_known_to_be_taken_and_once_where_it_is_not)
{
    struct rig *rig = rig_for(DIALECT_CHAT, DIALECT_MESSAGES, RESUMES);
    struct model script = {
        .speaks = {DIALECT_CHAT, DIALECT_MESSAGES}, .means = answers[0].means, .cuts = {5}};
    assert_answer(client_wait(send_for(rig, DIALECT_CHAT, script)), DIALECT_CHAT,
                  answers[0].summary, "resumed");
    assert_int_equal(model.prefills, 1);
    assert_int_equal(model.requests, 2);
    script.manner = REFUSES_PREFILL;
    assert_answer(client_wait(send_for(rig, DIALECT_CHAT, script)), DIALECT_CHAT,
                  answers[0].summary, "resumed");
    assert_int_equal(model.prefills, 1);
    assert_int_equal(model.requests, 3);
    rig_free(rig);
}

TEST(a_hedge_that_finds_no_memory_leaves_the_prefill_beside_it_a_prefill)
{
    for (size_t cut = 3; cut < 8; cut++) {
        struct rig *rig =
            rig_new("upstreams: {a: {url: 'http://a.test', api: anthropic, key: aaaa}}\n"
                    "routes: [{path: /, to: [{upstream: a, model: claude-sonnet-4-5}],"
                    " hedge: 150ms, stream: {on_cut: resume}}]\n");
        rig->choose = answer;
        struct client *client = send_for(
            rig, DIALECT_CHAT,
            (struct model){.speaks = {DIALECT_MESSAGES},
                           .means = {.text = "Here come some words, with blanks before or after."},
                           .cuts = {cut}});
        model.gap_ms = 100;
        virtual_clock_advance(&rig->time, 149);
        struct memory_budget *budget = &rig->desk.commons->budget;
        size_t limit = atomic_exchange(&budget->limit, budget->used);
        virtual_clock_advance(&rig->time, 2);
        budget->limit = limit;
        client_wait(client);
        assert_int_equal(model.requests, 2);
        assert_int_equal(model.prefills, 1);
        struct buffer text = {0};
        for (struct bytes lines = buffer_bytes(&client->body); lines.len > 0;) {
            struct bytes event = bytes_skip(bytes_split(&lines, '\n'), strlen("data: "));
            struct bytes choice = scan_first_item(scan_member(event, "choices"));
            scan_string_decode(scan_member(scan_member(choice, "delta"), "content"), &text);
        }
        assert_string_equal(buffer_text(&text), model.means.text);
        buffer_free(&text);
        client_free(client);
        rig_free(rig);
    }
}

TEST(a_target_is_forgiven_one_cut_but_no_stall)
{
    struct rig *rig = rig_for(DIALECT_CHAT, DIALECT_CHAT, "stream: {on_cut: resume}");
    struct model script = {
        .speaks = {DIALECT_CHAT, DIALECT_CHAT}, .means = answers[0].means, .cuts = {4, 4}};
    assert_answer(client_wait(send_for(rig, DIALECT_CHAT, script)), DIALECT_CHAT,
                  answers[0].summary, "fallback");
    assert_int_equal(rig->requests[0], 2);
    script.stalls = true;
    script.cuts[1] = 0;
    client_free(client_wait(send_for(rig, DIALECT_CHAT, script)));
    assert_int_equal(rig->requests[0], 3);
    assert_int_equal(rig->requests[1], 2);
    rig_free(rig);
}

static void assert_interrupted(struct client *client, enum dialect dialect)
{
    assert_true(has(client, "STREAM_INTERRUPTED") && has(client, "Caf"));
    assert_false(has(client, "_breakwater\":") || has(client, "call_0"));
    assert_false(client_thinks_complete(dialect, buffer_bytes(&client->body)));
    client_free(client);
}

TEST(a_stream_that_cannot_go_on_ends_in_its_own_failure)
{
    for (size_t d = 0; d < COUNT_OF(dialects); d++) {
        enum dialect dialect = dialects[d];
        const struct model cut = {.speaks = {dialect, dialect},
                                  .means = answers[0].means,
                                  .manner = RESTARTS,
                                  .cuts = {7, 7, 7, 7, 7}};
        struct rig *rig = rig_for(dialect, dialect, RESUMES ", deadline: 1m");
        assert_interrupted(client_wait(send_for(rig, dialect, cut)), dialect);
        assert_int_equal(model.requests, 4);

        struct model script = cut;
        for (script.later_status = 400; script.later_status <= 503; script.later_status += 103)
            assert_interrupted(client_wait(send_for(rig, dialect, script)), dialect);

        script = cut;
        script.stalls = true;
        struct client *client = client_wait(send_for(rig, dialect, script));
        assert_int_equal(client->took_ms, 60000);
        assert_int_equal(model.requests, 1);
        assert_interrupted(client, dialect);
        rig_free(rig);

        rig = rig_for(dialect, dialect, "recover: {reflections: 1}");
        assert_interrupted(client_wait(send_for(rig, dialect, cut)), dialect);
        assert_int_equal(model.requests, 1);
        rig_free(rig);
    }
}

TEST(a_faulty_call_is_never_seen_wherever_its_correction_is_cut)
{
    static const struct utterance faults[] = {
        {.thought = "They ask.", .text = STORY, .arguments = {FIRST_CALL, "{\"town\":\"Nice\"}"}},
        {.text = STORY, .arguments = {"{\"city\":\"Par"}},
    };
    for (size_t pair = 0; pair < 18; pair++) {
        enum dialect dialect = dialects[pair / 6];
        enum dialect speaks = dialects[pair / 2 % 3];
        struct rig *rig = rig_for(speaks, speaks, REFLECTS);
        struct model script = {
            .speaks = {speaks, speaks}, .first = &faults[pair % 2], .means = answers[1].means};
        for (; script.cuts[1] < 2 || model.has_cut; script.cuts[1]++) {
            struct client *client = client_wait(send_for(rig, dialect, script));
            assert_false(has(client, "town"));
            assert_answer(client, dialect, answers[1].summary, "repaired");
        }
        rig_free(rig);
    }
}

TEST(a_fence_is_taken_off_in_a_stream)
{
    static const struct utterance fenced[] = {
        {.thought = "As JSON.", .text = "```json\n" RECORD "\n```"},
        {.text = STORY, .arguments = {FIRST_CALL, "```json\n" SECOND_CALL "\n```"}},
    };
    for (size_t i = 0; i < 6; i++) {
        enum dialect dialect = dialects[i / 2];
        struct rig *rig = rig_for(dialect, dialect, REFLECTS);
        size_t which = i % 2 ? 1 : 3;
        struct model script = {
            .speaks = {dialect}, .first = &fenced[i % 2], .means = answers[which].means};
        struct client *client = client_wait(send_for(rig, dialect, script));
        assert_int_equal(model.requests, 1);
        assert_false(has(client, MADE_UP_MARK));
        assert_answer(client, dialect, answers[which].summary, "repaired");
        rig_free(rig);
    }
}

TEST(a_client_may_leave_at_any_moment)
{
    struct rig *rig = rig_for(DIALECT_MESSAGES, DIALECT_MESSAGES, REFLECTS);
    struct model script = {.speaks = {DIALECT_MESSAGES, DIALECT_MESSAGES},
                           .means = answers[1].means,
                           .manner = REFUSES_PREFILL,
                           .cuts = {14, 12},
                           .gap_ms = 2};
    int left = 0;
    for (int64_t wait_ms = 0; wait_ms < 30; wait_ms++) {
        struct client *client = send_for(rig, DIALECT_CHAT, script);
        virtual_clock_advance(&rig->time, wait_ms);
        int requests = model.requests;
        left += !client->ended;
        if (!client->ended)
            client_leave(client);
        virtual_clock_advance(&rig->time, 1000);
        assert_int_equal(model.requests, requests);
        client_free(client);
    }
    assert_in_range(left, 15, 29);
    rig_free(rig);
}

RUN_TESTS(
    cmocka_unit_test(a_stream_cut_at_any_event_arrives_once_whatever_the_model_makes_of_it),
    cmocka_unit_test(a_continuation_may_be_cut_in_its_turn),
    cmocka_unit_test(a_healthy_stream_passes_byte_for_byte),
    cmocka_unit_test(prose_flows_while_a_call_is_held_and_the_client_is_kept_alive),
    cmocka_unit_test(a_prefill_goes_only_where_it_is_known_to_be_taken_and_once_where_it_is_not),
    cmocka_unit_test(a_hedge_that_finds_no_memory_leaves_the_prefill_beside_it_a_prefill),
    cmocka_unit_test(a_target_is_forgiven_one_cut_but_no_stall),
    cmocka_unit_test(a_stream_that_cannot_go_on_ends_in_its_own_failure),
    cmocka_unit_test(a_faulty_call_is_never_seen_wherever_its_correction_is_cut),
    cmocka_unit_test(a_fence_is_taken_off_in_a_stream),
    cmocka_unit_test(a_client_may_leave_at_any_moment))
