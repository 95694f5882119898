/* blocks.h: how readers fill a translation's blocks, and how those reach the writer. Arguments
 * called value are JSON of the target's, which may be absent or of the wrong kind. */
#pragma once
#include "translate/translation.h"

/* Goes on with the last block if that is of this kind and unfinished, or else begins one. */
void blocks_add_text(struct translation *translation, enum block_kind kind, struct bytes span);

/* For a copy of text that may have come in pieces, itself given span by span from *mark on. Adds
 * what goes beyond the pieces, if it has begun with all of them. kind is not reasoning. */
void blocks_complete_text(struct translation *translation, struct text_mark *mark,
                          enum block_kind kind, struct bytes span);

/* The text of the reasoning under way, as a span; empty when there is none. */
struct bytes blocks_reasoning_text(const struct translation *translation);

/* Ends the reasoning under way. state is the JSON object that the target wants back, or nothing;
 * it may be in the scratch buffer. State with no text before it is a block of its own. */
void blocks_end_reasoning(struct translation *translation, struct bytes state);

struct block *blocks_begin_call(struct translation *translation);

/* The first id and the first name that a call is given stay. */
void blocks_name_call(struct translation *translation, struct block *block, struct bytes id_value,
                      struct bytes name_value);

/* value is a string with more of the JSON text, or the arguments themselves. */
void blocks_add_arguments(struct translation *translation, struct block *block, struct bytes value);

/* value is all of the arguments: adds what has not come in pieces. */
void blocks_complete_arguments(struct translation *translation, struct block *block,
                               struct bytes value);

/* Gives the writer all that it can have now; at_end, all that there is. */
void blocks_advance(struct translation *translation, bool at_end);

void blocks_free(struct translation *translation);
