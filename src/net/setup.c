#include "net/setup.h"

#include "base/alloc.h"

#include <stdlib.h>

static void setup_free(void *thing)
{
    struct network_setup *setup = thing;
    tls_profiles_free(setup->profiles);
    SSL_CTX_free(setup->server_tls);
    free(setup);
}

const struct network_setup *network_setup_load(const struct config *config,
                                               const struct network_setup *earlier,
                                               struct buffer *errors)
{
    struct network_setup *setup = alloc_zeroed(1, sizeof *setup);
    config_attach(config, setup_free, setup);
    setup->config = config;
    setup->profiles = tls_profiles_new(config, earlier ? earlier->profiles : NULL, errors);
    if (config->tls.cert)
        setup->server_tls = tls_server_context(&config->tls, errors);
    return setup->profiles && (!config->tls.cert || setup->server_tls) ? setup : NULL;
}
