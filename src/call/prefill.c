#include "call/prefill.h"

#include "api/turns.h"
#include "policy/seam.h"
#include "translate/quirks.h"
#include "translate/text.h"

bool prefill_write_go_on(enum dialect dialect, struct bytes base, struct bytes text,
                         struct held *out)
{
    struct bytes anchor = seam_anchor(text, out->budget);
    struct buffer ask = {0};
    buffer_append_text(&ask, "Your answer above was cut off by a network failure. Continue it, in "
                             "the same language and format, with no preamble and no mention of "
                             "this message. If you were about to call a tool, call it. ");
    if (anchor.len > 0) {
        buffer_append_text(&ask, "Begin by writing its last words again, exactly as below, and go "
                                 "on from there if there is more to say.\n\n");
        buffer_append(&ask, anchor);
    } else {
        buffer_append_text(&ask, "Begin with the very next character, and repeat nothing.");
    }
    bool written = turns_add_go_on(dialect, base, text, buffer_bytes(&ask), out);
    buffer_free(&ask);
    return written;
}

static bool sets_thinking(const struct target *target)
{
    for (size_t i = 0; i < target->set.count; i++)
        if (strcmp(target->set.items[i].name, "thinking") == 0)
            return true;
    return false;
}

enum prefill_form prefill_form_for(const struct call *call, const struct leg *leg)
{
    const struct prefill *prefill = call->round.prefill;
    if (!prefill || call->body.len != prefill->go_on_length)
        return PREFILL_NONE;
    struct quirks quirks = quirks_of(leg->target->upstream, leg->model);
    if (leg->dialect == DIALECT_MESSAGES && quirks.flags & TAKES_PREFILL &&
        !sets_thinking(leg->target))
        return PREFILL_PLAIN;
    /* A translation would lose the mark. */
    bool in_chat = leg->dialect == DIALECT_CHAT && call->facts.dialect == DIALECT_CHAT;
    return in_chat && quirks.flags & TAKES_MARKED_PREFILL ? PREFILL_MARKED : PREFILL_NONE;
}

/* Claude takes no prefill while it thinks, or must call a tool. */
static bool rules_out_prefill(struct bytes body)
{
    enum { THINKING, EFFORT, REASONING, CHOICE, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, body, "thinking", "reasoning_effort", "reasoning", "tool_choice");
    struct bytes choice = field[CHOICE];
    if (scan_kind(choice) == SCAN_OBJECT)
        choice = scan_member(choice, "type");
    return (is_given(field[THINKING]) &&
            !scan_string_is(scan_member(field[THINKING], "type"), "disabled")) ||
           effort_read(field[EFFORT]) > EFFORT_NONE ||
           effort_read(scan_member(field[REASONING], "effort")) > EFFORT_NONE ||
           (is_given(choice) && !string_among(choice, "auto none"));
}

bool prefill_write(const struct prefill *prefill, enum dialect dialect, enum prefill_form form,
                   struct held *out)
{
    return !rules_out_prefill(prefill->base) &&
           turns_add_prefill(dialect, prefill->base, prefill->text, form == PREFILL_MARKED, out);
}
