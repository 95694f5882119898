/* scene.h: one thread of the daemon on virtual time, between a made-up client and upstreams. Each
 * attempt takes the input's next part: a status, headers, an empty line and a body. */
#pragma once

#include "../../unit/support/virtual_clock.h"
#include "call/gate.h"
#include "fuzz.h"
#include "net/request_parser.h"
#include "net/transport.h"

extern struct scene {
    struct input *input;
    const struct config *config;
    struct observer *observer;
    struct desk desk;
    struct virtual_clock time;
    struct transport transport;
    struct offload offload;
    int open_transfers;

    /* Of the latest request. */
    struct request_limits limits;
    struct request_parser parser;
    struct exchange exchange;
    int status;
    bool sent_json;
    struct buffer sent;
    bool ended;
    int lines_logged;
    int calls_logged;
} scene;

void scene_start(struct input *input, const char *yaml);
void scene_stop(void);

/* Reads the input's next part as a request. False if it is unfinished. */
bool scene_read_request(void);

/* Returns once that request has been answered, and no call is left. */
void scene_serve(struct request_handler handler);
