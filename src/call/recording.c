#include "call/recording.h"

#include "base/alloc.h"
#include "call/credentials.h"
#include "call/reply.h"
#include "policy/spread.h"

#include <assert.h>
#include <stdlib.h>

static_assert(FORM_WHOLE == 0 && FORM_EVENTS == 1 && FORM_BYTES == STORED_FORMS - 1 &&
                  FRAMING_WHOLE == 0 && FRAMING_SSE == 1 && FRAMING_ARRAY == STORED_FRAMINGS - 1,
              "these numbers are stored");
static_assert(DEGRADED_FALLBACK == 1 && DEGRADED_STALE == 2 && DEGRADED_VERIFIED == 4 &&
                  DEGRADED_COMPRESSED == 8 && DEGRADED_REPAIRED == 16 &&
                  DEGRADED_RESUMED == 1 << (STORED_DEGRADATION_BITS - 1),
              "these bits are stored");

/* These belong to one exchange, not to the answer. */
static bool is_kept(const struct headers *headers, struct bytes name)
{
    return !bytes_is_caseless(name, "set-cookie") && !bytes_is_caseless(name, "date") &&
           !bytes_is_caseless(name, "mcp-session-id") && !header_is_hop_by_hop(headers, name);
}

/* Our keys stay out of the store: by the time of a replay, the config may no longer know them. */
static void keep_headers(struct recording *recording, struct headers *kept)
{
    const struct leg *leg = recording->head.leg;
    if (!headers_may_echo_keys(leg, (int)later(leg->status, leg->step.verdict.status))) {
        recording->answer.headers = headers_copy(kept);
        return;
    }
    struct held *values = alloc_zeroed(kept->count, sizeof *values);
    for (size_t i = 0; i < kept->count; i++) {
        values[i].budget = recording->answer.body.budget;
        recording->spoilt |= !scrub_own_keys(leg, kept->items[i].value, &values[i]);
        kept->items[i].value = held_bytes(&values[i]);
    }
    recording->answer.headers = headers_copy(kept);
    for (size_t i = 0; i < kept->count; i++)
        held_free(&values[i]);
    free(values);
}

void recording_begin(struct recording *recording, struct call *call, const struct answer_head *head)
{
    recording_free(recording);
    struct answer_head stored = *head;
    if (call->route->is_mcp)
        stored =
            (struct answer_head){.leg = head->leg, .form = FORM_WHOLE, .type = "application/json"};
    const char *type = reply_type_of(call, &stored);
    const struct headers *given = &head->leg->headers;
    struct headers kept = {0};
    if (type)
        headers_add(&kept, BYTES("Content-Type"), bytes_of(type));
    for (size_t i = 0; i < given->count; i++)
        if (is_kept(given, given->items[i].name) &&
            !reply_outdates_header(type, head->altered, given->items[i].name))
            headers_add(&kept, given->items[i].name, given->items[i].value);
    *recording = (struct recording){
        .head = *head,
        .answer = {.status = head->leg->status,
                   .form = (int)stored.form,
                   .framing = (int)stored.framing,
                   .degraded = call->ledger->degraded,
                   .body.budget = &call->desk->commons->budget},
    };
    memcpy(recording->answer.upstream, head->leg->step.upstream, NAME_SIZE);
    keep_headers(recording, &kept);
    headers_free(&kept);
}

static void add_bytes(struct recording *recording, struct bytes bytes)
{
    struct held *body = &recording->answer.body;
    recording->spoilt =
        recording->spoilt || body->len + bytes.len > STORED_ANSWER_MAX || !held_append(body, bytes);
    if (recording->spoilt)
        held_free(body);
}

/* A stream may be resumed or repaired after its head, and by another upstream. */
static void note_later_round(struct recording *recording, const struct ledger *ledger)
{
    if (!(ledger->degraded & (DEGRADED_RESUMED | DEGRADED_REPAIRED)) || ledger->attempts == 0)
        return;
    recording->answer.degraded = ledger->degraded;
    memcpy(recording->answer.upstream, ledger_last_attempt(ledger)->upstream, NAME_SIZE);
}

void recording_add(struct recording *recording, const struct call *call,
                   const struct answer_event *event)
{
    if (!call->route->is_mcp) {
        note_later_round(recording, call->ledger);
        add_bytes(recording, event->event.raw);
        return;
    }
    struct bytes reply = event_answer(call, &recording->head, event);
    if (reply.data) {
        recording->reply = mcp_reply_read(reply).kind;
        add_bytes(recording, reply);
    }
}

void recording_of_error(struct recording *recording, struct call *call, const struct leg *leg)
{
    recording_begin(recording, call,
                    &(struct answer_head){.leg = leg, .form = FORM_BYTES, .whole = true});
    recording->answer.status = leg->step.verdict.status;
    recording->answer.degraded = leg_is_fallback(leg) ? DEGRADED_FALLBACK : 0;
    add_bytes(recording, held_bytes(&leg->error));
}

bool recording_is_whole(const struct recording *recording, const struct call *call)
{
    return recording->head.leg && !recording->spoilt &&
           (!call->route->is_mcp || recording->reply != MCP_NO_REPLY);
}

bool recording_is_good(const struct recording *recording, const struct call *call)
{
    int status = recording->answer.status;
    return status >= 200 && status < 300 && status != 206 &&
           (!call->route->is_mcp || recording->reply == MCP_RESULT);
}

void recording_free(struct recording *recording)
{
    stored_answer_free(&recording->answer);
    *recording = (struct recording){0};
}

static struct leg *leg_of_stored(struct call *call, struct stored_answer *answer)
{
    const struct route *route = call->route;
    bool is_fallback = answer->degraded & DEGRADED_FALLBACK;
    size_t target = route->target_count - 1;
    while (target > 0 && (strcmp(route->targets[target].upstream->name, answer->upstream) != 0 ||
                          !(is_fallback || shares_first_place(route, target))))
        target--;
    struct leg *leg = leg_new(call, target);
    memcpy(leg->step.upstream, answer->upstream, NAME_SIZE);
    leg->recorded = true;
    leg->status = answer->status;
    leg->headers = answer->headers;
    answer->headers = (struct headers){0};
    return leg;
}

struct leg *recording_play(struct stage *from, struct stored_answer *answer)
{
    struct call *call = from->call;
    struct leg *leg = leg_of_stored(call, answer);
    call->ledger->degraded |= answer->degraded;
    call->ledger->age_ms = answer->age_ms;
    memcpy(call->ledger->source, answer->upstream, NAME_SIZE);

    struct answer_head head = {.leg = leg,
                               .form = (enum answer_form)answer->form,
                               .framing = (enum framing)answer->framing,
                               .length = LENGTH_UNKNOWN};
    struct bytes body = held_bytes(&answer->body);
    struct buffer changed = {0};
    if (call->route->is_mcp) {
        mcp_write_reply(&call->mcp, body, NO_BYTES, &changed);
        body = buffer_bytes(&changed);
    } else if (head.form == FORM_WHOLE && owes_asked_framing(call, leg)) {
        answer_as_stream(call->facts.dialect, call->facts.framing, body, &changed);
        body = buffer_bytes(&changed);
        head = (struct answer_head){.leg = leg,
                                    .form = FORM_EVENTS,
                                    .framing = call->facts.framing,
                                    .length = LENGTH_UNKNOWN};
        leg->reframed = true;
    }
    if (head.form == FORM_EVENTS) {
        stage_emit_head(from, &head);
        stage_emit_event(from,
                         &(struct answer_event){.event = {.kind = EVENT_CONTENT, .raw = body}});
    } else {
        stage_emit_whole(from, head, body);
    }
    buffer_free(&changed);
    held_free(&answer->body);
    return leg;
}
