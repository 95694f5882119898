/* exporter.h: posts batches of spans to otlp.url, one at a time, on the admin port's thread. */
#pragma once
#include "admin/admin.h"
#include "net/network.h"

enum {
    EXPORT_GIVE_UP_MS = 60000, /* for a batch, from its first span */
    EXPORT_FLUSH_MS = 2000,    /* for all that is left at the end */
    EXPORT_CALM_MS = 30000,    /* with no trouble, before the log calls it over */
};

/* Before any call. Both are borrowed. */
struct exporter *exporter_new(const struct admin *admin, const struct runtime *runtime);

/* After admin->config has changed. */
void exporter_reconfigure(struct exporter *exporter);

/* After the last call. It keeps a job away from the runtime's offload until it has flushed. */
void exporter_stop(struct exporter *exporter);
void exporter_free(struct exporter *exporter);
