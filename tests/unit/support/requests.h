/* requests.h: sends request bodies through translate_request. So that they can be read, texts given
 * to these functions have ' for ", and ` for \". */
#pragma once
#include "translate/translate.h"

/* Only from is required. Lists have spaces between their words. */
struct trip {
    enum dialect from;
    enum dialect to;    /* none: the client's */
    const char *model;  /* none: one of which nothing is known */
    const char *preset; /* of the target's upstream */
    /* The model of a route's first target, of the client's API, from which the request moved. */
    const char *moved_from;
    const char *fallback; /* the model of a second target, to which it did not */
    const char *note;
    const char *drop;
    const char *drop_tools;
    const struct pair *set;
    bool stream;
    bool strip_reasoning;
    struct reasoning_store *store;
    size_t memory; /* 0: plenty */
};

#define TRIP(from_, ...) (&(struct trip){.from = DIALECT_##from_, __VA_ARGS__})
#define ACROSS(from_, to_, ...) TRIP(from_, .to = DIALECT_##to_, __VA_ARGS__)

/* The order and the JSON are valid until the next call of their function. */
const struct translation_order *trip_order(const struct trip *trip, struct bytes body);
struct bytes trip_json(const char *text);

/* Returns the result, and puts the new body or the problem in out. Fails the test if a body is no
 * JSON object, or if memory stays charged. */
enum translate_result trip_run(const struct trip *trip, struct bytes body, struct buffer *out);

/* A seal of json by the trip's target, valid until the next call. */
const char *trip_seal(const struct trip *trip, const char *json);

enum trip_check { BECOMES, HOLDS, LACKS, SKIPS, IS_MALFORMED, STAYS };
void trip_check(const struct trip *trip, const char *body, enum trip_check check, const char *text,
                const char *file, int line);

/* text is the whole new body, a part of it, or how the problem begins. */
#define assert_trip(trip, body, check, text) trip_check(trip, body, check, text, __FILE__, __LINE__)
