/* Random answers, cut and interleaved at random, in every direction; and the same with damage. */
#include "base/emit.h"
#include "base/random.h"
#include "support/answer_rig.h"
#include "support/unit.h"

enum { MOST_PARTS = 6, MOST_EVENTS = 512, ROUNDS = 1500, DAMAGED_ROUNDS = 4000 };

enum kind { THINKING, TEXT, CALL, FREE_TEXT };

struct part {
    enum kind kind;
    struct buffer meaning; /* for a call, JSON */
    struct buffer shown;   /* what the client should see of it */
    size_t sent;
    bool begun;
    bool done;
};

struct script {
    struct random random;
    enum dialect target;
    struct part parts[MOST_PARTS];
    size_t part_count;
    struct buffer events[MOST_EVENTS];
    size_t event_count;
    struct buffer span;
};

static size_t below(struct script *script, size_t limit)
{
    return (size_t)random_between(&script->random, 0, (int64_t)limit - 1);
}

static void add_words(struct script *script, struct buffer *out, bool ascii)
{
    static const char *const bits[] = {"a", " ", "\"",  "\\",       "\n",
                                       "{", "}", "\\u", "\xC3\xA9", "\xF0\x9F\x98\x80"};
    buffer_append_char(out, 'w');
    for (size_t count = below(script, 10); count > 0; count--)
        buffer_append_text(out, bits[below(script, COUNT_OF(bits) - (ascii ? 2 : 0))]);
}

static void make_parts(struct script *script, enum dialect client, bool ascii)
{
    script->part_count = 1 + below(script, MOST_PARTS);
    for (struct part *part = script->parts; part < script->parts + script->part_count; part++) {
        part->kind = (enum kind)below(script, client == DIALECT_MESSAGES ? 3 : 4);
        add_words(script, &part->shown, ascii);
        if (part->kind >= CALL) {
            emit_open(&part->meaning, NULL, '{');
            emit_string(&part->meaning, "input", buffer_bytes(&part->shown));
            emit_close(&part->meaning, '}');
        } else {
            buffer_append(&part->meaning, buffer_bytes(&part->shown));
        }
    }
}

__attribute__((format(printf, 2, 3))) static void say(struct script *script, const char *format,
                                                      ...)
{
    assert_true(script->event_count < MOST_EVENTS);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&script->events[script->event_count++], format, arguments);
    va_end(arguments);
}

static const char *escaped(struct script *script, struct bytes text)
{
    script->span.len = 0;
    emit_escaped(&script->span, text);
    return buffer_text(&script->span);
}

static const char *name_of(const struct part *part)
{
    return part->kind == CALL ? "f" : "patch";
}

static void say_item(struct script *script, size_t index, const char *stage, const char *span)
{
    const struct part *part = &script->parts[index];
    static const char *const types[] = {"reasoning", "message", "function_call", "function_call"};
    say(script,
        "{'type':'response.output_item.%s','output_index':%zu,'item':{'type':'%s','call_id':'c%zu',"
        "'name':'%s','arguments':'%s','encrypted_content':'x','content':[{'text':'%s'}]}}",
        stage, index, types[part->kind], index, name_of(part), span, span);
}

static void say_beginning(struct script *script, size_t index)
{
    static const char *const types[] = {"thinking", "text", "tool_use", "tool_use"};
    const struct part *part = &script->parts[index];
    if (script->target == DIALECT_RESPONSES)
        say_item(script, index, "added", "");
    else if (script->target == DIALECT_MESSAGES)
        say(script,
            "{'type':'content_block_start','index':%zu,'content_block':{'type':'%s','id':'c%zu',"
            "'name':'%s','input':{},'signature':'x'}}",
            index, types[part->kind], index, name_of(part));
    else if (part->kind >= CALL)
        say(script,
            "{'choices':[{'delta':{'tool_calls':[{'index':%zu,'id':'c%zu','function':{"
            "'name':'%s'}}]}}]}",
            index, index, name_of(part));
}

static void say_piece(struct script *script, size_t index, const char *span)
{
    static const char *const subjects[] = {"reasoning_summary_text", "output_text",
                                           "function_call_arguments"};
    static const char *const keys[] = {"thinking", "text", "partial_json"};
    enum kind kind = script->parts[index].kind >= CALL ? CALL : script->parts[index].kind;
    if (script->target == DIALECT_RESPONSES)
        say(script, "{'type':'response.%s.delta','output_index':%zu,'delta':'%s'}", subjects[kind],
            index, span);
    else if (script->target == DIALECT_MESSAGES)
        say(script, "{'type':'content_block_delta','index':%zu,'delta':{'%s':'%s'}}", index,
            keys[kind], span);
    else if (kind == CALL)
        say(script,
            "{'choices':[{'delta':{'tool_calls':[{'index':%zu,'function':{'arguments':'%s'}}]}}]}",
            index, span);
    else
        say(script, "{'choices':[{'delta':{'%s':'%s'}}]}", kind == TEXT ? "content" : "reasoning",
            span);
}

static void say_more(struct script *script, size_t index)
{
    struct part *part = &script->parts[index];
    struct bytes rest = bytes_skip(buffer_bytes(&part->meaning), part->sent);
    if (!part->begun) {
        part->begun = true;
        say_beginning(script, index);
    } else if (rest.len > 0) {
        size_t len = 1 + below(script, rest.len < 6 ? rest.len : 6);
        while (len < rest.len && (rest.data[len] & 0xC0) == 0x80)
            len++;
        part->sent += len;
        say_piece(script, index, escaped(script, bytes_take(rest, len)));
    } else {
        part->done = true;
        if (script->target == DIALECT_RESPONSES)
            say_item(script, index, "done", escaped(script, buffer_bytes(&part->meaning)));
        else if (script->target == DIALECT_MESSAGES)
            say(script, "{'type':'content_block_stop','index':%zu}", index);
    }
}

/* Parts begin in order. A call's pieces may come at any later time; other parts come unbroken. */
static void make_events(struct script *script)
{
    if (script->target == DIALECT_MESSAGES)
        say(script, "{'type':'message_start','message':{}}");
    for (size_t begun = 0, done = 0; done < script->part_count;) {
        size_t index = below(script, begun + (begun < script->part_count));
        struct part *part = &script->parts[index];
        if (part->done)
            continue;
        begun += index == begun;
        do
            say_more(script, index);
        while (part->kind < CALL && !part->done);
        done += part->done;
    }
    if (script->target == DIALECT_CHAT) {
        say(script, "{'choices':[{'delta':{},'finish_reason':'stop'}]}");
    } else if (script->target == DIALECT_RESPONSES) {
        say(script, "{'type':'response.completed','response':{'output':[]}}");
    } else {
        say(script, "{'type':'message_delta','delta':{'stop_reason':'end_turn'}}");
        say(script, "{'type':'message_stop'}");
    }
}

static void expect(struct script *script, struct buffer *out)
{
    struct buffer texts[CALL + 1] = {0};
    for (size_t i = 0; i < script->part_count; i++) {
        struct part *part = &script->parts[i];
        if (part->kind < CALL)
            buffer_append(&texts[part->kind], buffer_bytes(&part->shown));
        else
            buffer_printf(&texts[CALL], "%s(c%zu %s %s) ", part->kind == CALL ? "call" : "free", i,
                          name_of(part),
                          buffer_text(part->kind == CALL ? &part->meaning : &part->shown));
    }
    for (enum kind kind = THINKING; kind < CALL; kind++)
        if (texts[kind].len > 0)
            buffer_printf(out, "%s(%s) ", kind == TEXT ? "text" : "think",
                          buffer_text(&texts[kind]));
    buffer_printf(out, "%sstop(%s)", buffer_text(&texts[CALL]), texts[CALL].len ? "tools" : "done");
    for (size_t i = 0; i < out->len; i++)
        if (out->data[i] == '"')
            out->data[i] = '\'';
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_free(&texts[i]);
}

static struct answer_rig *begin_round(struct script *script, uint64_t seed, bool ascii)
{
    static const enum dialect dialects[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES};
    *script = (struct script){.random = {seed}, .target = dialects[seed % 3]};
    enum dialect client = dialects[(seed + 1 + below(script, 2)) % 3];
    make_parts(script, client, ascii);
    make_events(script);
    return answer_rig_new(client, script->target, below(script, 4) > 0);
}

static void play(struct script *script, struct answer_rig *rig)
{
    for (size_t i = 0; i < script->event_count; i++)
        if (script->events[i].len > 0)
            answer_rig_event(rig, buffer_text(&script->events[i]));
    answer_rig_end(rig);
}

static void end_round(struct script *script, struct answer_rig *rig)
{
    answer_rig_free(rig);
    for (size_t i = 0; i < script->event_count; i++)
        buffer_free(&script->events[i]);
    for (size_t i = 0; i < script->part_count; i++) {
        buffer_free(&script->parts[i].meaning);
        buffer_free(&script->parts[i].shown);
    }
    buffer_free(&script->span);
}

/* With a budget that may run out, an answer is either whole or fails for that reason. */
TEST(an_answer_means_the_same_however_it_is_cut)
{
    size_t starved = 0;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        struct script script;
        struct answer_rig *rig = begin_round(&script, seed, false);
        bool tight = below(&script, 5) == 0;
        if (tight)
            rig->budget.limit = rig->budget.used + below(&script, 4000);
        play(&script, rig);
        struct buffer expected = {0};
        expect(&script, &expected);
        if (tight && rig->status == TRANSLATION_NO_MEMORY)
            starved++;
        else
            assert_string_equal(answer_rig_summary(rig), buffer_text(&expected));
        buffer_free(&expected);
        end_round(&script, rig);
    }
    assert_true(starved > 50);
}

static void damage(struct script *script)
{
    struct buffer *event = &script->events[below(script, script->event_count)];
    struct buffer *other = &script->events[below(script, script->event_count)];
    struct buffer kept = *event;
    size_t how = below(script, 5);
    if (how == 0) {
        event->len = 0;
    } else if (how == 1) {
        *event = *other;
        *other = kept;
    } else if (how == 2 && event != other) {
        event->len = 0;
        buffer_append(event, buffer_bytes(other));
    } else if (event->len > 0) {
        static const char letters[] = "x01{}";
        event->data[below(script, event->len)] = letters[below(script, strlen(letters))];
    }
}

/* The rig's client checks the protocol, and the rig that all memory comes back. */
TEST(a_damaged_answer_fails_or_is_valid_for_the_client)
{
    size_t outcomes[TRANSLATION_NO_MEMORY + 1] = {0};
    for (uint64_t seed = 0; seed < DAMAGED_ROUNDS; seed++) {
        struct script script;
        struct answer_rig *rig = begin_round(&script, seed, true);
        for (size_t count = 1 + below(&script, 3); count > 0; count--)
            damage(&script);
        play(&script, rig);
        if (!rig->garbled) {
            assert_non_null(answer_rig_summary(rig));
            outcomes[rig->status]++;
        }
        end_round(&script, rig);
    }
    assert_true(outcomes[TRANSLATION_OK] > 500 && outcomes[TRANSLATION_BROKEN] > 200);
}

RUN_TESTS(cmocka_unit_test(an_answer_means_the_same_however_it_is_cut),
          cmocka_unit_test(a_damaged_answer_fails_or_is_valid_for_the_client))
