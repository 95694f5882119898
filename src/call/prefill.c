#include "call/prefill.h"

#include "api/fields.h"
#include "api/splice.h"
#include "api/turns.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "policy/seam.h"
#include "translate/quirks.h"
#include "translate/text.h"

enum {
    ANCHOR_TOKENS = 16,
    /* Enough to repeat the anchor and end a sentence, and above every API's minimum. */
    LEAST_TOKENS = 64,
    LONGEST_NAME = 128,
};

static bool sets_thinking(const struct target *target)
{
    for (size_t i = 0; i < target->set.count; i++)
        if (strcmp(target->set.items[i].name, "thinking") == 0)
            return true;
    return false;
}

/* The client's limit is on the whole answer. Anthropic wants it above the thinking budget. */
static int64_t tokens_left(const struct prefill *prefill, struct bytes thinking, int64_t limit)
{
    int64_t budget = 0;
    scan_int(scan_member(thinking, "budget_tokens"), &budget);
    for (size_t i = 0; i < prefill->route->target_count; i++)
        if (sets_thinking(&prefill->route->targets[i]))
            return limit;
    int64_t least = later(earlier(budget, INT32_MAX), 0) + LEAST_TOKENS;
    return earlier(limit, later(limit - estimate_tokens(prefill->text.len) + ANCHOR_TOKENS, least));
}

/* Gives a request that has its new turns the settings that go with them, or leaves it empty. */
static bool change_settings(const struct prefill *prefill, bool goes_on, struct held *request)
{
    static const char *const names[] = {"max_tokens", "max_completion_tokens", "max_output_tokens",
                                        "thinking"};
    /* With a user's turn last, vLLM would continue that. */
    static const char *const for_prefills[] = {"continue_final_message", "add_generation_prompt"};
    enum { LIMITS = 3 };
    struct bytes field[LIMITS + 1];
    scan_members(held_bytes(request), names, COUNT_OF(names), field);
    struct buffer values[LIMITS] = {0};
    struct pair limits[LIMITS];
    struct pair_list set = {limits, 0};
    for (size_t i = 0; i < LIMITS; i++) {
        int64_t limit = 0;
        if (!scan_int(field[i], &limit) || limit <= 0 || limit > INT32_MAX)
            continue;
        buffer_append_int(&values[i], tokens_left(prefill, field[LIMITS], limit));
        limits[set.count++] = (struct pair){names[i], buffer_text(&values[i])};
    }
    struct string_list drop = {(const char **)for_prefills, goes_on ? COUNT_OF(for_prefills) : 0};
    struct held changed = {.budget = request->budget};
    enum splice_result result =
        splice_json(held_bytes(request), &(struct splice){.set = &set, .drop = &drop}, &changed);
    if (result != SPLICE_UNCHANGED) {
        held_free(request);
        *request = held_move(&changed);
    }
    for (size_t i = 0; i < LIMITS; i++)
        buffer_free(&values[i]);
    return result == SPLICE_DONE || result == SPLICE_UNCHANGED;
}

static void write_ask(const struct prefill *prefill, struct bytes anchor, struct buffer *ask)
{
    buffer_append_text(ask, "Your answer above was cut off by a network failure. Continue it, in "
                            "the same language and format, with no preamble and no mention of "
                            "this message. ");
    if (text_length(prefill->cut_call) > 0 && prefill->cut_call.len <= LONGEST_NAME)
        buffer_printf(ask,
                      "You had begun to call %.*s. No call was run, so make your calls again. ",
                      BYTES_ARG(prefill->cut_call));
    else
        buffer_append_text(ask, "If you were about to call a tool, call it. ");
    if (anchor.len > 0) {
        buffer_append_text(ask, "Begin by writing its last words again, exactly as below, and go "
                                "on from there if there is more to say.\n\n");
        buffer_append(ask, anchor);
    } else {
        buffer_append_text(ask, "Begin with the very next character, and repeat nothing.");
    }
}

bool prefill_write_go_on(const struct prefill *prefill, enum dialect dialect, struct held *out)
{
    struct buffer ask = {0};
    write_ask(prefill, seam_anchor(prefill->text, out->budget), &ask);
    bool written =
        turns_add_go_on(dialect, prefill->base, prefill->text, buffer_bytes(&ask), out) &&
        change_settings(prefill, true, out);
    buffer_free(&ask);
    return written;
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
           turns_add_prefill(dialect, prefill->base, prefill->text, form == PREFILL_MARKED, out) &&
           change_settings(prefill, false, out);
}
