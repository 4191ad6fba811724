#include "checkpoint/checkpoint.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/text.h"
#include "host/cgroup.h"
#include "store/homes.h"
#include "store/sweep.h"

static gboolean remove_homes(const AjInvocation *invocation, GError **error)
{
    if (!aj_invocation_check_idle(invocation, error) ||
        !aj_homes_remove(&invocation->store, invocation->project, error))
        return FALSE;
    aj_print("Removed the kept homes of %s.", invocation->project);
    return TRUE;
}

static gboolean remove_checkpoints(const AjInvocation *invocation, GError **error)
{
    if (!aj_invocation_check_idle(invocation, error))
        return FALSE;

    g_autoptr(AjCheckpointStore) store =
        aj_checkpoint_store_find(&invocation->store, invocation->project, error);
    if (store == NULL && (*error)->code == ENOENT)
        g_clear_error(error);
    else if (store == NULL || !aj_checkpoint_store_forget(store, invocation->project, error))
        return FALSE;
    aj_print("Removed the checkpoints of %s.", invocation->project);
    return TRUE;
}

int aj_cli_clean(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init(&invocation, arguments, error) ||
        (arguments->homes && !remove_homes(&invocation, error)) ||
        (arguments->checkpoints && !remove_checkpoints(&invocation, error)))
        return AJ_EXIT_FAILED;

    aj_cgroup_sweep();
    guint logs = aj_store_sweep(&invocation.store, TRUE);
    aj_print("Removed what dead runs left, and %u old log%s.", logs, logs == 1 ? "" : "s");

    guint stores = aj_checkpoint_remove_abandoned(&invocation.store);
    if (stores > 0)
        aj_print("Removed the checkpoints of %u project%s that no longer exist%s.", stores,
                 stores == 1 ? "" : "s", stores == 1 ? "s" : "");
    return 0;
}
