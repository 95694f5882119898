#include "policy/record.h"

#include "policy/retry.h"

/* The error says that this attempt did nothing, though it was no plain refusal: a 409 means that
 * the upstream is busy with the key, and MCP's statuses all come before the tool is called. */
static bool rules_out_effect(const struct finale *finale)
{
    const struct verdict *verdict = &finale->passed_on->verdict;
    return verdict->effect == EFFECT_NONE || verdict->status == 409 ||
           (finale->is_mcp && verdict->status < 500);
}

static enum aftermath aftermath_of_mutation(const struct finale *finale)
{
    const struct ledger *ledger = finale->ledger;
    const struct step *last = ledger_last_attempt(ledger);
    if (finale->answered && finale->asks_again)
        return doubt_before(ledger, last) ? AFTERMATH_UNKNOWN : AFTERMATH_NOTHING;
    if (finale->answered)
        return AFTERMATH_DONE;
    if (last && last->verdict.class == CLASS_SCHEMA)
        return AFTERMATH_DONE;
    if (finale->passed_on && rules_out_effect(finale))
        return doubt_before(ledger, finale->passed_on) ? AFTERMATH_UNKNOWN : AFTERMATH_NOTHING;
    if (finale->passed_on && class_is_verdict(finale->passed_on->verdict.class))
        return AFTERMATH_DONE;
    return ledger->effect == EFFECT_UNKNOWN ? AFTERMATH_UNKNOWN : AFTERMATH_NOTHING;
}

enum aftermath decide_aftermath(const struct finale *finale)
{
    if (finale->is_mutation)
        return aftermath_of_mutation(finale);
    /* A checkpoint with nothing to replay would stop the agent at that step. */
    bool worth_keeping = finale->answered && finale->answer_is_good &&
                         (finale->answer_is_kept || !finale->is_checkpoint);
    return worth_keeping ? AFTERMATH_DONE : AFTERMATH_NOTHING;
}

bool may_resume(const struct target *target, enum repeat repeat, bool had_key,
                bool is_same_and_recent)
{
    if (target_verifies(target))
        return true;
    /* After `remember`, the upstream may have forgotten the key; with other wording it would refuse
     * it. */
    bool is_keyed = target->operation && target->operation->repeat == STATED_KEYED;
    return repeat != REPEAT_NEVER && is_same_and_recent && (had_key || !is_keyed);
}

bool may_keep_stale(const struct headers *request, const struct headers *answer)
{
    return !headers_have_token(request, "cache-control", BYTES("no-store")) &&
           !headers_have_token(answer, "cache-control", BYTES("no-store")) &&
           !headers_have_token(answer, "vary", BYTES("*"));
}

bool schema_lets_pass(enum schema_result result, bool is_listed)
{
    return result == SCHEMA_VALID || (result == SCHEMA_UNDECIDED && is_listed);
}
