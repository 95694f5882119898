/* reload_report.h: how reloads have gone, for those who show it. */
#pragma once
#include "base/bytes.h"

struct reload_report {
    int64_t applied;
    int64_t refused;
    int64_t loaded_wall_ms; /* when the config in force was */
    int64_t configs;        /* that one, and those that calls are still finishing on */
    struct bytes errors;    /* of the latest, a line each; borrowed for this turn of the loop */
};
