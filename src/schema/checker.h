/* checker.h: one check of one text. It runs once in silence, stopping at the first fault, and if
 * there is one a second time to explain. */
#pragma once
#include "schema/keywords.h"
#include "schema/schema.h"

struct checker {
    const struct schema *schema;
    struct tree tree;
    struct schema_report *report; /* NULL while it is silent */
    int64_t work;                 /* steps of some 10 ns left; when negative, nothing is decided */
    int depth;
    const struct datum *stuck; /* the value at which the work ran out */
    struct regex_matcher *matcher;
};

/* A rule being applied to a value. */
struct visit {
    struct checker *checker;
    const struct datum *subschema;
    const struct rule *rule;
    const struct datum *value;
    uint8_t *evaluated; /* a bit for each item or member; NULL when nothing will ask */
};

static inline bool checker_spend(struct checker *checker, int64_t work)
{
    return (checker->work -= work) >= 0;
}

/* Whether there is a point in looking further. */
static inline bool checker_goes_on(const struct checker *checker, bool valid)
{
    return checker->work >= 0 &&
           (valid || (checker->report && checker->report->count < SCHEMA_FAULTS_MAX));
}

/* check.c */

bool checker_apply(struct checker *checker, const struct datum *subschema,
                   const struct datum *value, uint8_t *evaluated);

/* In silence, and adding to evaluated only if the value is valid. */
bool checker_try(struct checker *checker, const struct datum *subschema, const struct datum *value,
                 uint8_t *evaluated);

/* datum_member, paid for. */
const struct datum *checker_member(struct checker *checker, const struct datum *object,
                                   const struct datum *name);

bool checker_matches(struct checker *checker, const struct datum *pattern,
                     const struct datum *string);

/* check_parts.c: the keywords that look into arrays and objects. True for any other. */
bool visit_parts(const struct visit *visit, enum keyword keyword, const struct datum *operand);

/* faults.c: these return false, and do nothing else while the checker is silent. */

/* Adds a fault at place, or at its member of that name. Frees both buffers. */
bool checker_fault(struct checker *checker, const struct datum *place, const struct datum *name,
                   struct buffer *problem, struct buffer *expected);

/* The value itself breaks that keyword. */
bool fault_in_value(const struct visit *visit, enum keyword keyword);

/* because, if given, is the field whose presence asks for it. */
bool fault_missing(const struct visit *visit, const struct datum *name,
                   const struct datum *because);

/* The nth item or member is one that keyword, being false, does not allow. */
bool fault_surplus(const struct visit *visit, enum keyword keyword, size_t n);

bool fault_in_name(const struct visit *visit, const struct datum *name);
bool fault_repeated(const struct visit *visit, size_t first, size_t second);
bool fault_contains(const struct visit *visit, uint32_t found, uint32_t least, uint32_t most);
bool fault_ambiguous(const struct visit *visit, const struct datum *first,
                     const struct datum *second);

/* branches.c: the value fits none of these. */
bool fault_no_branch(const struct visit *visit, const struct datum *branches);

/* words.c. Each stops once out is too long for a fault. */

/* "an integer of at least 1". For a subschema with no type, kind says which to speak of. */
void words_for_schema(struct checker *checker, const struct datum *subschema, enum scan_kind kind,
                      struct buffer *out);

/* "is 3", "is an array"; with only_kind, "is a number". */
void words_for_value(const struct datum *value, bool only_kind, struct buffer *out);

/* "`a`, `b` and `c`", from a list of names or an object's keys. */
void words_for_names(const struct datum *names, struct buffer *out);
