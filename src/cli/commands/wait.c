#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/run_report.h"
#include "common/error.h"
#include "store/run_lookup.h"

int aj_cli_wait(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init(&invocation, arguments, error))
        return AJ_EXIT_FAILED;

    g_autofree char *id =
        aj_run_find(&invocation.store, aj_arguments_word(arguments), invocation.project, error);
    return id == NULL ? AJ_EXIT_FAILED : aj_run_report_end(&invocation.store, id, arguments);
}
