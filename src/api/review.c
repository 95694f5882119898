#include "api/review.h"

#include "api/json_mend.h"
#include "api/toolbox.h"
#include "base/emit.h"

enum {
    /* A check against a schema may take milliseconds however small its value is. */
    MOST_SCHEMA_CHECKS = 256,
    MOST_CALLS_EXPLAINED = 16,
};

struct reviewer {
    const struct expectation *expected;
    struct review *review;
    struct bytes answer;
    size_t copied; /* of the answer, to review->mended */
    bool no_memory;
    struct toolbox toolbox;
    struct lazy_schema format;
    int schema_checks;
    int explained;

    /* For the call or the text at hand. */
    struct buffer text;
    struct buffer mended;
    struct schema_report report;
};

/* words is static, and goes to the ledger. */
struct finding {
    enum quality quality;
    const char *words;
};

static struct finding fault(struct reviewer *reviewer, const char *words, const char *problem,
                            struct bytes expected)
{
    struct schema_fault *only = &reviewer->report.faults[0];
    reviewer->report.count = 1;
    only->field[0] = '\0';
    bytes_store(only->problem, sizeof only->problem, bytes_of(problem));
    bytes_store(only->expected, sizeof only->expected, expected);
    return (struct finding){QUALITY_FAULTY, words};
}

static struct finding choice_fault(struct reviewer *reviewer, const char *words,
                                   const char *problem)
{
    reviewer->text.len = 0;
    if (reviewer->explained < MOST_CALLS_EXPLAINED)
        toolbox_describe(&reviewer->toolbox, &reviewer->text);
    return fault(reviewer, words, problem, buffer_bytes(&reviewer->text));
}

static void take_mended(struct reviewer *reviewer)
{
    struct buffer old = reviewer->text;
    reviewer->text = reviewer->mended;
    reviewer->mended = old;
    reviewer->mended.len = 0;
}

/* Leaves JSON in reviewer->text, unless it is faulty. */
static struct finding parse(struct reviewer *reviewer, const char *words, const char *expected)
{
    struct bytes text = buffer_bytes(&reviewer->text);
    if (json_is_whole(text))
        return (struct finding){QUALITY_GOOD, NULL};
    reviewer->mended.len = 0;
    const char *mend = json_mend(text, &reviewer->mended);
    if (mend) {
        take_mended(reviewer);
        return (struct finding){QUALITY_MENDED, mend};
    }
    const char *problem = bytes_trim(text).len == 0 ? "is empty"
                          : json_is_cut_short(text) ? "is JSON that stops before its end"
                                                    : "is not valid JSON";
    return fault(reviewer, words, problem, bytes_of(expected));
}

static bool breaks_schema(struct reviewer *reviewer, struct lazy_schema *lazy)
{
    if (reviewer->schema_checks == MOST_SCHEMA_CHECKS)
        return false;
    reviewer->schema_checks++;
    const struct schema *schema = lazy_schema_get(lazy);
    return schema &&
           schema_check(schema, buffer_bytes(&reviewer->text), &reviewer->report) == SCHEMA_INVALID;
}

static struct finding parse_arguments(struct reviewer *reviewer, const struct output_call *call)
{
    reviewer->text.len = reviewer->mended.len = 0;
    output_arguments(call, &reviewer->text);
    struct bytes text = bytes_trim(buffer_bytes(&reviewer->text));
    /* If the tool needs any, its schema will say which. */
    if (text.len == 0 || bytes_is(text, "null")) {
        buffer_append_text(&reviewer->mended, "{}");
        take_mended(reviewer);
        return (struct finding){QUALITY_MENDED, "wrote empty arguments as {}"};
    }
    struct finding finding = parse(reviewer, "tool arguments are not JSON", "one JSON object");
    if (finding.quality == QUALITY_FAULTY)
        return finding;
    text = bytes_trim(buffer_bytes(&reviewer->text));
    if (scan_kind(text) == SCAN_STRING) {
        reviewer->mended.len = 0;
        scan_string_decode(text, &reviewer->mended);
        take_mended(reviewer);
        text = bytes_trim(buffer_bytes(&reviewer->text));
        text = json_is_whole(text) ? text : NO_BYTES;
        finding = (struct finding){QUALITY_MENDED, "decoded arguments that were encoded twice"};
    }
    if (scan_kind(text) != SCAN_OBJECT)
        return fault(reviewer, "tool arguments are not a JSON object", "is not an object",
                     BYTES("one JSON object"));
    bool wants_string = reviewer->expected->dialect != DIALECT_MESSAGES;
    if (finding.quality == QUALITY_GOOD &&
        wants_string != (scan_kind(call->arguments) == SCAN_STRING))
        return (struct finding){QUALITY_MENDED, "put arguments in the API's own form"};
    return finding;
}

/* Spans must come in order. */
static void replace(struct reviewer *reviewer, struct bytes span, struct bytes json)
{
    size_t start = (size_t)(span.data - reviewer->answer.data);
    struct bytes before = bytes_skip(bytes_take(reviewer->answer, start), reviewer->copied);
    reviewer->no_memory |= !held_append(&reviewer->review->mended, before) ||
                           !held_append(&reviewer->review->mended, json);
    reviewer->copied = start + span.len;
}

static void replace_arguments(struct reviewer *reviewer, const struct output_call *call)
{
    bool as_object = reviewer->expected->dialect == DIALECT_MESSAGES;
    struct bytes span = call->arguments;
    struct buffer *json = &reviewer->mended;
    json->len = 0;
    if (span.len == 0) {
        span = bytes_skip(call->name, call->name.len);
        buffer_append_text(json, as_object ? ",\"input\":" : ",\"arguments\":");
    }
    if (as_object)
        buffer_append(json, bytes_trim(buffer_bytes(&reviewer->text)));
    else
        emit_string(json, NULL, buffer_bytes(&reviewer->text));
    replace(reviewer, span, buffer_bytes(json));
}

static struct finding review_call(struct reviewer *reviewer, const struct output_call *call)
{
    struct offered_tool *tool = toolbox_find(&reviewer->toolbox, call);
    if (text_length(call->name) == 0 || (!tool && !reviewer->toolbox.open))
        return choice_fault(reviewer, "it called a tool that does not exist",
                            "names a tool that does not exist");
    if (tool && !tool->allowed)
        return choice_fault(reviewer, "it called a tool that tool_choice rules out",
                            "names a tool that may not be used now");
    if (call->free_text || (tool && tool->free_text))
        return (struct finding){QUALITY_GOOD, NULL};
    struct finding finding = parse_arguments(reviewer, call);
    if (finding.quality != QUALITY_FAULTY && tool && breaks_schema(reviewer, &tool->schema))
        return (struct finding){QUALITY_FAULTY, "tool arguments break their schema"};
    if (finding.quality == QUALITY_MENDED)
        replace_arguments(reviewer, call);
    return finding;
}

static struct finding review_text(struct reviewer *reviewer, const struct output *output)
{
    static const char not_json[] = "its text is not JSON";
    static const char expected[] = "one JSON value, with nothing around it";
    if (reviewer->toolbox.requires && !output->used_hosted_tool)
        return choice_fault(reviewer, "it made no tool call, though one is required",
                            "has no tool call");
    if (!reviewer->expected->json)
        return (struct finding){QUALITY_GOOD, NULL};
    reviewer->text.len = 0;
    struct bytes holder = output_text(output, &reviewer->text);
    struct finding finding = parse(reviewer, not_json, expected);
    if (finding.quality != QUALITY_FAULTY && breaks_schema(reviewer, &reviewer->format))
        return (struct finding){QUALITY_FAULTY, "its JSON breaks the schema"};
    if (finding.quality != QUALITY_MENDED)
        return finding;
    if (holder.len == 0)
        return fault(reviewer, not_json, "is not valid JSON", bytes_of(expected));
    reviewer->mended.len = 0;
    emit_string(&reviewer->mended, NULL, buffer_bytes(&reviewer->text));
    replace(reviewer, holder, buffer_bytes(&reviewer->mended));
    return finding;
}

static void write_faults(struct buffer *out, const char *tool, const struct schema_report *report)
{
    for (size_t i = 0; i < report->count; i++) {
        const struct schema_fault *each = &report->faults[i];
        emit_open(out, NULL, '{');
        if (tool[0])
            emit_text(out, "tool", tool);
        if (each->field[0])
            emit_text(out, "field", each->field);
        emit_text(out, "problem", each->problem);
        emit_text(out, "expected", each->expected);
        emit_close(out, '}');
    }
}

static void note(struct reviewer *reviewer, struct finding finding, struct bytes tool_name)
{
    struct review *review = reviewer->review;
    emit_open(&review->feedback, NULL, '[');
    if (finding.quality == QUALITY_FAULTY && reviewer->explained++ < MOST_CALLS_EXPLAINED) {
        char tool[SCHEMA_TEXT_SIZE];
        reviewer->text.len = 0;
        scan_string_decode(tool_name, &reviewer->text);
        bytes_store(tool, sizeof tool, buffer_bytes(&reviewer->text));
        write_faults(&review->feedback, tool, &reviewer->report);
        if (review->quality != QUALITY_FAULTY) {
            review->faults = reviewer->report;
            memcpy(review->tool, tool, sizeof tool);
        }
    }
    emit_close(&review->feedback, ']');
    if (finding.quality > review->quality) {
        review->quality = finding.quality;
        review->words = finding.words;
    }
}

static void review_output(struct reviewer *reviewer, const struct output *output)
{
    struct buffer *feedback = &reviewer->review->feedback;
    bool has_calls = false;
    feedback->len = 0;
    emit_open(feedback, NULL, '[');
    struct bytes part;
    for (struct scan_cursor walk = scan_array(output->parts); scan_next_item(&walk, &part);) {
        struct output_call call;
        if (!output_read_call(output->dialect, part, &call))
            continue;
        has_calls = true;
        note(reviewer, review_call(reviewer, &call), call.name);
    }
    if (!has_calls)
        note(reviewer, review_text(reviewer, output), NO_BYTES);
    emit_close(feedback, ']');
}

void review_answer(const struct expectation *expected, struct bytes answer, struct review *review)
{
    struct reviewer reviewer = {
        .expected = expected, .review = review, .answer = answer, .format.json = expected->schema};
    if (expectation_is_empty(expected))
        return;
    toolbox_open(&reviewer.toolbox, expected);
    struct outputs outputs = outputs_of(expected->dialect, answer);
    for (struct output output; outputs_next(&outputs, &output); review->choice++) {
        if (output.finished)
            review_output(&reviewer, &output);
        if (review->quality == QUALITY_FAULTY)
            break;
    }
    if (review->quality == QUALITY_MENDED)
        replace(&reviewer, bytes_skip(answer, answer.len), NO_BYTES);
    if (review->quality == QUALITY_MENDED && reviewer.no_memory) {
        review->quality = QUALITY_FAULTY;
        review->words = "it needs mending, and limits.memory has no room for that";
        review->feedback.len = 0;
    }
    if (review->quality != QUALITY_MENDED)
        held_free(&review->mended);
    toolbox_free(&reviewer.toolbox);
    schema_release(reviewer.format.compiled);
    buffer_free(&reviewer.text);
    buffer_free(&reviewer.mended);
}

void review_free(struct review *review)
{
    held_free(&review->mended);
    buffer_free(&review->feedback);
    *review = (struct review){.mended.budget = review->mended.budget};
}
