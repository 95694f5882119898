/* The adapt stage: gives a target the request that it needs (its model, set and drop, its API) and,
 * across APIs, turns its answer back into the client's. All above it see the client's API only. */
#include "api/splice.h"
#include "base/alloc.h"
#include "call/fitness.h"
#include "call/prefill.h"
#include "call/reflection.h"
#include "call/stage.h"

struct adapt {
    struct stage stage;
    struct leg *leg;

    /* Preparing touches only these, the leg's body and the call's: the call may end meanwhile. */
    struct chore chore;
    struct translation_order order;
    char request_id[REQUEST_ID_SIZE];
    struct splice splice;
    bool translating;
    bool only_watching;
    enum prefill_form prefill_form;
    const struct prefill *prefill;
    enum translate_result result;
    struct translated_request translated;

    struct watch watch;
    struct answer_head head;
    struct buffer output;

    /* A whole answer waits here for its end, and is then translated like a request. */
    struct held whole;
    enum translation_status status;
};

static struct adapt *adapt_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct adapt, stage);
}

static bool changes_anything(const struct splice *splice)
{
    return splice->model.len > 0 || splice->set || splice->drop;
}

static void apply_splice(struct adapt *adapt, enum splice_result spliced, struct held *body)
{
    struct leg *leg = adapt->leg;
    if (spliced == SPLICE_DONE) {
        held_free(&leg->body);
        leg->body = held_move(body);
        leg->own_body = true;
    } else if (spliced == SPLICE_NO_MEMORY) {
        adapt->result = TRANSLATE_NO_MEMORY;
    } else if (spliced == SPLICE_IMPOSSIBLE) {
        adapt->result = TRANSLATE_UNABLE;
        bytes_store(adapt->translated.problem, DETAIL_SIZE, bytes_of(UNCHANGEABLE_BODY));
    }
    held_free(body);
}

static void rename_tool(struct adapt *adapt)
{
    struct buffer renamed = {0};
    mcp_write_renamed(adapt->order.body, adapt->leg->tool, &renamed);
    bool fits = held_append(&adapt->translated.body, buffer_bytes(&renamed));
    adapt->result = fits ? TRANSLATE_DONE : TRANSLATE_NO_MEMORY;
    buffer_free(&renamed);
}

static void use_prefill(struct adapt *adapt)
{
    struct leg *leg = adapt->leg;
    adapt->order.prefilled =
        prefill_write(adapt->prefill, adapt->order.from, adapt->prefill_form, &leg->body);
    leg->own_body = adapt->order.prefilled;
    if (adapt->order.prefilled)
        adapt->order.body = held_bytes(&leg->body);
}

static void prepare_json(struct chore *chore)
{
    struct adapt *adapt = CONTAINER_OF(chore, struct adapt, chore);
    struct leg *leg = adapt->leg;
    if (leg->tool.len > 0)
        rename_tool(adapt);
    if (adapt->prefill_form != PREFILL_NONE)
        use_prefill(adapt);
    if (adapt->translating)
        adapt->result = translate_request(&adapt->order, &adapt->translated);
    if (adapt->result == TRANSLATE_DONE) {
        held_free(&leg->body);
        leg->body = held_move(&adapt->translated.body);
        leg->own_body = true;
    } else if (adapt->result != TRANSLATE_UNCHANGED) {
        return;
    }
    if (adapt->order.from != adapt->order.to)
        adapt->splice.model = NO_BYTES; /* a translation names it already */
    if (changes_anything(&adapt->splice)) {
        struct held body = {.budget = leg->body.budget};
        struct bytes source = leg->own_body ? held_bytes(&leg->body) : adapt->order.body;
        apply_splice(adapt, splice_json(source, &adapt->splice, &body), &body);
    }
}

static void send_prepared(struct chore *chore)
{
    struct adapt *adapt = CONTAINER_OF(chore, struct adapt, chore);
    struct stage *stage = &adapt->stage;
    struct leg *leg = adapt->leg;
    if (adapt->result == TRANSLATE_NO_MEMORY) {
        leg_reject(leg, FAULT_NO_MEMORY, NULL);
        stage_end(stage, END_FAILED);
    } else if (adapt->result == TRANSLATE_UNABLE || adapt->result == TRANSLATE_MALFORMED) {
        leg_skip(leg, REASON_UNABLE, adapt->translated.problem);
        stage_end(stage, END_SKIPPED);
    } else {
        leg->prefilled = adapt->order.prefilled;
        if (leg->prefilled)
            stage->call->round.prefill->given |= 1U << leg->step.target;
        leg->step.translated = adapt->translated.answer != NULL;
        stage_start_child(stage, attempt_new(stage->call, leg));
    }
}

static void start(struct stage *stage)
{
    struct adapt *adapt = adapt_of(stage);
    struct call *call = stage->call;
    if (call->facts.json) {
        chore_run(&adapt->chore, adapt->only_watching ? 0 : call->body.len);
        return;
    }
    struct held body = {.budget = adapt->leg->body.budget};
    const struct headers *headers = &call_request(call)->headers;
    apply_splice(adapt, splice_form(headers, adapt->order.body, &adapt->splice, &body), &body);
    send_prepared(&adapt->chore);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    if (!stage->child)
        leg_skip(adapt_of(stage)->leg, REASON_NONE, "the call ended while it was being prepared");
}

/* NULL when the answer passes as it is. */
static struct translation *translation_of(const struct adapt *adapt)
{
    return adapt->head.form == FORM_BYTES ? NULL : adapt->translated.answer;
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct adapt *adapt = adapt_of(stage);
    adapt->head = *head;
    if (!translation_of(adapt) || head->form == FORM_EVENTS)
        stage_emit_head(stage, head);
}

/* False, with the leg rejected and the stage ended, unless status is good. */
static bool accept_translation(struct adapt *adapt, enum translation_status status)
{
    if (status == TRANSLATION_OK)
        return true;
    if (status == TRANSLATION_BROKEN)
        leg_reject(adapt->leg, FAULT_NOT_AN_ANSWER, translation_problem(translation_of(adapt)));
    else
        leg_reject(adapt->leg, FAULT_NO_MEMORY, NULL);
    stage_cancel(adapt->stage.child, CANCEL_REJECTED);
    stage_end(&adapt->stage, END_FAILED);
    return false;
}

static void emit_output(struct adapt *adapt, enum event_kind kind)
{
    stage_emit_event(&adapt->stage,
                     &(struct answer_event){
                         .event = {.kind = kind, .raw = buffer_bytes(&adapt->output)},
                         .next_sequence = translation_next_sequence(translation_of(adapt)),
                     });
    buffer_free(&adapt->output);
}

static void translate_whole(struct chore *chore)
{
    struct adapt *adapt = CONTAINER_OF(chore, struct adapt, chore);
    adapt->status =
        translation_whole(translation_of(adapt), held_bytes(&adapt->whole), &adapt->output);
    held_free(&adapt->whole);
}

static void emit_whole(struct chore *chore)
{
    struct adapt *adapt = CONTAINER_OF(chore, struct adapt, chore);
    if (!accept_translation(adapt, adapt->status))
        return;
    struct answer_head head = adapt->head;
    head.length = (int64_t)adapt->output.len;
    if (adapt->order.stream)
        head = (struct answer_head){.leg = adapt->leg,
                                    .form = FORM_EVENTS,
                                    .framing = FRAMING_SSE,
                                    .length = LENGTH_UNKNOWN};
    stage_emit_head(&adapt->stage, &head);
    emit_output(adapt, EVENT_CONTENT);
    stage_end(&adapt->stage, END_COMPLETE);
}

static void translate_event(struct adapt *adapt, const struct stream_event *event)
{
    if (!accept_translation(adapt, translation_event(translation_of(adapt), event, &adapt->output)))
        return;
    /* Content that the client's API has no place for must not rule out another attempt. */
    bool unseen = event->kind == EVENT_CONTENT && adapt->output.len == 0;
    emit_output(adapt, unseen ? EVENT_PROGRESS : event->kind);
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct adapt *adapt = adapt_of(stage);
    struct translation *translation = translation_of(adapt);
    if (!translation) {
        if (adapt->head.form != FORM_BYTES)
            translate_watch(&adapt->watch, event->event.raw);
        stage_emit_event(stage, event);
    } else if (adapt->head.form == FORM_WHOLE) {
        if (!event_take(event, &adapt->whole))
            accept_translation(adapt, TRANSLATION_NO_MEMORY);
    } else {
        translate_event(adapt, &event->event);
    }
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct adapt *adapt = adapt_of(stage);
    struct translation *translation = translation_of(adapt);
    if (end->kind == END_COMPLETE && translation && adapt->head.form == FORM_WHOLE) {
        adapt->chore = (struct chore){.stage = stage, .work = translate_whole, .done = emit_whole};
        chore_run(&adapt->chore, adapt->whole.len);
        return;
    }
    if (end->kind == END_COMPLETE && translation) {
        const struct usage *usage = &adapt->leg->step.usage;
        if (!accept_translation(adapt, translation_end(translation, usage, &adapt->output)))
            return;
        emit_output(adapt, EVENT_CONTENT);
    }
    stage_emit_end(stage, end);
}

static void release(struct stage *stage)
{
    struct adapt *adapt = adapt_of(stage);
    if (adapt->translated.answer)
        translation_free(adapt->translated.answer);
    held_free(&adapt->translated.body);
    held_free(&adapt->whole);
    buffer_free(&adapt->output);
}

/* Token counts and compactions are never translated, but carry a history that may need mending. */
static enum dialect dialect_of_history(const struct call *call)
{
    struct bytes path = call_request(call)->path;
    if (call->facts.endpoint != ENDPOINT_COUNT_TOKENS && call->facts.endpoint != ENDPOINT_INFERENCE)
        return DIALECT_NONE;
    if (bytes_find(path, BYTES("/messages/count_tokens")))
        return DIALECT_MESSAGES;
    return bytes_find(path, BYTES("/responses/")) ? DIALECT_RESPONSES : DIALECT_NONE;
}

struct stage *adapt_new(struct call *call, struct leg *leg)
{
    static const struct stage_ops ops = {.start = start,
                                         .cancel = cancel,
                                         .on_head = on_head,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    struct translation_order order = leg_translation_order(call, leg);
    if (order.from == DIALECT_NONE)
        order.from = order.to = dialect_of_history(call);
    struct splice splice = splice_for(call, leg->target);
    bool translating = order.from != DIALECT_NONE && call->facts.json &&
                       (order.to != order.from || translate_is_needed(&order));
    struct watch watch = call->facts.json ? translate_watch_for(&order) : (struct watch){0};
    enum prefill_form prefill_form = prefill_form_for(call, leg);
    bool unchanged = !translating && !changes_anything(&splice) && leg->tool.len == 0 &&
                     prefill_form == PREFILL_NONE;
    if (unchanged && !watch.store)
        return attempt_new(call, leg);

    struct adapt *adapt = stage_new(sizeof *adapt, &ops, call);
    adapt->leg = leg;
    adapt->chore =
        (struct chore){.stage = &adapt->stage, .work = prepare_json, .done = send_prepared};
    adapt->order = order;
    adapt->order.reviewed = reflection_applies(call);
    adapt->order.request_id = memcpy(adapt->request_id, order.request_id, REQUEST_ID_SIZE);
    adapt->splice = splice;
    adapt->translating = translating;
    adapt->only_watching = unchanged;
    adapt->prefill_form = prefill_form;
    adapt->prefill = call->round.prefill;
    adapt->watch = watch;
    adapt->result = TRANSLATE_UNCHANGED;
    adapt->translated.body.budget = adapt->whole.budget = leg->body.budget;
    return &adapt->stage;
}
