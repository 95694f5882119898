/* alert_turns.h: lets one replica of a fleet tell of each alert. Redis keeps who is posting it, for
 * a few seconds, and then what was told. One thread uses it, and asks one thing at a time. */
#pragma once
#include "policy/alerts.h"
#include "state/redis.h"

enum { ALERT_TURN_MS = 20000 };

enum turn { TURN_OURS, TURN_ANOTHERS, TURN_TOLD };

/* redis must outlive it. Freeing waits for what was asked. */
struct alert_turns *alert_turns_new(struct redis *redis);
void alert_turns_free(struct alert_turns *turns);

/* Each starts an exchange, and needs alert_turns_busy to be false. receiver tells URLs apart. */
void alert_turns_claim(struct alert_turns *turns, uint64_t receiver, const struct alert_list *list);
void alert_turns_note_told(struct alert_turns *turns, uint64_t receiver,
                           const struct alert_list *list);

bool alert_turns_busy(const struct alert_turns *turns);

/* Of the alert at that place in the latest claim. Without an answer from Redis every turn is ours:
 * twice is better than never. */
enum turn alert_turns_result(const struct alert_turns *turns, size_t index);
