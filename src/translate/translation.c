#include "translate/translate.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

void translation_free(struct translation *translation)
{
}
const char *translation_problem(const struct translation *translation)
{
    return "no translation between these APIs";
}
enum translation_status translation_whole(struct translation *translation, struct bytes body,
                                          struct buffer *out)
{
    return TRANSLATION_BROKEN;
}
enum translation_status translation_event(struct translation *translation,
                                          const struct stream_event *event, struct buffer *out)
{
    return TRANSLATION_BROKEN;
}
enum translation_status translation_end(struct translation *translation, const struct usage *usage,
                                        struct buffer *out)
{
    return TRANSLATION_BROKEN;
}
int64_t translation_next_sequence(const struct translation *translation)
{
    return 0;
}
