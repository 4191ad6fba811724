#include <poll.h>
#include <signal.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/fd.h"
#include "protocol/message.h"
#include "protocol/question_protocol.h"
#include "store/live.h"
#include "store/runs.h"

enum {
    NUDGE_MS = 200,
    /* Well past the grace that the command gets. */
    MOST_NUDGES = 50,
};

static gboolean stop(const AjStore *store, const char *id, GError **error)
{
    aj_autofd int control = aj_live_connect(store, id);
    AjControlMessage order = { .kind = AJ_CONTROL_STOP };

    if (control < 0 || !aj_message_send(control, &order, sizeof order, -1, 0))
        return TRUE; /* It has just ended by itself. */

    pid_t supervisor = aj_live_supervisor(control);
    for (int nudges = 0; poll(&(struct pollfd){ control, POLLIN, 0 }, 1, NUDGE_MS) == 0; nudges++) {
        if (nudges > MOST_NUDGES)
            return aj_fail(error, "%s does not end; kill its agentjail process", id);
        /* It may be suspended. Killing it takes the jail along. */
        if (supervisor > 0)
            kill(supervisor, nudges < MOST_NUDGES ? SIGCONT : SIGKILL);
    }
    return TRUE;
}

int aj_cli_stop(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init(&invocation, arguments, error))
        return AJ_EXIT_FAILED;

    g_autoptr(GPtrArray) runs = aj_live_runs(&invocation.store);
    const char *id = aj_run_choose(&invocation.store, runs, aj_arguments_word(arguments),
                                   invocation.project, "running jail", error);
    return id != NULL && stop(&invocation.store, id, error) ? 0 : AJ_EXIT_FAILED;
}
