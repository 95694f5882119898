#include "cli/step_words.h"

#include "cli/admin_client.h"
#include "cli/terminal.h"

#include <inttypes.h>
#include <stdlib.h>

struct phrase {
    const char *name;
    const char *words;
};

static const struct phrase class_phrases[] = {
    {"ok", "answered"},
    {"connect", "could not connect"},
    {"dns", "name not resolved"},
    {"tls", "TLS failed"},
    {"timeout", "timed out"},
    {"reset", "connection lost"},
    {"server", "server error"},
    {"invalid_answer", "invalid answer"},
    {"schema", "an answer that breaks its schema"},
    {"in_progress", "still working on an earlier attempt"},
    {"rate_limit", "rate limited"},
    {"quota", "quota spent"},
    {"auth", "key refused"},
    {"not_found", "not found"},
    {"context", "prompt too large"},
    {"filtered", "refused by a content filter"},
    {"bad_request", "request refused"},
    {"overloaded", "Breakwater was overloaded"},
    {NULL, NULL},
};

static const struct phrase reason_phrases[] = {
    {"backoff", "backing off before the retry"},
    {"hold", "it had asked callers to wait"},
    {"unable", "it cannot take this request"},
    {"settle", "giving a slow write time to land before verifying"},
    {"duplicate", "the same call was already under way"},
    {"bulkhead", "it had no room"},
    {"throttle", "it was near its rate limit"},
    {"allowance", "the tenant or the budget had no room yet"},
    {NULL, NULL},
};

static const struct phrase verified_phrases[] = {
    {"found", "it had taken effect"},
    {"absent", "it had not taken effect"},
    {"cannot_tell", "cannot tell whether it took effect"},
    {NULL, NULL},
};

/* A name with no phrase speaks for itself. */
static const char *words_for(const struct phrase *phrases, const char *name)
{
    for (; phrases->name; phrases++)
        if (strcmp(phrases->name, name) == 0)
            return phrases->words;
    return name;
}

const char *class_words(const char *name)
{
    return words_for(class_phrases, name);
}

static void say_with_cause(struct buffer *out, const char *words, const json_t *step)
{
    const char *detail = member_text(step, "detail");
    const char *code = member_text(step, "code");
    int64_t status = member_int(step, "status");
    say(out, "%s", words);
    /* The detail of an error answer starts with its status and code. */
    if (status > 0 && strtol(detail, NULL, 10) == status) {
        say(out, " (%s)", detail);
    } else {
        if (status > 0)
            say(out, " (%" PRId64 "%s%s)", status, code[0] ? " " : "", code);
        if (detail[0] && strcmp(detail, words) != 0)
            say(out, ": %s", detail);
    }
    if (member_is_true(step, "injected"))
        say(out, " [injected]");
}

void say_result(struct buffer *out, const json_t *step)
{
    say_with_cause(out, class_words(member_text(step, "class")), step);
}

void say_verified(struct buffer *out, const json_t *step)
{
    say_with_cause(out, words_for(verified_phrases, member_text(step, "verified")), step);
}

void say_reason(struct buffer *out, const json_t *step)
{
    const char *words = words_for(reason_phrases, member_text(step, "reason"));
    const char *detail = member_text(step, "detail");
    if (member_is(step, "kind", "earlier"))
        words = "an earlier call left its effect unknown";
    if (member_is(step, "reason", "unable"))
        say(out, "%s: %s", words, detail);
    else
        say(out, "%s", detail[0] ? detail : words);
}
