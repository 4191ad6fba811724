#include <fcntl.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "guard/baseline.h"
#include "guard/watched.h"
#include "store/runs.h"

typedef struct {
    const AjInvocation *invocation;
    const GPtrArray *words;
    AjSavedFiles replaced;
    guint count;
} Restoration;

static gboolean is_chosen(const Restoration *restoration, const char *path)
{
    for (guint i = 0; i < restoration->words->len; i++) {
        g_autofree char *named = g_canonicalize_filename(restoration->words->pdata[i],
                                                         restoration->invocation->directory);

        if (aj_path_beneath(path, named) != NULL)
            return TRUE;
    }
    return restoration->words->len == 0;
}

static void report(Restoration *restoration, const char *verb, const char *path)
{
    const char *name = aj_path_beneath(path, restoration->invocation->project);

    aj_print("%s %s", verb, name != NULL ? name : path);
    restoration->count++;
}

/* Removes the new files first, since one may be a link on the path of a file to be restored. */
static gboolean restore_watched(Restoration *restoration, GError **error)
{
    g_autoptr(AjInventory) inventory =
        aj_inventory_load_kept(restoration->replaced.store, restoration->replaced.run, error);

    if (inventory == NULL)
        return FALSE;

    g_autoptr(GList) paths =
        g_list_sort(g_hash_table_get_keys(inventory->files), (GCompareFunc)strcmp);
    for (int existed = FALSE; existed <= TRUE; existed++) {
        for (const GList *path = paths; path != NULL; path = path->next) {
            const AjWatchedFile *before = g_hash_table_lookup(inventory->files, path->data);

            if ((before->mode != 0) != existed || !is_chosen(restoration, path->data) ||
                aj_watched_describe_change(path->data, before) == NULL)
                continue;
            /* After a failure the other files are still restored. The first error is kept. */
            if (aj_watched_put_back(path->data, before, &restoration->replaced,
                                    *error == NULL ? error : NULL))
                report(restoration, existed ? "Restored" : "Removed", path->data);
        }
    }
    return *error == NULL;
}

static gboolean restore_quarantined(Restoration *restoration, GError **error)
{
    AjSavedFiles quarantine = { restoration->replaced.store, restoration->replaced.run,
                                AJ_SAVED_QUARANTINE };
    g_autoptr(GPtrArray) all = aj_saved_files_list(&quarantine);

    for (guint i = 0; i < all->len; i++) {
        const AjSavedFile *saved = all->pdata[i];
        aj_autofd int present = aj_tree_open(AT_FDCWD, saved->path, O_PATH | O_NOFOLLOW);

        if (!is_chosen(restoration, saved->path))
            continue;
        if ((present >= 0 && !aj_saved_files_take(&restoration->replaced, saved->path, error)) ||
            !aj_saved_files_put_back(saved, error))
            return FALSE;
        report(restoration, "Brought back", saved->path);
    }
    return TRUE;
}

static gboolean has_saved_files(const AjStore *store, const char *run, gboolean quarantined)
{
    AjSavedFiles saved = { store, run, quarantined ? AJ_SAVED_QUARANTINE : "watched" };
    g_autofree char *path = aj_saved_files_path(&saved);
    g_autoptr(GPtrArray) items = aj_saved_files_list(&saved);

    return quarantined ? items->len > 0 : access(path, F_OK) == 0;
}

static char *choose_run(const AjInvocation *invocation, const AjArguments *arguments,
                        GError **error)
{
    g_autoptr(GPtrArray) runs = aj_run_list(&invocation->store);

    for (guint i = runs->len; i > 0; i--)
        if (!has_saved_files(&invocation->store, runs->pdata[i - 1], arguments->quarantined))
            g_ptr_array_remove_index(runs, i - 1);
    return g_strdup(aj_run_choose(&invocation->store, runs, arguments->run, invocation->project,
                                  arguments->quarantined ? "run with a quarantine"
                                                         : "run that changed a watched file",
                                  error));
}

static gboolean restore(const AjInvocation *invocation, const AjArguments *arguments,
                        GError **error)
{
    const AjStore *store = &invocation->store;

    /* A running jail would be blamed for the restored files. */
    if (!aj_invocation_check_idle(invocation, error))
        return FALSE;

    aj_baseline_recover(store, invocation->project);

    g_autofree char *run = choose_run(invocation, arguments, error);
    Restoration restoration = {
        invocation, arguments->words, { store, run, AJ_SAVED_REPLACED }, 0
    };

    if (run == NULL ||
        !(arguments->quarantined ? restore_quarantined : restore_watched)(&restoration, error))
        return FALSE;
    if (restoration.count == 0 && arguments->words->len > 0)
        return aj_fail(error, "run %s left nothing to restore there; see agentjail log %s", run,
                       run);

    g_autofree char *kept_in = aj_saved_files_path(&restoration.replaced);
    if (restoration.count == 0)
        aj_print("All is as it was before run %s.", run);
    else if (access(kept_in, F_OK) == 0)
        aj_print("What was there instead is kept in %s", kept_in);
    return TRUE;
}

int aj_cli_restore(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    aj_arguments_take_rest(arguments);
    return aj_invocation_init(&invocation, arguments, error) &&
                   restore(&invocation, arguments, error)
               ? 0
               : AJ_EXIT_FAILED;
}
