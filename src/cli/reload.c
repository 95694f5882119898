/* `breakwater reload`: has a running daemon read its config again, and says how that went. */
#include "cli/admin_client.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

enum { TOKEN_TRIES = 50, TOKEN_PAUSE_NS = 100 * 1000 * 1000 };

/* The file may hold a new admin.token, which the daemon does not know until it has reloaded.
 * systemd names the daemon to its ExecReload, so a signal can bring that about. */
static void introduce_new_token(const struct options *options)
{
    int64_t daemon = 0;
    if (!bytes_to_int(bytes_of(getenv("MAINPID")), &daemon) || daemon < 1 || daemon > INT32_MAX ||
        !admin_refuses_token(options) || kill((pid_t)daemon, SIGHUP) != 0)
        return;
    for (int tries = 0; tries < TOKEN_TRIES && admin_refuses_token(options); tries++)
        nanosleep(&(struct timespec){.tv_nsec = TOKEN_PAUSE_NS}, NULL);
}

int command_reload(const struct options *options)
{
    introduce_new_token(options);
    json_t *answer = NULL;
    int status = admin_post(options, "/reload", "{}", "reloaded", &answer);
    if (status != EXIT_FINE)
        return status;
    struct buffer text = {0};
    buffer_append_text(&text, "Reloaded.\n");
    return admin_print(options, answer, &text);
}
