/* trouble.h: what is wrong with an upstream in a way that needs a person. Nothing that a client can
 * cause by itself is a trouble. Prometheus's alerts and notify.url's are both views of these. */
#pragma once
#include "policy/ledger.h"

/* In the order of telling: no number of clients' model names can hide the first two. */
enum trouble_kind {
    TROUBLE_KEY_REFUSED,
    TROUBLE_QUOTA_SPENT,
    TROUBLE_MODEL_RETIRED,
    TROUBLE_BREAKER_OPEN,
};

const char *trouble_kind_name(enum trouble_kind kind);

enum {
    TROUBLES_MAX = 256,                /* of one upstream, apart from its breakers */
    TROUBLE_SHOWN_OVER_MS = 60 * 1000, /* so that the briefest is still seen by a scrape */
};

struct trouble {
    enum trouble_kind kind;
    char model[MODEL_SIZE]; /* empty for a key, or a whole upstream; may be a client's text */
    uint64_t key_id;        /* 0 unless it is about a key */
    bool injected;
    int64_t since_ms; /* monotonic */
    int64_t seen_ms;  /* its latest failure */
    int64_t over_ms;  /* 0 while it stands */
};

static inline bool trouble_is_of_key(const struct trouble *trouble)
{
    return trouble->kind == TROUBLE_KEY_REFUSED || trouble->kind == TROUBLE_QUOTA_SPENT;
}

/* One upstream's. Zero it to start. */
struct troubles {
    struct trouble *items;
    size_t count;
};

/* What the step of a finished attempt does not say of it. */
struct circumstances {
    uint64_t key_id; /* 0 when none was sent */
    bool own_key;
    bool lookup;
    bool runs_model;          /* rather than fetching a file, say, or a path that we do not know */
    bool model_named;         /* by the target, rather than by the client */
    bool model_answered;      /* before now */
    uint64_t answered_key_id; /* under which it last did */
};

void troubles_note(struct troubles *troubles, const struct step *step,
                   const struct circumstances *circumstances, int64_t now_ms);

/* Drops those that have been over for TROUBLE_SHOWN_OVER_MS. */
void troubles_sweep(struct troubles *troubles, int64_t now_ms);
void troubles_free(struct troubles *troubles);

/* How far the subject of a trouble is known to exist. */
enum footing {
    FOOTING_CONFIGURED,
    FOOTING_ANSWERED, /* a model that clients name, and that has answered */
    FOOTING_NONE,     /* one that never has: perhaps a typo */
};

/* Whether it has gone so long without a failure that nobody needs its subject any more. Such a one
 * would otherwise stand for ever, since only a success ends it. cooldown_ms is the breaker's. */
bool trouble_has_lapsed(const struct trouble *trouble, enum footing footing, int64_t cooldown_ms,
                        int64_t now_ms);

/* A trouble with its upstream, for those who show it. */
struct sighting {
    struct trouble trouble;
    char upstream[NAME_SIZE];
    int key; /* its place in a pool, from 1; 0 without a pool */
};

/* Zero it to start; free items. */
struct sightings {
    struct sighting *items;
    size_t count;
    size_t capacity;
};

void sightings_add(struct sightings *sightings, const struct sighting *sighting);

/* Up to now, or to its end. */
int64_t trouble_length_ms(const struct trouble *trouble, int64_t now_ms);
