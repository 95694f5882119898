/* files.h: loads a config from files that exist only in memory. Meanwhile no real file can be
 * reached, whatever the config names: fuzz.mk has the linker send those calls here. */
#pragma once

#include "config/config.h"

/* The config is /fuzz/breakwater.yaml. Every other name directly in /fuzz holds `beside`. */
struct config *load_from_memory(struct bytes yaml, struct bytes beside, char *const *environment,
                                struct buffer *errors);
/* For a config that must load. */
const struct config *load_fixture(const char *yaml);
