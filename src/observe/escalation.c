#include "observe/escalation.h"

#include "api/envelope.h"
#include "base/emit.h"
#include "base/scan.h"
#include "observe/describe.h"

/* Empty unless it is JSON: the file may have been edited. */
static struct bytes stored_json(const char *text)
{
    struct bytes value;
    scan_document(bytes_of(text), &value);
    return value;
}

void describe_members(struct buffer *out, const char *object)
{
    struct bytes value = stored_json(object);
    if (scan_kind(value) == SCAN_OBJECT && !scan_is_empty(value))
        emit_raw(out, NULL, (struct bytes){value.data + 1, value.len - 2});
}

void describe_escalation_briefly(struct buffer *out, const struct escalation_record *record)
{
    emit_text(out, "state", escalation_state_name(record->state));
    if (record->state != ESCALATION_OPEN)
        emit_text(out, "resolved_by", record->verified ? "verification" : "person");
    emit_optional(out, "error", record->error);
    emit_text(out, "summary", record->summary);
    describe_members(out, record->caller);
}

void describe_escalation(struct buffer *out, const char *key,
                         const struct escalation_record *record)
{
    emit_open(out, key, '{');
    emit_text(out, "id", record->id);
    describe_time(out, record->opened_ms);
    describe_escalation_briefly(out, record);
    emit_raw(out, "tried", stored_json(record->tried));
    if (record->state == ESCALATION_OPEN)
        escalation_write_options(record->effect_unknown, out);
    else if (record->state == ESCALATION_DISMISSED && record->effect_unknown)
        emit_raw(out, "options", BYTES("[\"executed\",\"not_executed\"]"));
    else
        emit_raw(out, "options", BYTES("[]"));
    if (record->state != ESCALATION_OPEN)
        emit_int(out, "resolved_after_ms", record->closed_ms - record->opened_ms);
    emit_close(out, '}');
}
