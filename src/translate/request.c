#include "translate/codec.h"
#include "translate/mending.h"
#include "translate/translation.h"

bool translate_is_needed(const struct translation_order *order)
{
    const struct codec *codec = codec_of(order->from);
    const struct target *target = order->target;
    if (order->from != order->to)
        return true;
    if (!codec->mend)
        return false;
    return order->moved || order->strip_reasoning || target->note || target->drop_tools.count > 0 ||
           (codec->shows_other_targets && codec->shows_other_targets(order));
}

static struct translation *mend(struct job *job)
{
    struct mending mending;
    mending_start(&mending, job);
    codec_of(job->order->from)->mend(&mending);
    struct translation *answer = NULL;
    if (mending.rewrites_answer && job_goes_on(job))
        answer = translation_new(&(struct conversation){.job = job, .wishes = mending.wishes});
    mending_finish(&mending);
    return answer;
}

static struct translation *translate(struct job *job)
{
    const struct codec *from = codec_of(job->order->from);
    const struct codec *to = codec_of(job->order->to);
    if (!from->read_request || !to->write_request) {
        job_unable(job, "the request", "is in an API that is not translated");
        return NULL;
    }
    struct conversation conversation;
    conversation_start(&conversation, job);
    from->read_request(&conversation);
    if (job_goes_on(job))
        conversation_fit(&conversation);
    if (job_reserve(job, job->order->body.len + job->order->body.len / 8))
        to->write_request(&conversation);
    return job_goes_on(job) ? translation_new(&conversation) : NULL;
}

enum translate_result translate_request(const struct translation_order *order,
                                        struct translated_request *out)
{
    *out = (struct translated_request){.body = {.budget = order->budget}};
    if (order->from == order->to && !codec_of(order->from)->mend)
        return TRANSLATE_UNCHANGED;
    struct job job;
    job_start(&job, order);
    struct translation *answer = order->from != order->to ? translate(&job) : mend(&job);
    enum translate_result result = job_finish(&job, out);
    if (result == TRANSLATE_DONE || result == TRANSLATE_UNCHANGED)
        out->answer = answer;
    else
        translation_free(answer);
    return result;
}
