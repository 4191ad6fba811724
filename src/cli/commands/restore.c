#include <unistd.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "guard/aside.h"
#include "guard/baseline.h"
#include "guard/originals.h"
#include "store/run_lookup.h"
#include "store/runs.h"
#include "store/saved_files.h"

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
    aj_print("%s %s", aj_tree_birth(path) != 0 ? verb : "Removed",
             aj_path_shorten(path, restoration->invocation->project));
    restoration->count++;
}

static gboolean put_in_place(Restoration *restoration, AjHeld *held, const GPtrArray *changes,
                             const char *verb, GError **error)
{
    g_autoptr(GPtrArray) done = g_ptr_array_new_with_free_func(g_free);
    gboolean is_complete = aj_put_in_place(held, changes, done, error);

    for (guint i = 0; i < done->len; i++)
        report(restoration, verb, done->pdata[i]);
    return is_complete;
}

/* Adds a change that leads to the file's original, unless the project has that already. */
static gboolean add_original(const Restoration *restoration, AjHeld *held, AjOriginals *originals,
                             const char *path, GPtrArray *changes, GError **error)
{
    AjOriginal original = aj_originals_find_base(originals, path);

    if (!original.is_known)
        return aj_fail(error, "no copy of %s is kept any more; restore it with git", path);

    AjHeldChange *change = aj_held_append(held, restoration->replaced.run, AJ_HELD_WATCHED, path);
    g_autofree char *file = aj_held_file(held, change, AJ_HELD_WANTED);
    g_autofree char *present = aj_held_digest(path, G_CHECKSUM_SHA256);
    g_autofree char *digest = aj_originals_write(originals, &original, file, error);

    if (digest == NULL || strcmp(digest, present) == 0) {
        aj_held_remove(held, change);
        return digest != NULL;
    }
    aj_held_set_digest(change, AJ_HELD_WANTED, g_steal_pointer(&digest));
    g_ptr_array_add(changes, change);
    return TRUE;
}

/* After a failure the other files are still restored. The first error is kept. */
static gboolean restore_watched(Restoration *restoration, GError **error)
{
    const AjStore *store = restoration->replaced.store;
    g_autoptr(AjInventory) inventory =
        aj_inventory_load_kept(store, restoration->replaced.run, error);
    g_autoptr(AjHeld) held =
        inventory == NULL ? NULL : aj_held_open(store, inventory->project, TRUE, error);

    if (held == NULL)
        return FALSE;

    g_autoptr(AjOriginals) originals = aj_originals_new(store, inventory);
    g_autoptr(GPtrArray) changes = g_ptr_array_new();
    const GPtrArray *paths = inventory->lists[AJ_LIST_CHANGED];

    for (guint i = 0; i < paths->len; i++)
        if (is_chosen(restoration, paths->pdata[i]))
            add_original(restoration, held, originals, paths->pdata[i], changes,
                         *error == NULL ? error : NULL);
    put_in_place(restoration, held, changes, "Restored", *error == NULL ? error : NULL);
    return *error == NULL;
}

static gboolean restore_held(Restoration *restoration, GError **error)
{
    const AjStore *store = restoration->replaced.store;
    const char *run = restoration->replaced.run;
    g_autoptr(GHashTable) waiting = aj_held_list_runs(store);
    const char *project = g_hash_table_lookup(waiting, run);

    if (project == NULL)
        return TRUE;

    g_autoptr(AjHeld) held = aj_held_open(store, project, FALSE, error);
    g_autoptr(GPtrArray) changes = g_ptr_array_new();

    for (guint i = 0; held != NULL && i < held->changes->len; i++) {
        AjHeldChange *change = held->changes->pdata[i];

        if (strcmp(change->run, run) == 0 && is_chosen(restoration, change->path))
            g_ptr_array_add(changes, change);
    }
    return held != NULL && put_in_place(restoration, held, changes, "Brought back", error);
}

/* What `apply` has left out is kept with its run. */
static gboolean restore_quarantined(Restoration *restoration, GError **error)
{
    AjSavedFiles quarantine = { restoration->replaced.store, restoration->replaced.run,
                                AJ_SAVED_QUARANTINE };
    g_autoptr(GPtrArray) all = aj_saved_files_list(&quarantine);

    for (guint i = 0; i < all->len; i++) {
        const AjSavedFile *saved = all->pdata[i];

        if (!is_chosen(restoration, saved->path))
            continue;
        if ((aj_tree_look(saved->path).st_mode != 0 &&
             !aj_saved_files_take(&restoration->replaced, saved->path, error)) ||
            !aj_saved_files_put_back(saved, error))
            return FALSE;
        report(restoration, "Brought back", saved->path);
    }
    return restore_held(restoration, error);
}

static gboolean has_saved_files(const AjStore *store, const char *run, gboolean quarantined,
                                GHashTable *waiting)
{
    AjSavedFiles saved = { store, run, quarantined ? AJ_SAVED_QUARANTINE : "watched" };
    g_autofree char *path = aj_saved_files_path(&saved);
    g_autoptr(GPtrArray) items = aj_saved_files_list(&saved);

    return quarantined ? items->len > 0 || g_hash_table_contains(waiting, run)
                       : access(path, F_OK) == 0;
}

static char *choose_run(const AjInvocation *invocation, const AjArguments *arguments,
                        GError **error)
{
    g_autoptr(GPtrArray) runs = aj_run_list(&invocation->store);
    g_autoptr(GHashTable) waiting = aj_held_list_runs(&invocation->store);

    for (guint i = runs->len; i > 0; i--)
        if (!has_saved_files(&invocation->store, runs->pdata[i - 1], arguments->quarantined,
                             waiting))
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

    /* A damaged list must not look like an empty one. */
    AjHeld *held = aj_held_open(store, invocation->project, FALSE, error);
    if (held == NULL)
        return FALSE;
    aj_held_free(held);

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
