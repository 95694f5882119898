#include "translate/codec.h"

static const struct codec codecs[DIALECT_COUNT] = {
    [DIALECT_CHAT] = {chat_read_request, chat_write_request, chat_read_whole, chat_read_event,
                      &chat_writer, chat_mend, chat_shows_other_targets},
    [DIALECT_RESPONSES] = {responses_read_request, responses_write_request, responses_read_whole,
                           responses_read_event, &responses_writer, responses_mend,
                           responses_shows_other_targets},
    [DIALECT_MESSAGES] = {messages_read_request, messages_write_request, messages_read_whole,
                          messages_read_event, &messages_writer, messages_mend,
                          messages_shows_other_targets},
    [DIALECT_GEMINI] = {.mend = gemini_mend},
};

const struct codec *codec_of(enum dialect dialect)
{
    return &codecs[dialect];
}
