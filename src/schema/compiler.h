/* compiler.h: what compile.c, which reads keywords, shares with references.c, which links them. */
#pragma once
#include "schema/keywords.h"

/* Where a subschema stands. */
struct scope {
    struct bytes base;            /* the URI that its references start from */
    const struct datum *resource; /* the subschema that has this URI */
    enum draft draft;
};

struct compiler {
    struct schema *schema;
    struct buffer *problem;
    size_t rules;
    size_t regex_bytes;
    struct buffer names;      /* of struct name */
    struct buffer references; /* of struct reference */
};

/* Says what is wrong with culprit, and returns false. */
bool compiler_refuse(struct compiler *compiler, const struct datum *culprit, const char *format,
                     ...) __attribute__((format(printf, 3, 4)));

/* Does nothing for one that is compiled already. */
bool compiler_add_subschema(struct compiler *compiler, const struct datum *subschema,
                            struct scope scope);

/* Notes an object's `$id` and anchors, and makes *scope the one for its keywords. */
bool compiler_add_names(struct compiler *compiler, const struct datum *object, struct scope *scope);

void compiler_add_reference(struct compiler *compiler, const struct datum *text, bool dynamic,
                            struct scope scope);

/* Gives every reference its target, and refuses those that lead round in a circle. */
bool compiler_link(struct compiler *compiler);

void compiler_free(struct compiler *compiler);
