#include "changes/backups.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/move.h"
#include "common/tree.h"
#include "store/saved_files.h"

/* An earlier try may have put it there, or an earlier version. */
static gboolean back_up_into(int directory, const AjChange *change)
{
    g_autoptr(GString) target =
        S_ISLNK(change->before.mode) ? aj_change_read(change, AJ_SIDE_USER, PATH_MAX) : NULL;
    aj_autofd int source = aj_change_open(change, AJ_SIDE_USER);
    g_autofree char *name = g_strdup(change->name);

    for (guint number = 1; faccessat(directory, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0; number++) {
        aj_autofd int earlier = aj_tree_open_file(directory, name);

        if (aj_fd_hold_the_same(source, earlier))
            return TRUE;
        g_free(name);
        name = g_strdup_printf("%.200s.~%u~", change->name, number);
    }
    if (target != NULL)
        return symlinkat(target->str, directory, name) == 0;
    return source >= 0 &&
           aj_tree_replace(directory, name, (change->before.mode & ACCESSPERMS) | S_IRUSR,
                           aj_tree_fill_durably, &source);
}

static gboolean back_up(const char *backups, const AjReview *review, const AjChange *change,
                        GError **error)
{
    g_autofree char *path = g_build_filename(backups, aj_change_label(change, review), NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    aj_autofd int made = aj_make_directories(parent);
    aj_autofd int directory = made < 0 ? -1 : aj_tree_open(made, "", O_RDONLY | O_DIRECTORY);

    return (directory >= 0 && back_up_into(directory, change) && fsync(directory) == 0) ||
           aj_fail_errno(error, "cannot keep your %s as %s", change->path, path);
}

gboolean aj_keep_backups(const AjStore *store, const AjReview *review, const GPtrArray *chosen,
                         char **directory, GError **error)
{
    g_autofree char *relative = g_build_filename("backups", aj_review_id(review), NULL);

    for (guint i = 0; i < chosen->len; i++) {
        const AjChange *change = chosen->pdata[i];

        if (change->conflict == NULL ||
            !(S_ISREG(change->before.mode) || S_ISLNK(change->before.mode)))
            continue;
        if (*directory == NULL)
            *directory = aj_store_make(store, AJ_STORE_DATA, relative, error);
        if (*directory == NULL || !back_up(*directory, review, change, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean shelve(const AjSavedFiles *shelf, const AjChange *change, GError **error)
{
    if (S_ISLNK(change->after.mode)) {
        g_autoptr(GString) target = aj_change_read(change, AJ_SIDE_JAIL, PATH_MAX);

        return target != NULL ? aj_saved_files_copy_link(shelf, change->path, target->str, error)
                              : aj_fail_errno(error, "cannot read the review's %s", change->path);
    }

    aj_autofd int fd = aj_change_open(change, AJ_SIDE_JAIL);
    return aj_saved_files_copy_file(shelf, change->path, fd,
                                    (change->after.mode & ACCESSPERMS) | S_IRUSR, error);
}

gboolean aj_keep_left_out(const AjStore *store, const AjChanges *changes, guint *count,
                          GError **error)
{
    AjSavedFiles shelf = { store, aj_review_id(changes->review), AJ_SAVED_QUARANTINE };
    g_autoptr(GPtrArray) earlier = aj_saved_files_list(&shelf);
    g_autoptr(GHashTable) kept = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < earlier->len; i++)
        g_hash_table_add(kept, ((AjShelved *)earlier->pdata[i])->path);

    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        gboolean is_lost =
            change->is_left_out || (change->content != NULL && change->objection != NULL);

        /* With no objection of its own, it is a part of something that cannot be brought back. */
        if (!change->differs || !is_lost || change->objection == NULL || change->is_absent ||
            !(S_ISREG(change->after.mode) || S_ISLNK(change->after.mode)))
            continue;
        if (!g_hash_table_contains(kept, change->path) && !shelve(&shelf, change, error))
            return FALSE;
        ++*count;
    }
    return TRUE;
}
