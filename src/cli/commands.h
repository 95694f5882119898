/* commands.h: what `breakwater` can be asked to do. Each returns the exit status. */
#pragma once
#include <stdbool.h>

enum { EXIT_FINE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

struct options {
    const char *config_file; /* optional */
    const char *admin;       /* optional: a running daemon's admin address */
    const char *argument;    /* the request id of `why`, an escalation's id, or a route */
    const char *resolution;  /* with `escalations resolve` */
    const char *model;       /* optional, like the next: what a drill asks for */
    const char *api;
    bool json;
    bool live;
};

int command_serve(const struct options *options);
int command_check(const struct options *options);
int command_status(const struct options *options);
int command_reload(const struct options *options);
int command_why(const struct options *options);
int command_drill(const struct options *options);
int command_escalations(const struct options *options);
