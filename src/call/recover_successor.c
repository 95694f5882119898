/* A stitched stream has the id of its first round, but only its last was stored whole. A request
 * that goes on from it, by previous_response_id or in an Anthropic thread, is given that one's id.
 */
#include "api/fields.h"
#include "api/splice.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "call/curfew.h"
#include "call/recover.h"
#include "translate/items.h"

struct successor {
    struct stage stage;
    struct chore chore;
    char id[STATE_ID_SIZE];
    bool written;
    struct round_body next;
};

static void write_request(struct chore *chore)
{
    struct successor *successor = CONTAINER_OF(chore, struct successor, chore);
    const struct call *call = successor->stage.call;
    bool in_thread = call->facts.continues_thread;
    struct buffer value = {0};
    if (in_thread) {
        emit_open(&value, NULL, '{');
        copy_members(&value, scan_member(held_bytes(&call->body), "thread"),
                     NAMES("previous_message_id"));
        emit_text(&value, "previous_message_id", successor->id);
        emit_close(&value, '}');
    } else {
        emit_text(&value, NULL, successor->id);
    }
    struct pair member = {in_thread ? "thread" : "previous_response_id", buffer_text(&value)};
    struct pair_list set = {&member, 1};
    struct held body = {.budget = &call->desk->commons->budget};
    successor->written =
        splice_json(held_bytes(&call->body), &(struct splice){.set = &set}, &body) == SPLICE_DONE;
    if (successor->written)
        round_prepare(&successor->next, &body);
    held_free(&body);
    buffer_free(&value);
}

static void send_request(struct chore *chore)
{
    struct successor *successor = CONTAINER_OF(chore, struct successor, chore);
    struct stage *stage = &successor->stage;
    struct call *call = stage->call;
    if (!successor->written) {
        stage_fail(stage, ERROR_OVERLOADED,
                   "the request does not fit in limits.memory to be changed", NO_BYTES);
        return;
    }
    round_note(call, 0, "the id of a stitched stream was changed to that of its last round");
    round_begin(stage, &successor->next);
    held_free(&successor->next.body);
    memcpy(call->facts.state_id, successor->id, STATE_ID_SIZE);
    stage_start_child(stage, recover_rounds_new(call));
}

static void start(struct stage *stage)
{
    chore_run(&CONTAINER_OF(stage, struct successor, stage)->chore, stage->call->body.len);
}

static void release(struct stage *stage)
{
    held_free(&CONTAINER_OF(stage, struct successor, stage)->next.body);
}

struct stage *recover_new(struct call *call)
{
    static const struct stage_ops ops = {.start = start, .release = release};
    const struct request_facts *facts = &call->facts;
    char id[STATE_ID_SIZE];
    if (!facts->names_state || !facts->json ||
        (facts->dialect != DIALECT_RESPONSES && !facts->continues_thread) ||
        !route_stitches(call->route) ||
        !items_find_successor(call->desk->commons->reasoning, recover_client(call),
                              bytes_of(facts->state_id), id))
        return recover_rounds_new(call);
    struct successor *successor = stage_new(sizeof *successor, &ops, call);
    successor->chore =
        (struct chore){.stage = &successor->stage, .work = write_request, .done = send_request};
    memcpy(successor->id, id, sizeof id);
    return curfew_new(call, &successor->stage);
}
