/* answer_reading.h: what the answer readers share. Values are JSON of the target's, which may be
 * absent or of the wrong kind. */
#pragma once
#include "translate/blocks.h"

/* The type of the event being read, given its member `type`: if that is absent, its name. */
struct bytes read_event_type(const struct translation *translation, struct bytes value);

/* These break the translation at a value of another kind that is not empty, which would be lost. */
void require_kind(struct translation *translation, struct bytes value, enum scan_kind kind);
struct bytes required_text(struct translation *translation, struct bytes value);
struct scan_cursor required_list(struct translation *translation, struct bytes value);

/* Keeps the first name, if it comes before the client has to be told one. */
void read_model(struct translation *translation, struct bytes value);

/* value is any API's word for why an answer stopped; one that we do not know means `otherwise`.
 * A later "done" does not undo "cut short". */
void read_stop_reason(struct translation *translation, struct bytes value, enum stop otherwise);

/* Takes the count of reasoning tokens from any API's usage. */
void read_reasoning_tokens(struct translation *translation, struct bytes usage);

/* As table_set, with a key that need not last. Does nothing when the key is empty. */
void remember(struct table *table, struct bytes key, void *value);

/* An object of this one member, in the scratch buffer. */
struct bytes wrap_state(struct translation *translation, const char *key, struct bytes value);
