/* hold.h: a time before which calls keep away, because an upstream asked one of them to. */
#pragma once
#include "policy/classify.h"
#include "policy/news.h"

/* Zero it to start. */
struct hold {
    int64_t until_ms;
    int64_t set_ms;
    int64_t test_at_ms; /* for a long one: when a call may see whether it was wrong */
    enum attempt_class cause;

    /* For a fleet. */
    int64_t heard_ms;      /* when another replica's word of it came */
    int64_t lifted_ms;     /* when the attempt that proved it wrong started */
    int64_t kept_until_ms; /* until_ms, lifted or not */
    bool untold;
};

/* A longer hold replaces a shorter. */
void hold_extend(struct hold *hold, int64_t length_ms, enum attempt_class cause,
                 int64_t cooldown_ms, int64_t now_ms);

/* Whether it keeps a call away now. While more than max_retry_after_ms of it is left, it lets one
 * through every cooldown, which the caller notes with hold_let_through. */
bool hold_blocks(const struct hold *hold, int64_t max_retry_after_ms, int64_t now_ms);
void hold_let_through(struct hold *hold, int64_t cooldown_ms, int64_t now_ms);

/* An attempt succeeded. If it started after the hold was set, the hold was wrong and ends. */
void hold_note_success(struct hold *hold, int64_t started_ms);

/* Ends it, as of at_ms. */
void hold_lift(struct hold *hold, int64_t at_ms);

/* All but own_key. */
struct hold_news hold_tell(struct hold *hold);
void hold_hear(struct hold *hold, const struct hold_news *news, int64_t cooldown_ms,
               int64_t now_ms);
