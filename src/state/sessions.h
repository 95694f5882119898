/* sessions.h: what each of the agents' tasks has used, until it is ended or idles out. A session
 * belongs to one tenant, whose name is empty where there are none. Any thread may ask. */
#pragma once
#include "policy/budget.h"

/* None is ever forgotten to make room: a new one that finds none goes untracked. */
enum { MAX_SESSIONS = 100000 };

struct sessions *sessions_new(const struct budgets *budgets, uint64_t seed);
void sessions_free(struct sessions *sessions);

/* They hold for the open sessions too. */
void sessions_set_budgets(struct sessions *sessions, const struct budgets *budgets);

/* One call's part in a session. Without a session, the functions on it do nothing. */
struct visit {
    struct sessions *sessions;
    struct session *session;
    struct draw reserved;
};

/* tenant_number is below TENANT_NUMBERS. */
struct visit visit_begin(struct sessions *sessions, const char *tenant, size_t tenant_number,
                         struct bytes id, int64_t now_ms);

/* In place of whatever it had reserved. */
struct overrun visit_reserve(struct visit *visit, struct draw draw, int64_t now_ms);

/* The attempt was made. */
void visit_spend(struct visit *visit, int64_t tokens, double cost);
void visit_end(struct visit *visit, bool degraded, int64_t now_ms);

struct session_use {
    int64_t calls;
    int64_t tokens;
    int64_t retries;
    double cost;
    bool degraded; /* any of its answers was */
};

enum session_outcome { SESSION_COMPLETED, SESSION_FAILED, SESSION_ABANDONED, SESSION_OUTCOMES };
const char *session_outcome_name(enum session_outcome outcome);

/* False when there is none. Calls that are still under way count toward it. */
bool sessions_end(struct sessions *sessions, const char *tenant, struct bytes id,
                  enum session_outcome outcome, int64_t now_ms, struct session_use *use);

/* The sum over all tenants' sessions of that id. False when there is none. */
bool sessions_find(struct sessions *sessions, struct bytes id, int64_t now_ms,
                   struct session_use *use);

struct sessions_report {
    struct ended_sessions {
        int64_t count;
        int64_t tokens;
        double cost;
    } ended[SESSION_OUTCOMES][2]; /* and by whether they were degraded */
    int64_t open;
    int64_t untracked_calls;
};

struct sessions_report sessions_report(struct sessions *sessions, int64_t now_ms);
