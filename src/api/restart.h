/* restart.h: notices a stream that begins again from the top, in an API that has no opening event
 * to give it away.
 *
 * A new id proves nothing: some servers give each chunk one, and a gateway that runs tools or picks
 * up a cut answer goes on under another. So the first words must come again too. */
#pragma once
#include "base/bytes.h"

enum { RESTART_PROOF = 32 }; /* bytes of text, as written */

/* Zero it to start. */
struct restart {
    enum {
        RESTART_UNSUSPECTED,
        RESTART_NEW_ID, /* the chunk at hand is the first with it */
        RESTART_REPEATING,
        RESTART_FOUND,
        RESTART_RULED_OUT,
    } phase;
    uint64_t id;     /* a hash */
    bool id_lasted;  /* for more than one chunk */
    bool spoke_once; /* only its latest chunk had text */
    uint8_t said;
    uint8_t repeated;
    char first_words[RESTART_PROOF];
};

/* id is a chunk's, as JSON. Returns whether that chunk's texts are wanted, which few are. */
bool restart_note_id(struct restart *restart, struct bytes id);

/* text is any of the model's own words, in the order of their coming. */
void restart_note_text(struct restart *restart, struct bytes text);
