/* items.h: the output items that Responses providers have stored. A client may send only their ids,
 * which no other target could read, so a copy is kept for that client. */
#pragma once
#include "translate/translate.h"

/* Whether a request may be answered with items worth keeping. */
bool items_are_stored(const struct translation_order *order);

/* answer is a whole body, or one event. */
void items_remember(const struct watch *watch, struct bytes answer);

/* For an item of a stitched stream, which no upstream holds as the client has it. */
void items_disown(struct reasoning_store *store, uint64_t client, struct bytes item);

/* The answer that the client knows as id was stored as successor. Both are JSON strings. */
void items_note_successor(struct reasoning_store *store, uint64_t client, struct bytes id,
                          struct bytes successor);
bool items_find_successor(struct reasoning_store *store, uint64_t client, struct bytes id,
                          char successor[STATE_ID_SIZE]);

enum item_holder { HOLDER_UNKNOWN, HOLDER_TARGET, HOLDER_OTHER };

/* Puts the item in json. Of reasoning, only the holder is known. */
enum item_holder items_recall(const struct translation_order *order, struct bytes id,
                              struct buffer *json);

/* Whether the body names an item of another upstream. */
bool items_show_other_holders(const struct translation_order *order);
