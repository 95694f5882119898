#include "api/envelope.h"

#include "api/fields.h"
#include "base/emit.h"

#include <inttypes.h>

enum { ATTACHED_MAX = 64 * 1024 };

#define OVERFLOW_CODE "context_length_exceeded"

/* What each API calls an error of some status. */
struct error_names {
    int status;
    const char *openai;
    const char *anthropic;
    const char *gemini;
};

static const struct error_names *names_of(int status)
{
    static const struct error_names names[] = {
        {400, "invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"},
        {500, "server_error", "api_error", "INTERNAL"},
        {401, "authentication_error", "authentication_error", "UNAUTHENTICATED"},
        {402, "insufficient_quota", "billing_error", "RESOURCE_EXHAUSTED"},
        {403, "permission_error", "permission_error", "PERMISSION_DENIED"},
        {404, "invalid_request_error", "not_found_error", "NOT_FOUND"},
        {413, "invalid_request_error", "request_too_large", "INVALID_ARGUMENT"},
        {424, "server_error", "api_error", "UNKNOWN"},
        {429, "rate_limit_error", "rate_limit_error", "RESOURCE_EXHAUSTED"},
        {502, "server_error", "api_error", "UNAVAILABLE"},
        {503, "server_error", "overloaded_error", "UNAVAILABLE"},
        {504, "server_error", "timeout_error", "DEADLINE_EXCEEDED"},
        {529, "server_error", "overloaded_error", "UNAVAILABLE"},
        {0, NULL, NULL, NULL},
    };
    for (const struct error_names *row = names; row->status; row++)
        if (row->status == status)
            return row;
    return &names[status >= 400 && status < 500 ? 0 : 1];
}

struct summary {
    int status;
    const char *code;
    const char *openai_type;
    struct bytes message;
};

/* Leaves both the envelope and its error open. */
static void open_error(enum api_family family, const struct summary *summary, struct buffer *out)
{
    const struct error_names *names = names_of(summary->status);
    buffer_append_char(out, '{');
    if (family == FAMILY_ANTHROPIC)
        emit_text(out, "type", "error");
    emit_open(out, "error", '{');
    if (family == FAMILY_GEMINI) {
        emit_int(out, "code", summary->status >= 400 ? summary->status : 503);
        emit_text(out, "status", names->gemini);
    } else {
        emit_text(out, "code", summary->code);
        emit_text(out, "type",
                  family == FAMILY_ANTHROPIC ? names->anthropic : summary->openai_type);
    }
    emit_string(out, "message", summary->message);
}

/* Google's `code` is the status, so ours goes where its clients look for a reason. */
static void write_google_details(const char *reason, int64_t retry_after_ms, struct buffer *out)
{
    emit_open(out, "details", '[');
    emit_open(out, NULL, '{');
    emit_text(out, "@type", "type.googleapis.com/google.rpc.ErrorInfo");
    emit_text(out, "reason", reason);
    emit_text(out, "domain", "breakwater");
    emit_close(out, '}');
    if (retry_after_ms >= 0) {
        emit_open(out, NULL, '{');
        emit_text(out, "@type", "type.googleapis.com/google.rpc.RetryInfo");
        emit_key(out, "retryDelay");
        buffer_printf(out, "\"%" PRId64 ".%03" PRId64 "s\"", retry_after_ms / 1000,
                      retry_after_ms % 1000);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void write_attempts(const struct ledger *ledger, struct buffer *out)
{
    emit_open(out, "attempts", '[');
    for (size_t i = 0; ledger && i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (step->kind != STEP_ATTEMPT)
            continue;
        emit_open(out, NULL, '{');
        emit_text(out, "upstream", step->upstream);
        if (step->model[0])
            emit_text(out, "model", step->model);
        emit_text(out, "class", class_rule(step->verdict.class)->name);
        if (step->verdict.status)
            emit_int(out, "status", step->verdict.status);
        emit_text(out, "message", step->message && *step->message ? step->message : step->detail);
        emit_int(out, "ms", step->ended_ms - step->started_ms);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void write_upstream_answer(const struct own_error *error, struct buffer *out)
{
    emit_open(out, "upstream_response", '{');
    emit_int(out, "status", error->upstream_status);
    emit_string(out, "body", bytes_take(error->upstream_body, ATTACHED_MAX));
    if (error->upstream_body.len > ATTACHED_MAX)
        emit_bool(out, "truncated", true);
    emit_close(out, '}');
}

static void write_faults(const struct schema_report *report, struct buffer *out)
{
    emit_open(out, "errors", '[');
    for (size_t i = 0; i < report->count; i++) {
        emit_open(out, NULL, '{');
        emit_text(out, "field", report->faults[i].field);
        emit_text(out, "problem", report->faults[i].problem);
        emit_text(out, "expected", report->faults[i].expected);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

void escalation_write_options(bool effect_unknown, struct buffer *out)
{
    emit_raw(out, "options",
             effect_unknown ? BYTES("[\"executed\",\"not_executed\",\"dismissed\"]")
                            : BYTES("[\"dismissed\"]"));
}

static void write_escalation(const struct escalation_note *note, struct buffer *out)
{
    emit_open(out, "escalation", '{');
    emit_text(out, "id", note->id);
    emit_string(out, "summary", note->summary);
    escalation_write_options(note->effect_unknown, out);
    emit_close(out, '}');
}

void envelope_write(enum api_family family, const struct own_error *error, struct buffer *out)
{
    const char *code = error_code_name(error->code);
    open_error(family, &(struct summary){error->status, code, "breakwater_error", error->message},
               out);
    if (family == FAMILY_GEMINI)
        write_google_details(code, error->retry_after_ms, out);
    if (family == FAMILY_ANTHROPIC && error->thread_lost)
        emit_raw(out, "details", BYTES("{\"error_code\":\"thread_not_found\"}"));
    emit_bool(out, "retryable", error->retryable);
    if (error->retry_after_ms == NO_HINT)
        emit_raw(out, "retry_after_ms", BYTES("null"));
    else
        emit_int(out, "retry_after_ms", error->retry_after_ms);
    emit_text(out, "request_id", error->request_id);
    write_attempts(error->ledger, out);
    if (error->tool)
        emit_text(out, "tool", error->tool);
    if (error->faults)
        write_faults(error->faults, out);
    if (error->escalation)
        write_escalation(error->escalation, out);
    if (error->upstream_status)
        write_upstream_answer(error, out);
    emit_close(out, '}');
    if (family == FAMILY_ANTHROPIC)
        emit_text(out, "request_id", error->request_id);
    emit_close(out, '}');
}

static const char *overflow_words(enum api_family family)
{
    if (family == FAMILY_ANTHROPIC)
        return "prompt is too long";
    if (family == FAMILY_GEMINI)
        return "The input token count exceeds the maximum number of tokens allowed";
    return "Your input exceeds the context window of this model (its maximum context length)";
}

void envelope_reword(enum api_family family, const struct verdict *verdict, struct bytes body,
                     struct buffer *out)
{
    struct buffer theirs = {0};
    struct buffer message = {0};
    error_message(body, &theirs);
    struct summary summary = {
        .status = verdict->status,
        .code = verdict->code[0] ? verdict->code : class_rule(verdict->class)->name,
    };
    if (verdict->class == CLASS_CONTEXT) {
        summary = (struct summary){.status = 400, .code = OVERFLOW_CODE};
        buffer_printf(&message, "%s%s", overflow_words(family), theirs.len > 0 ? ": " : ".");
    } else if (theirs.len == 0) {
        buffer_printf(&message, "The upstream failed with status %d, and gave no reason.",
                      verdict->status);
    }
    buffer_append(&message, buffer_bytes(&theirs));
    summary.message = buffer_bytes(&message);
    summary.openai_type = names_of(verdict->class == CLASS_QUOTA ? 402 : summary.status)->openai;

    open_error(family, &summary, out);
    if (family == FAMILY_GEMINI)
        write_google_details(summary.code, verdict->hint_ms, out);
    else if (family != FAMILY_ANTHROPIC)
        emit_raw(out, "param", BYTES("null"));
    buffer_append_text(out, "}}");
    buffer_free(&theirs);
    buffer_free(&message);
}

bool envelope_fits(enum api_family family, const struct verdict *verdict, struct bytes body)
{
    enum { ERROR, TYPE, CODE, MESSAGE, ALL };
    static const char *const names[ALL] = {"error", "type", "code", "message"};
    struct bytes outer[ALL];
    struct bytes error[ALL];
    if (scan_members(body, names, ALL, outer) != SCAN_OK ||
        scan_members(outer[ERROR], names, ALL, error) != SCAN_OK ||
        text_length(error[MESSAGE]) == 0)
        return false;
    bool overflow = verdict->class == CLASS_CONTEXT;
    if (family == FAMILY_ANTHROPIC)
        return scan_string_is(outer[TYPE], "error") && text_length(error[TYPE]) > 0 &&
               (!overflow || scan_string_is(error[TYPE], "request_too_large") ||
                bytes_find_caseless(error[MESSAGE], "prompt is too long") ||
                bytes_find_caseless(error[MESSAGE], "exceed context limit"));
    if (family == FAMILY_GEMINI)
        return is_error_status(error[CODE]) &&
               (!overflow || bytes_find_caseless(error[MESSAGE], "input token count"));
    return !overflow || scan_string_is(error[CODE], OVERFLOW_CODE);
}
