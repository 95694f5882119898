#include "base/alloc.h"
#include "base/emit.h"
#include "state/store_parts.h"

#include <inttypes.h>

enum { STORED_SESSION_MAX = 128 };

struct text_member {
    const char *name;
    const char *text; /* left out when NULL or empty */
};

static void write_texts(struct buffer *out, const struct text_member *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].text && members[i].text[0])
            emit_text(out, members[i].name, members[i].text);
}

void write_caller(struct buffer *out, const struct ledger *ledger)
{
    const struct text_member members[] = {
        {"request_id", ledger->request_id},
        {"trace_id", ledger->trace_id},
        {"session", ledger->session},
        {"step", ledger->step_label},
        {"route", ledger->route},
        {"method", ledger->method},
        {"tool", ledger->operation},
        {"model", ledger->model},
        {"idempotency_key", ledger->idempotency_key},
    };
    emit_open(out, NULL, '{');
    write_texts(out, members, COUNT_OF(members));
    emit_close(out, '}');
}

static void write_step(struct buffer *out, const struct step *step)
{
    bool was_sent = step->kind == STEP_ATTEMPT || step->kind == STEP_VERIFY;
    bool has_fault = was_sent && step->verdict.fault != FAULT_NONE;
    const struct text_member members[] = {
        {"kind", step_kind_name(step->kind)},
        {"upstream", step->upstream},
        {"model", step->model},
        {"class", step->kind == STEP_ATTEMPT ? class_rule(step->verdict.class)->name : NULL},
        {"verified", step->kind == STEP_VERIFY ? verified_name(step->verified) : NULL},
        {"reason", step_reason_name(step->reason)},
        {"detail", !step->detail[0] && has_fault ? fault_words(step->verdict.fault) : step->detail},
    };
    emit_open(out, NULL, '{');
    write_texts(out, members, COUNT_OF(members));
    if (step->received_status)
        emit_int(out, "status", step->received_status);
    if (was_sent)
        emit_int(out, "latency_ms", step->ended_ms - step->started_ms);
    emit_close(out, '}');
}

void write_tried(struct buffer *out, const struct ledger *ledger)
{
    emit_open(out, NULL, '[');
    for (size_t i = 0; i < ledger->step_count; i++)
        if (ledger->steps[i].kind != STEP_WAIT && ledger->steps[i].kind != STEP_PROBE)
            write_step(out, &ledger->steps[i]);
    emit_close(out, ']');
}

char *stored_session_name(struct bytes session)
{
    struct buffer name = {0};
    buffer_append(&name, bytes_take(session, STORED_SESSION_MAX));
    if (session.len > STORED_SESSION_MAX)
        buffer_printf(&name, "#%016" PRIx64, digest_short(session));
    buffer_append_char(&name, '\0');
    return name.data;
}
