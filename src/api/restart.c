#include "api/restart.h"

#include "base/hash.h"
#include "base/scan.h"

/* Blanks that come twice prove nothing, and do no harm. */
static bool said_only_blanks(const struct restart *restart)
{
    const char *words = restart->first_words;
    for (size_t i = 0; i < restart->said; i++) {
        if (words[i] == '\\' && i + 1 < restart->said && strchr("nrt", words[i + 1]))
            i++;
        else if (words[i] != ' ')
            return false;
    }
    return true;
}

bool restart_note_id(struct restart *restart, struct bytes id)
{
    if (restart->phase >= RESTART_FOUND)
        return false;
    uint64_t hash = scan_is_empty(id) ? 0 : hash_bytes(0, id);
    if (hash == restart->id) {
        restart->id_lasted = hash != 0;
        restart->spoke_once = restart->said == 0;
        if (restart->phase == RESTART_NEW_ID)
            restart->phase = RESTART_REPEATING;
    } else if (said_only_blanks(restart)) {
        *restart = (struct restart){0};
    } else {
        bool suspect = restart->phase == RESTART_UNSUSPECTED && restart->id_lasted && hash != 0;
        restart->phase = suspect ? RESTART_NEW_ID : RESTART_RULED_OUT;
    }
    restart->id = hash;
    return restart->phase == RESTART_UNSUSPECTED ? restart->said < RESTART_PROOF
                                                 : restart->phase != RESTART_RULED_OUT;
}

void restart_note_text(struct restart *restart, struct bytes text)
{
    if (text.len == 0 || restart->phase >= RESTART_FOUND)
        return;
    if (restart->phase == RESTART_UNSUSPECTED) {
        text = bytes_take(text, RESTART_PROOF - restart->said);
        memcpy(restart->first_words + restart->said, text.data, text.len);
        restart->said += (uint8_t)text.len;
        return;
    }
    text = bytes_take(text, restart->said - restart->repeated);
    bool same = memcmp(restart->first_words + restart->repeated, text.data, text.len) == 0;
    restart->repeated += (uint8_t)text.len;
    /* A first token may well come twice, as in "##", and an id that is made from the clock may
     * change just then. So a lone token counts only behind an opening without text. */
    bool lacks_opening =
        restart->phase == RESTART_NEW_ID && restart->spoke_once && restart->said < RESTART_PROOF;
    if (!same || lacks_opening)
        restart->phase = RESTART_RULED_OUT;
    else if (restart->repeated == restart->said)
        restart->phase = RESTART_FOUND;
}
