/* faults.h: the faults that an operator has injected, at most one for each upstream, by its name.
 * Any thread may use it. */
#pragma once
#include "config/config.h"

enum injected_kind { INJECT_ONLY_DELAY, INJECT_STATUS, INJECT_HANG, INJECT_RESET, INJECT_CUT };

struct injected_fault {
    enum injected_kind kind;
    int status;
    int64_t retry_after_ms; /* with a status; 0 for none */
    int64_t cut_after;      /* bytes of the answer's body */
    int64_t delay_ms;       /* comes before all else */
    double rate;            /* the share of attempts that it strikes */
    int64_t until_ms;       /* monotonic */
    uint64_t serial;        /* given by faults_put, from 1 */
};

struct faults *faults_new(void);
void faults_free(struct faults *faults);

/* Replaces any that the upstream has. */
void faults_put(struct faults *faults, const char *upstream, struct injected_fault fault);

/* False when there was none. */
bool faults_remove(struct faults *faults, const char *upstream);

/* False when none is in force. Takes no lock while the table is empty. */
bool faults_find(struct faults *faults, const char *upstream, int64_t now_ms,
                 struct injected_fault *fault);

/* One of the table, expired or not; false past the last. Removing it moves only later ones. */
bool faults_at(struct faults *faults, size_t index, char upstream[NAME_SIZE], int64_t *until_ms);
