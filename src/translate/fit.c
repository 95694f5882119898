/* Suits a conversation to its target, in the ways that do not depend on the target's API. */
#include "translate/conversation.h"

static void check_calls_are_answered(struct conversation *conversation)
{
    if (conversation->ids.unanswered == 0)
        return;
    for (struct turn *turn = conversation->first; turn; turn = turn->next)
        for (struct part *part = turn->parts.first; part; part = part->next)
            if (part->kind == PART_CALL && !part->call.answered) {
                conversation->job->at = part->at;
                job_malformed(conversation->job, NULL, "this tool call has no result");
                return;
            }
}

/* Providers refuse reasoning that leads to nothing. */
static void drop_trailing_reasoning(struct conversation *conversation)
{
    conversation->last = NULL;
    for (struct turn **link = &conversation->first; *link;) {
        struct turn *turn = *link;
        turn->parts.last = NULL;
        for (struct part *part = turn->parts.first; part; part = part->next)
            if (part->kind != PART_REASONING)
                turn->parts.last = part;
        if (turn->parts.last) {
            turn->parts.last->next = NULL;
            conversation->last = turn;
            link = &turn->next;
        } else {
            *link = turn->next;
        }
    }
}

static void add_note(struct conversation *conversation, const char *note)
{
    struct job *job = conversation->job;
    struct turn *turn = conversation->first;
    if (turn->role > ROLE_DEVELOPER) {
        turn = arena_alloc(&job->arena, sizeof *turn);
        *turn = (struct turn){.next = conversation->first, .role = ROLE_SYSTEM};
        conversation->first = turn;
    }
    job->scratch.len = 0;
    emit_escaped(&job->scratch, bytes_of(note));
    conversation->role = turn->role;
    conversation->filling = &turn->parts;
    conversation_add_text(conversation, arena_copy(&job->arena, buffer_bytes(&job->scratch)));
}

static void fit_tools(struct conversation *conversation)
{
    struct job *job = conversation->job;
    bool forced = conversation->choice >= CHOICE_REQUIRED;
    job_check_tools(job, conversation->tool_count, forced);
    if ((forced && !conversation->tools) ||
        (conversation->choice == CHOICE_NAMED &&
         !table_get(&conversation->tools_by_name, conversation->chosen)))
        job_unable(job, "tool_choice", "asks for a tool that the target would not have");
    if (!conversation->tools) {
        conversation->choice = CHOICE_UNSET;
        conversation->one_call = false;
    }
}

static void fit_settings(struct conversation *conversation)
{
    struct job *job = conversation->job;
    if (conversation->stop.len > 0)
        job_check_stop(job, conversation->stop_field);
    if (conversation->format.kind == FORMAT_SCHEMA)
        job_check_schema(job, conversation->format.field);
    if (!quirks_take_sampling(&job->quirks, conversation->effort))
        conversation->temperature = conversation->top_p = NO_BYTES;
    if (conversation->temperature.len > 0 && job_has(job, NO_TOP_P_WITH_TEMPERATURE))
        conversation->top_p = NO_BYTES;
    if (!job_has(job, TAKES_OPENAI_EXTRAS) || job_has(job, NO_REASONING))
        conversation->verbosity = NO_BYTES;
    conversation->limit = quirks_fit_limit(&job->quirks, conversation->limit);
}

void conversation_fit(struct conversation *conversation)
{
    struct job *job = conversation->job;
    check_calls_are_answered(conversation);
    job->at = (struct place){0};
    drop_trailing_reasoning(conversation);
    if (!conversation->last) {
        job_unable(job, job->order->from == DIALECT_RESPONSES ? "input" : "messages",
                   "holds nothing to answer");
        return;
    }
    if (job->order->model.len == 0 && !job->order->target->path)
        job_unable(job, "model", "is named by neither the request nor the target");
    if (job->order->target->note)
        add_note(conversation, job->order->target->note);
    fit_tools(conversation);
    fit_settings(conversation);
}
