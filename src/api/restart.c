#include "api/restart.h"

#include "base/hash.h"
#include "base/scan.h"

bool restart_note_id(struct restart *restart, struct bytes id)
{
    if (restart->phase >= RESTART_FOUND)
        return false;
    uint64_t hash = scan_is_empty(id) ? 0 : hash_bytes(0, id);
    if (hash == restart->id) {
        restart->id_lasted = hash != 0;
        if (restart->phase == RESTART_NEW_ID)
            restart->phase = RESTART_REPEATING;
    } else if (restart->said == 0) {
        restart->id_lasted = false;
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
    if (!same)
        restart->phase = RESTART_RULED_OUT;
    else if (restart->repeated == restart->said)
        restart->phase = RESTART_FOUND;
}
