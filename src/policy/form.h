/* form.h: the fields of a URL-encoded or multipart form. */
#pragma once
#include "policy/payload.h"

/* Start it with form_open, and end it with form_close. */
struct form {
    /* The current field, decoded; valid until the next. */
    struct bytes name;
    struct bytes head; /* a part's header lines */
    struct bytes value;

    struct bytes rest;
    bool is_upload;
    struct upload upload;
    struct buffer name_text;
    struct buffer value_text;
};

struct form form_open(const struct payload *payload);
bool form_next(struct form *form);
void form_close(struct form *form);

/* Undoes %XX and +. */
void form_decode(struct buffer *out, struct bytes text);
