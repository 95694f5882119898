#include "translate/reading.h"

static void judge_other_field(struct job *job, const struct field_rules *rules, struct bytes key,
                              struct bytes value)
{
    if (scan_is_empty(value) || string_among(key, rules->harmless))
        return;
    if (string_among(key, rules->stateful))
        job_unable_field(job, key, "needs state that only its own provider holds");
    else if (string_among(key, rules->untranslatable))
        job_unable_field(job, key, "has no equal in the target's API");
    else
        job_unable_field(job, key, "unknown field; the target's drop can leave it out");
}

void read_fields(struct job *job, const struct field_rules *rules, struct bytes *values)
{
    for (size_t i = 0; i < rules->carried_count; i++)
        values[i] = NO_BYTES;
    struct bytes key;
    struct bytes value;
    struct scan_cursor walk = scan_object(job->order->body);
    while (job_goes_on(job) && scan_next_member(&walk, &key, &value)) {
        if (!is_given(value) || job_drops_field(job, key))
            continue;
        size_t i = 0;
        while (i < rules->carried_count && !scan_string_is(key, rules->carried[i]))
            i++;
        if (i < rules->carried_count)
            values[i] = value;
        else
            judge_other_field(job, rules, key, value);
    }
    if (walk.status != SCAN_OK)
        job_malformed(job, "the body", "must be a JSON object");
}

struct bytes read_optional_string(struct job *job, const char *field, struct bytes value)
{
    return job_optional(job, field, value, SCAN_STRING) ? value : NO_BYTES;
}

bool read_flag(struct job *job, const char *field, struct bytes value)
{
    return job_optional(job, field, value, SCAN_BOOL) && scan_is_true(value);
}

void read_sampling(struct conversation *conversation, struct bytes temperature, struct bytes top_p)
{
    if (job_optional(conversation->job, "temperature", temperature, SCAN_NUMBER))
        conversation->temperature = temperature;
    if (job_optional(conversation->job, "top_p", top_p, SCAN_NUMBER))
        conversation->top_p = top_p;
}

void read_stop(struct conversation *conversation, const char *field, struct bytes stop)
{
    if (scan_is_empty(stop))
        return;
    conversation->stop = stop;
    conversation->stop_field = field;
    if (scan_kind(stop) == SCAN_STRING || !job_require(conversation->job, field, stop, SCAN_ARRAY))
        return;
    struct bytes item;
    for (struct scan_cursor walk = scan_array(stop); scan_next_item(&walk, &item);)
        if (scan_kind(item) != SCAN_STRING)
            job_malformed(conversation->job, field, "must hold only strings");
}

enum effort read_effort(struct job *job, const char *field, struct bytes value)
{
    enum effort effort = effort_read(value);
    if (job_optional(job, field, value, SCAN_STRING) && effort == EFFORT_UNSET)
        job_unable(job, field, "unknown level");
    return effort;
}
