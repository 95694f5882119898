/* setup.h: what the ports and transports read from disk for one config. */
#pragma once
#include "net/tls.h"

/* It belongs to its config, and is never changed. */
struct network_setup {
    const struct config *config;
    struct tls_profiles *profiles;
    SSL_CTX *server_tls; /* optional */
};

/* earlier is optional. NULL, with the causes appended to errors, when a file will not do. */
const struct network_setup *network_setup_load(const struct config *config,
                                               const struct network_setup *earlier,
                                               struct buffer *errors);
