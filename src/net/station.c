#include "net/station.h"

#include "net/curl_transport.h"
#include "net/process.h"

bool station_init(struct station *station, const struct tls_profiles *profiles,
                  struct offload_pool *pool, struct buffer *errors)
{
    /* Checked first, because libevent ends the process when it finds none. */
    if (!process_is_short_of_descriptors()) {
        loop_init(&station->loop);
        if (mailbox_init(&station->mailbox, &station->loop)) {
            station->offload = offload_client(pool, &station->mailbox);
            station->runtime = (struct runtime){
                .clock = &station->loop.clock,
                .transport = curl_transport_new(&station->loop, profiles),
                .offload = &station->offload.offload,
            };
            return true;
        }
        loop_free(&station->loop);
    }
    buffer_append_text(errors, "too few file descriptors to start. Raise `ulimit -n` (LimitNOFILE "
                               "under systemd), or lower `workers`.\n");
    return false;
}

void station_settle(struct station *station)
{
    clock_run_due(&station->loop.clock);
    while (station->offload.unfinished > 0)
        loop_turn(&station->loop);
}

void station_free(struct station *station)
{
    curl_transport_free(station->runtime.transport);
    mailbox_free(&station->mailbox);
    loop_free(&station->loop);
}
