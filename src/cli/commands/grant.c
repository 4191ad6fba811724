/* `grant` and `revoke`. */
#include "cli/commands.h"
#include "cli/grant_client.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/fd.h"
#include "store/live.h"
#include "store/run_lookup.h"

static int change(AjArguments *arguments, AjControlKind kind, const char *name, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init(&invocation, arguments, error))
        return AJ_EXIT_FAILED;

    g_autoptr(GPtrArray) rules =
        aj_grant_client_read_options(arguments, &invocation.context, name, error);
    g_autofree char *run = rules == NULL ? NULL
                                         : aj_run_find_running(&invocation.store, arguments->run,
                                                               invocation.project, error);
    if (run == NULL)
        return AJ_EXIT_FAILED;

    aj_autofd int socket = aj_live_connect(&invocation.store, run);
    g_autoptr(GString) body = g_string_new(NULL);

    for (guint i = 0; i < rules->len; i++)
        aj_grant_client_append_rule(body, rules->pdata[i]);
    return aj_grant_client_ask(socket, kind, body, error) ? 0 : AJ_EXIT_FAILED;
}

int aj_cli_grant(AjArguments *arguments, GError **error)
{
    return change(arguments, AJ_CONTROL_GRANT, "grant", error);
}

int aj_cli_revoke(AjArguments *arguments, GError **error)
{
    return change(arguments, AJ_CONTROL_REVOKE, "revoke", error);
}
