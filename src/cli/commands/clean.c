#include "checkpoint/checkpoint.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/text.h"
#include "host/cgroup.h"
#include "store/homes.h"
#include "store/live.h"
#include "store/run_lookup.h"
#include "store/sweep.h"
#include "store/worktrees.h"

/* Returns a jail that uses the homes of `project`. Those of its worktrees use the caches there. */
static char *find_user(const AjStore *store, const char *project)
{
    g_autoptr(GPtrArray) runs = aj_live_runs(store);
    g_autoptr(GPtrArray) checkouts = aj_worktrees_list(store, project);
    const char *running = NULL;

    for (guint i = 0; running == NULL && i < checkouts->len; i++)
        running = aj_run_choose(store, runs, NULL, checkouts->pdata[i], "", NULL);
    return g_strdup(running);
}

static gboolean remove_homes(const AjInvocation *invocation, GError **error)
{
    const AjStore *store = &invocation->store;
    g_autoptr(GPtrArray) orphans = aj_homes_list_orphans(store);
    g_autofree char *running = find_user(store, invocation->project);

    if (running != NULL)
        return aj_fail(error,
                       "a jail is running in this project or a worktree of it; end it with "
                       "agentjail stop %s",
                       running);
    if (!aj_homes_remove(store, invocation->project, error))
        return FALSE;
    aj_print("Removed the kept homes of %s.", invocation->project);

    for (guint i = 0; i < orphans->len; i++) {
        g_autofree char *user = find_user(store, orphans->pdata[i]);

        if (user != NULL)
            continue;
        if (!aj_homes_remove(store, orphans->pdata[i], error))
            return FALSE;
        aj_print("Removed the kept homes of %s, which is gone.", (const char *)orphans->pdata[i]);
    }
    return TRUE;
}

static void tell_of_orphans(const AjStore *store)
{
    g_autoptr(GPtrArray) orphans = aj_homes_list_orphans(store);

    for (guint i = 0; i < orphans->len; i++)
        aj_print("%s is gone; to remove its kept homes and no others: agentjail clean --homes -C ~",
                 (const char *)orphans->pdata[i]);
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

    if (!arguments->homes)
        tell_of_orphans(&invocation.store);
    aj_cgroup_sweep();
    guint logs = aj_store_sweep(&invocation.store, TRUE);
    aj_print("Removed what dead runs left, and %u old log%s.", logs, logs == 1 ? "" : "s");

    guint stores = aj_checkpoint_remove_abandoned(&invocation.store);
    if (stores > 0)
        aj_print("Removed the checkpoints of %u project%s that no longer exist%s.", stores,
                 stores == 1 ? "" : "s", stores == 1 ? "s" : "");
    return 0;
}
