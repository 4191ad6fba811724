#include <unistd.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/run_report.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "console/attachment.h"
#include "store/live.h"
#include "store/run_lookup.h"

static gboolean check_attachable(const AjRunReport *run, GError **error)
{
    if (!aj_run_is_started(run->store, run->id))
        return aj_fail(error,
                       "%s did not come from agentjail start, and has its own terminal; for a "
                       "shell in it, run agentjail exec --run %s",
                       run->id, run->id);
    if (aj_run_report_get(run, "program") == NULL)
        return aj_fail(error, "%s has no command; for a shell in it, run agentjail exec --run %s",
                       run->id, run->id);
    return (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) ||
           aj_fail(error,
                   "attach needs a terminal; to read the output, run agentjail log --output %s",
                   run->id);
}

static gboolean has_questions(gpointer data)
{
    const AjRunReport *run = data;

    return aj_run_tell_questions(run->store, run->id, NULL) > 0;
}

static void tell_questions(const AjRunReport *run)
{
    g_autoptr(GHashTable) told = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    aj_run_tell_questions(run->store, run->id, told);
}

int aj_cli_attach(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_auto(AjRunReport) run = { 0 };

    if (!aj_invocation_init(&invocation, arguments, error))
        return AJ_EXIT_FAILED;

    const AjStore *store = &invocation.store;
    g_autofree char *id =
        aj_run_find_running(store, aj_arguments_word(arguments), invocation.project, error);
    if (id == NULL)
        return AJ_EXIT_FAILED;
    aj_run_report_init(&run, store, id, TRUE);
    if (!check_attachable(&run, error))
        return AJ_EXIT_FAILED;

    aj_autofd int control = aj_live_connect(store, id);
    tell_questions(&run);

    AjAttachEnd end =
        control < 0 ? AJ_ATTACH_COMMAND_ENDED
                    : aj_attach(&(AjAttachSetup){ control, has_questions, &run, store, id }, error);
    aj_fd_clear(&control);
    if (end != AJ_ATTACH_DETACHED)
        return end == AJ_ATTACH_FAILED ? AJ_EXIT_FAILED : aj_run_report_end(store, id, arguments);

    const char *name = aj_run_report_get(&run, "name");
    tell_questions(&run);
    aj_say("detached; return with: agentjail attach %s", name != NULL ? name : id);
    return 0;
}
