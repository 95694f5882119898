/* endpoint.h: what a request's method and path say by themselves. Private to api/. */
#pragma once
#include "api/request.h"

/* The texts are parts of the path, still encoded. */
struct place {
    enum endpoint endpoint;
    enum dialect dialect;
    enum api_family family; /* FAMILY_HTTP when several APIs have this path */
    bool streams;           /* the path itself asks for a stream */
    struct bytes model;
    struct bytes object;      /* the stored object that it names: "file-abc" */
    struct bytes object_name; /* the same with its collection, as Gemini has it: "files/abc" */
};

struct place place_of(struct bytes method, struct bytes path);
