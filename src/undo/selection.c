#include "undo/selection.h"

#include "changes/apply.h"
#include "changes/ignored.h"
#include "changes/vetting.h"
#include "common/path.h"
#include "protocol/parse_client.h"
#include "undo/hard_links.h"
#include "undo/later.h"
#include "undo/planted.h"
#include "undo/repositories.h"

enum {
    MOST_UNSAVED = 5,
};

static void add_unsaved(const char *path, AjUnsaved why, gpointer paths)
{
    if (why != AJ_UNSAVED_UNREADABLE)
        g_hash_table_add(paths, g_strdup(path));
}

/* An earlier `undo` may have removed the .gitignore that kept a node_modules out of checkpoints. */
static void keep_once_unsaved(const AjRollback *rollback)
{
    g_autoptr(GHashTable) paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const GPtrArray *all = rollback->changes->all;

    for (guint i = aj_rollback_target_index(rollback) + 1; i + 1 < rollback->history->len; i++) {
        const AjCheckpoint *checkpoint = rollback->history->pdata[i];

        if (checkpoint->kind == AJ_CHECKPOINT_UNDO)
            aj_checkpoint_find_unsaved(rollback->store, checkpoint, add_unsaved, paths,
                                       aj_rollback_error(rollback));
    }
    for (guint i = 0; g_hash_table_size(paths) > 0 && i < all->len; i++) {
        AjChange *change = all->pdata[i];

        if (change->after.mode == 0 && aj_path_lookup_deepest(paths, change->path) != NULL)
            aj_rollback_keep(change);
    }
}

/* The comparison has no entry for a file that is too large to save, unless its type differs. */
static void include_changed_large(const char *path, AjUnsaved why, gpointer data)
{
    AjRollback *rollback = data;

    if (why != AJ_UNSAVED_LARGE)
        return;

    AjEntry then = aj_rollback_find(rollback, rollback->target, path);
    AjEntry now = aj_rollback_find(rollback, aj_rollback_now(rollback), path);
    if (S_ISREG(now.mode) && (now.size != then.size || now.modified != then.modified))
        aj_rollback_include(rollback, path)->unsaved[AJ_AFTER] = why;
}

/* One line does for all, as a project can have hundreds of directories such as __pycache__. */
static void note_unsaved(AjRollback *rollback, const GPtrArray *paths, AjSide side,
                         const char *words)
{
    const AjChanges *changes = rollback->changes;
    g_autoptr(GString) names = g_string_new(NULL);
    guint count = 0;

    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (change->unsaved[side] == AJ_SAVED || (side == AJ_BEFORE && change->after.mode != 0) ||
            (paths->len > 0 && aj_path_find_above(paths, change->path) < 0))
            continue;
        if (++count <= MOST_UNSAVED)
            g_string_append_printf(names, "%s%s", count > 1 ? ", " : "", change->label);
    }
    if (count > MOST_UNSAVED)
        g_string_append_printf(names, " and %u more", count - MOST_UNSAVED);
    if (count > 0)
        aj_rollback_note(rollback, changes->project.path, FALSE, "%s: %s", words, names->str);
}

static void judge_file(AjRollback *rollback, AjChange *change)
{
    mode_t mode = change->after.mode;

    if (change->unsaved[AJ_BEFORE] != AJ_SAVED && change->unsaved[AJ_AFTER] == AJ_SAVED &&
        mode != 0) {
        aj_rollback_note(rollback, change->path, TRUE,
                         "%s cannot be saved first, and is left alone; %s, and undo again",
                         change->label,
                         change->unsaved[AJ_BEFORE] == AJ_UNSAVED_UNREADABLE ? "make it readable"
                                                                             : "move it away");
    } else if (!aj_change_is_applicable(change)) {
        return;
    } else if (S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode)) {
        /* A socket is of no use without the program that listened on it. */
        change->after = (AjFileState){ 0 };
        change->differs = change->before.mode != 0 && !S_ISSOCK(change->before.mode);
        if (change->differs && aj_later_has_changed(rollback, change->path))
            aj_rollback_leave_to_user(rollback, change);
    } else if (change->parent == NULL && (!S_ISDIR(mode) || !S_ISDIR(change->before.mode))) {
        aj_change_leave_out(change, NULL);
        if (S_ISDIR(mode))
            aj_rollback_note(rollback, change->path, TRUE,
                             "%s is gone; make that directory again, and use undo --force",
                             change->path);
    } else if (change->kind != AJ_CHANGE_GIT && aj_later_has_changed(rollback, change->path)) {
        aj_rollback_leave_to_user(rollback, change);
    }
}

/* Whether a jail has a mount on the path, or a read-only one between it and `top`. */
static gboolean is_masked(GHashTable *mounts, const AjChange *change, const char *top)
{
    gboolean stays_directory = S_ISDIR(change->before.mode) && S_ISDIR(change->after.mode);

    for (const AjChange *each = change; each != NULL && aj_path_beneath(each->path, top) != NULL;
         each = each->parent) {
        const char *access = g_hash_table_lookup(mounts, each->path);

        /* A jail has a private copy of the hooks. */
        if (access != NULL)
            return strcmp(access, "ro") == 0 || (each == change && !stays_directory) ||
                   g_strcmp0(each->git_path, "hooks") == 0;
    }
    return FALSE;
}

/* To replace a file would take a jail's mask off it, and our copy would lie within its reach. */
static void keep_masked(AjRollback *rollback, const AjUndoRequest *request)
{
    const char *common = rollback->target->common_directory;

    for (guint i = 0; i < rollback->changes->all->len; i++) {
        AjChange *change = rollback->changes->all->pdata[i];

        if (!aj_change_is_applicable(change) ||
            !(is_masked(request->mounts, change, "/") ||
              (*common != '\0' && is_masked(request->others_mounts, change, common))))
            continue;
        aj_change_leave_out(change, NULL);
        aj_rollback_note(rollback, change->path, TRUE,
                         "%s is hidden or protected in a running jail, and is left alone",
                         change->label);
    }
}

/*
 * For make(1), a source must be newer than all that was built from the jail's version, and what was
 * built must not seem newer than it is. Git trusts an index only for files that are older than it.
 */
static void choose_times(AjChanges *changes)
{
    aj_mark_ignored(changes);
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        change->keeps_time =
            change->kind == AJ_CHANGE_IGNORED || g_strcmp0(change->git_path, "index") == 0;
    }
}

gboolean aj_undo_select(AjRollback *rollback, const AjUndoRequest *request, GError **error)
{
    AjChanges *changes = rollback->changes;

    rollback->is_forced = request->force;
    if (!request->force && !aj_later_find_gaps(rollback, request->live_runs, error))
        return FALSE;
    /* The target may hold the temporary files of an `undo` that was killed. */
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (change->after.mode != 0 && g_str_has_prefix(change->relative, AJ_JOURNAL_TEMP_PREFIX))
            aj_rollback_keep(change);
    }
    aj_roll_back_repositories(rollback);
    keep_once_unsaved(rollback);
    for (guint i = 0; i < changes->all->len; i++)
        judge_file(rollback, changes->all->pdata[i]);
    aj_checkpoint_find_unsaved(rollback->store, rollback->target, include_changed_large, rollback,
                               aj_rollback_error(rollback));
    note_unsaved(rollback, request->paths, AJ_AFTER,
                 "Gone or changed, and in no checkpoint, so rebuild or fetch");
    note_unsaved(rollback, request->paths, AJ_BEFORE,
                 "New, and left alone as no checkpoint holds it");
    if (!aj_leave_out_planted(rollback, request, error))
        return FALSE;
    aj_roll_back_hard_links(rollback);
    keep_masked(rollback, request);
    aj_vet_directories(changes);
    choose_times(changes);

    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (change->differs && change->is_left_out && change->reason != NULL &&
            S_ISDIR(change->before.mode) && change->after.mode != 0 && !S_ISDIR(change->after.mode))
            aj_rollback_note(rollback, change->path, TRUE, "%s %s, and is left alone",
                             change->label, change->reason);
    }
    return aj_changes_check(changes, error) && aj_parse_check(error);
}
