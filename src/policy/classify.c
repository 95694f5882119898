/* Judges an answer that reports an error. A model API's statuses mislead, so its codes come first,
 * then its words, and the status last. */
#include "policy/classify.h"

#include "base/alloc.h"
#include "base/scan.h"
#include "policy/hint.h"
#include "policy/readings.h"

#include <ctype.h>

enum {
    WORDS_MAX = 1024,
    /* Further in, a message may be quoting the prompt. */
    OWN_WORDS_MAX = 400,
    DAY_MS = 24 * 3600 * 1000,
};

#define UNDECIDED CLASS_OK

struct sign {
    const char *text;
    enum attempt_class class;
};

/* Globs, in lower case. */
static const struct sign telling_codes[] = {
    {"context_length_exceeded", CLASS_CONTEXT},
    {"exceed_context_size_error", CLASS_CONTEXT},
    {"request_too_large", CLASS_CONTEXT},
    {"insufficient_quota", CLASS_QUOTA},
    {"credit_balance_exhausted", CLASS_QUOTA},
    {"*_spend_limit_exceeded", CLASS_QUOTA},
    {"*_spend_limit_reached", CLASS_QUOTA},
    {"*usage_limit_exceeded", CLASS_QUOTA},
    {"billing_*", CLASS_QUOTA},
    {"openrouter_in_flight_budget", CLASS_RATE_LIMIT},
    {"invalid_api_key", CLASS_AUTH},
    {"api_key_invalid", CLASS_AUTH},
    {"model_not_found", CLASS_NOT_FOUND},
    {"model_decommissioned", CLASS_NOT_FOUND},
    {"deploymentnotfound", CLASS_NOT_FOUND},
    {"invalid_model", CLASS_NOT_FOUND},
    {"content_policy_violation", CLASS_FILTERED},
    {"content_filter", CLASS_FILTERED},
    {"invalid_prompt", CLASS_FILTERED},
    {"moderation_blocked", CLASS_FILTERED},
    {"responsibleaipolicyviolation", CLASS_FILTERED},
    {"tool_use_failed", CLASS_INVALID_ANSWER},
};

/* Codes that say no more than a status would: for an error that came without one. */
static const struct {
    const char *code;
    int status;
} status_codes[] = {
    {"invalid_request*", 400},
    {"invalid_argument", 400},
    {"failed_precondition", 400},
    {"invalid_image*", 400},
    {"invalid_encrypted_content", 400},
    {"authentication_error", 401},
    {"unauthenticated", 401},
    {"permission_*", 403},
    {"not_found*", 404},
    {"rate_limit*", 429},
    {"ratelimit*", 429},
    {"too_many_requests", 429},
    {"slow_down", 429},
    {"resource_exhausted", 429},
    {"throttling*", 429},
    {"api_error", 500},
    {"server_error", 500},
    {"internal*", 500},
    {"unavailable", 503},
    {"server_is_overloaded", 503},
    {"service_unavailable*", 503},
    {"insufficient_system_resource", 503},
    {"timeout_error", 504},
    {"deadline_exceeded", 504},
    {"overloaded_error", 529},
};

static const struct sign telling_words[] = {
    {"maximum context length", CLASS_CONTEXT},
    {"maximum prompt length", CLASS_CONTEXT},
    {"exceeds the context", CLASS_CONTEXT},
    {"exceeds the available context", CLASS_CONTEXT},
    {"exceed context limit", CLASS_CONTEXT},
    {"than the context length", CLASS_CONTEXT},
    {"than the model's context length", CLASS_CONTEXT},
    {"context size has been exceeded", CLASS_CONTEXT},
    {"context length exceeded", CLASS_CONTEXT},
    {"prompt is too long", CLASS_CONTEXT},
    {"input is too long", CLASS_CONTEXT},
    {"exceeds the maximum number of tokens", CLASS_CONTEXT},
    {"the input token count", CLASS_CONTEXT},
    {"reduce the length of the messages", CLASS_CONTEXT},
    {"too large for model with", CLASS_CONTEXT},
    /* Larger than a whole minute's allowance: under a 429, but no wait will help. */
    {"request too large for", CLASS_CONTEXT},
    {"credit balance is too low", CLASS_QUOTA},
    {"reached your specified", CLASS_QUOTA},
    {"credits are depleted", CLASS_QUOTA},
    {"insufficient balance", CLASS_QUOTA},
    {"api key not valid", CLASS_AUTH},
    {"api key expired", CLASS_AUTH},
    {"not a valid model id", CLASS_NOT_FOUND},
    {"model not exist", CLASS_NOT_FOUND},
    {"model identifier is invalid", CLASS_NOT_FOUND},
    {"content exists risk", CLASS_FILTERED},
    {"content filtering policy", CLASS_FILTERED},
};

/* Refusals of signed or encrypted reasoning: both fragments appear. */
static const char *const reasoning_words[][2] = {
    {"signature", "thinking"},          {"redacted_thinking", "invalid"},
    {"thinking", "cannot be modified"}, {"encrypted content", "could not be"},
    {"thought signature", "corrupted"}, {"thought signature", "not valid"},
    {"item with id 'rs_", "not found"},
};

static enum attempt_class class_of_status(int status)
{
    if (status == 429 || status == 498)
        return CLASS_RATE_LIMIT;
    if (status == 408 || status == 425 || (status >= 502 && status <= 504) ||
        (status >= 520 && status <= 530))
        return CLASS_UNAVAILABLE;
    if (status == 401)
        return CLASS_AUTH;
    return status >= 500 ? CLASS_SERVER : CLASS_BAD_REQUEST;
}

static bool code_matches(struct bytes code, const char *pattern)
{
    char lower[CODE_SIZE];
    bytes_store(lower, sizeof lower, code);
    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return bytes_match_glob(bytes_of(lower), pattern);
}

static enum attempt_class class_of_codes(const struct error_body *error)
{
    for (size_t c = 0; c < error->code_count; c++)
        for (size_t i = 0; i < COUNT_OF(telling_codes); i++)
            if (code_matches(error->codes[c], telling_codes[i].text))
                return telling_codes[i].class;
    return UNDECIDED;
}

static enum attempt_class class_of_words(struct bytes words)
{
    for (size_t i = 0; i < COUNT_OF(telling_words); i++)
        if (bytes_find_caseless(words, telling_words[i].text))
            return telling_words[i].class;
    return UNDECIDED;
}

/* 0 when the body does not tell. */
static int status_in_body(const struct error_body *error)
{
    for (size_t c = 0; error->status == 0 && c < error->code_count; c++)
        for (size_t i = 0; i < COUNT_OF(status_codes); i++)
            if (code_matches(error->codes[c], status_codes[i].code))
                return status_codes[i].status;
    return error->status;
}

static int usual_status(enum attempt_class class)
{
    switch (class) {
    case CLASS_QUOTA:
    case CLASS_RATE_LIMIT:
        return 429;
    case CLASS_AUTH:
        return 401;
    case CLASS_NOT_FOUND:
        return 404;
    case CLASS_CONTEXT:
    case CLASS_FILTERED:
        return 400;
    default:
        return 502;
    }
}

static bool is_daily_limit(const struct error_body *error, struct bytes words, int64_t hint_ms)
{
    struct scan_cursor cursor = scan_array(error_body_detail(error, "violations"));
    for (struct bytes violation; scan_next_item(&cursor, &violation);) {
        struct bytes quota = scan_member(violation, "quotaId");
        if (bytes_find(quota, BYTES("PerDay")) || bytes_find(quota, BYTES("Daily")))
            return true;
    }
    return hint_ms >= DAY_MS || bytes_find_caseless(words, "per-day") ||
           bytes_find_caseless(words, "per day");
}

static enum attempt_class class_of_forbidden(const struct error_body *error, struct bytes words)
{
    /* A page, and not the API, has turned us away: a firewall that says nothing of the key. */
    if (error->from_cloudflare || (!error->is_json && error->text.len == 0))
        return CLASS_UNAVAILABLE;
    if (scan_member(error->metadata, "flagged_input").len > 0 ||
        bytes_find_caseless(words, "flagged"))
        return CLASS_FILTERED;
    return CLASS_AUTH;
}

static enum attempt_class class_of_model_status(const struct verdict *verdict,
                                                const struct error_body *error, struct bytes words)
{
    int status = verdict->status;
    if (status == 402)
        return verdict->hint_ms == NO_HINT ? CLASS_QUOTA : CLASS_RATE_LIMIT;
    if (status == 403)
        return class_of_forbidden(error, words);
    if (status == 404 || status == 410)
        return CLASS_NOT_FOUND;
    if (status == 413)
        return CLASS_CONTEXT;
    if (class_of_status(status) != CLASS_RATE_LIMIT && status_in_body(error) != 429)
        return class_of_status(status);
    return is_daily_limit(error, words, verdict->hint_ms) ? CLASS_QUOTA : CLASS_RATE_LIMIT;
}

static bool refuses_reasoning(const struct error_body *error, struct bytes words)
{
    for (size_t i = 0; i < COUNT_OF(reasoning_words); i++)
        if (bytes_find_caseless(words, reasoning_words[i][0]) &&
            bytes_find_caseless(words, reasoning_words[i][1]))
            return true;
    return error->code_count > 0 && bytes_is(error->codes[0], "invalid_encrypted_content");
}

static bool is_identifier(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isalnum((unsigned char)text.data[i]) && !strchr("_.-", text.data[i]))
            return false;
    return text.len < CODE_SIZE;
}

static void judge_model_error(const struct evidence *evidence, const struct error_body *error,
                              struct verdict *verdict)
{
    struct buffer text = {0};
    error_body_words(error, WORDS_MAX, &text);
    struct bytes words = bytes_take(buffer_bytes(&text), OWN_WORDS_MAX);
    if (verdict->hint_ms == NO_HINT)
        verdict->hint_ms = hint_from_body(error, buffer_bytes(&text));
    if (error->code_count > 0 && is_identifier(error->codes[0]))
        bytes_store(verdict->code, sizeof verdict->code, error->codes[0]);

    enum attempt_class told = class_of_codes(error);
    if (told == UNDECIDED)
        told = class_of_words(words);
    if (evidence->status < 400) {
        int stated = told == CLASS_QUOTA && error->status == 0 ? 0 : status_in_body(error);
        verdict->status = stated ? stated : usual_status(told);
    }
    if (told == UNDECIDED) {
        verdict->class = class_of_model_status(verdict, error, words);
    } else {
        verdict->class = told;
        /* Servers advise by the status, which is just what misled here. */
        verdict->advice = verdict->advice == ADVICE_RETRY ? ADVICE_NONE : verdict->advice;
    }
    verdict->foreign_reasoning =
        (verdict->class == CLASS_BAD_REQUEST || verdict->class == CLASS_NOT_FOUND) &&
        refuses_reasoning(error, words);
    buffer_free(&text);
}

static bool was_plainly_refused(const struct evidence *evidence, const struct verdict *verdict)
{
    int status = evidence->status;
    enum health_effect health = class_rule(verdict->class)->health;
    return status == 429 || status == 408 || status == 425 || status == 401 || status == 403 ||
           (status == 503 && headers_get(evidence->headers, "retry-after").len > 0) ||
           (!evidence->tool && status >= 400 && status < 500 &&
            (health == HEALTH_BENCH || health == HEALTH_HOLD));
}

struct verdict classify_error(const struct evidence *evidence)
{
    struct verdict verdict = {
        .class = class_of_status(evidence->status),
        .status = evidence->status,
        .hint_ms = hint_from_retry_after(evidence->headers, evidence->wall_ms),
    };
    struct bytes advice = headers_get(evidence->headers, "x-should-retry");
    if (evidence->status >= 400)
        verdict.advice = bytes_is_caseless(advice, "true")    ? ADVICE_RETRY
                         : bytes_is_caseless(advice, "false") ? ADVICE_NO_RETRY
                                                              : ADVICE_NONE;
    struct error_body error = {0};
    if (!evidence->tool) {
        error = error_body_read(evidence->body);
        judge_model_error(evidence, &error, &verdict);
    }
    if (verdict.class == CLASS_RATE_LIMIT && verdict.hint_ms == NO_HINT)
        verdict.hint_ms = hint_from_limits(evidence->headers, &error, evidence->wall_ms);
    verdict.effect = was_plainly_refused(evidence, &verdict) ? EFFECT_NONE : EFFECT_UNKNOWN;
    if (verdict.class == CLASS_AUTH && !evidence->own_key)
        verdict.class = CLASS_BAD_REQUEST;
    return verdict;
}

void error_message(struct bytes body, struct buffer *out)
{
    struct error_body error = error_body_read(body);
    error_body_words(&error, OWN_WORDS_MAX, out);
}
