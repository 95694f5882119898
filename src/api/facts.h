/* facts.h: fills in answer_facts from the fields that each API reports. All values are JSON, and
 * may be absent or of the wrong kind. */
#pragma once
#include "api/answer.h"

/* Keeps the first id that it is given. */
void facts_note_id(struct answer_facts *facts, struct bytes id);

/* More output has come, so an earlier count of it is no longer final. */
void facts_add_output(struct answer_facts *facts, size_t bytes);

/* Chat, completions, Responses, embeddings and images: input includes what was cached. */
void facts_read_openai_usage(struct answer_facts *facts, struct bytes usage);

/* Counts that usage leaves out keep their values. */
void facts_read_anthropic_usage(struct answer_facts *facts, struct bytes usage);

void facts_read_gemini_usage(struct answer_facts *facts, struct bytes usage);

/* Ollama's own API has the two counts at the top of its answer. */
void facts_read_counts(struct answer_facts *facts, struct bytes input, struct bytes output);
