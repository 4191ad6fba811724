#include "cli/commands/stop.h"

#include <poll.h>
#include <signal.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/run_report.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "store/live.h"
#include "store/run_lookup.h"

enum {
    WAIT_MS = 200,
    /* Together, well over the time that the command gets between SIGTERM and SIGKILL. */
    MAX_WAITS = 50,
};

gboolean aj_stop_run(const AjStore *store, const char *id, GError **error)
{
    /* A supervisor of any version keeps a silent connection open until its run is over. */
    aj_autofd int silent = aj_live_connect(store, id);
    aj_autofd int control = aj_live_connect(store, id);
    struct pollfd waits[] = { { silent, POLLIN, 0 }, { control, POLLIN, 0 } };
    pid_t supervisor = aj_live_supervisor(silent);

    if (silent < 0 || !aj_frame_send(control, &(AjFrame){ .kind = AJ_CONTROL_STOP }, -1, 0))
        return TRUE; /* The run has just ended by itself. */

    for (int count = 0; count <= MAX_WAITS + 1; count++) {
        g_auto(AjFrame) reply = { 0 };
        /* The supervisor may be suspended. Killing it ends the jail too. */
        int signal = count < MAX_WAITS ? SIGCONT : SIGKILL;

        if (poll(waits, G_N_ELEMENTS(waits), WAIT_MS) > 0) {
            if (waits[0].revents != 0)
                return TRUE;
            waits[1].fd = -1;
            if (aj_live_read_reply(store, id, control, &reply) != AJ_LIVE_OTHER_VERSION)
                continue;
            aj_say("%s belongs to another version of agentjail; ending it with a signal", id);
            signal = SIGTERM;
        }
        if (supervisor > 0)
            kill(supervisor, signal);
    }
    return aj_fail(error, "%s does not end; kill its agentjail process", id);
}

int aj_cli_stop(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init(&invocation, arguments, error))
        return AJ_EXIT_FAILED;

    g_autofree char *id = aj_run_find_running(&invocation.store, aj_arguments_word(arguments),
                                              invocation.project, error);
    if (id == NULL || !aj_stop_run(&invocation.store, id, error))
        return AJ_EXIT_FAILED;
    /* Any other run prints its summary itself. */
    if (arguments->json || aj_run_is_started(&invocation.store, id))
        aj_run_report_end(&invocation.store, id, arguments);
    return 0;
}
