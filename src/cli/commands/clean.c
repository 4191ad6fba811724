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

static gboolean remove_homes(const AjStore *store, const char *project, GError **error)
{
    g_autofree char *running = find_user(store, project);

    if (running != NULL)
        return aj_fail(error,
                       "a jail is running in this project or a worktree of it; end it with "
                       "agentjail stop %s",
                       running);
    if (!aj_homes_remove(store, project, error))
        return FALSE;
    aj_print("Removed the kept homes of %s.", project);
    return TRUE;
}

/* A project that has moved looks like one that was deleted. Only of a worktree can git tell. */
static gboolean handle_orphans(const AjStore *store, gboolean may_remove, GError **error)
{
    g_autoptr(GPtrArray) orphans = aj_homes_list_orphans(store);

    for (guint i = 0; i < orphans->len; i++) {
        const char *orphan = orphans->pdata[i];
        g_autofree char *user = find_user(store, orphan);
        g_autofree char *quoted = g_shell_quote(orphan);

        if (user != NULL)
            continue;
        if (!may_remove || !aj_worktrees_was_removed(store, orphan))
            aj_print("%s is gone; if it has not just moved, remove its kept homes with: agentjail "
                     "clean --homes -C %s",
                     orphan, quoted);
        else if (!remove_homes(store, orphan, error))
            return FALSE;
    }
    return TRUE;
}

/* Returns the project that -C names, if it is missing and has kept homes. */
static char *find_named_orphan(const AjArguments *arguments, AjInvocation *invocation)
{
    if (!arguments->homes || arguments->checkpoints || arguments->project == NULL ||
        !aj_invocation_init_store(invocation, NULL))
        return NULL;

    g_autofree char *path = g_canonicalize_filename(arguments->project, NULL);
    g_autoptr(GPtrArray) orphans = aj_homes_list_orphans(&invocation->store);
    return g_ptr_array_find_with_equal_func(orphans, path, g_str_equal, NULL)
               ? g_steal_pointer(&path)
               : NULL;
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
    g_auto(AjInvocation) projectless = { 0 };
    g_autofree char *orphan = find_named_orphan(arguments, &projectless);
    g_auto(AjInvocation) invocation = { 0 };

    if (orphan != NULL)
        return remove_homes(&projectless.store, orphan, error) ? 0 : AJ_EXIT_FAILED;
    if (!aj_invocation_init(&invocation, arguments, error) ||
        (arguments->homes && !remove_homes(&invocation.store, invocation.project, error)) ||
        (arguments->checkpoints && !remove_checkpoints(&invocation, error)) ||
        !handle_orphans(&invocation.store, arguments->homes, error))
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
