#include "changes/backups.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/move.h"
#include "common/tree.h"
#include "store/saved_files.h"

/* An earlier attempt may have made a backup. If that one differs, the new one gets a number. */
static gboolean back_up_into(int directory, const AjChange *change)
{
    g_autoptr(GString) target =
        S_ISLNK(change->before.mode) ? aj_change_read(change, AJ_BEFORE, PATH_MAX) : NULL;
    aj_autofd int source = aj_change_open(change, AJ_BEFORE);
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

static gboolean back_up(const char *backups, const AjChange *change, GError **error)
{
    g_autofree char *path = g_build_filename(backups, change->label, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    aj_autofd int made = aj_make_directories(parent);
    aj_autofd int directory = made < 0 ? -1 : aj_tree_open(made, "", O_RDONLY | O_DIRECTORY);

    return (directory >= 0 && back_up_into(directory, change) && fsync(directory) == 0) ||
           aj_fail_errno(error, "cannot keep your %s as %s", change->path, path);
}

gboolean aj_back_up_conflicts(AjApply *apply, GError **error)
{
    g_autofree char *relative = g_build_filename("backups", apply->run, NULL);

    for (guint i = 0; i < apply->chosen->len; i++) {
        const AjChange *change = apply->chosen->pdata[i];

        if (change->conflict == NULL ||
            !(S_ISREG(change->before.mode) || S_ISLNK(change->before.mode)))
            continue;
        if (apply->backups == NULL)
            apply->backups = aj_store_make(apply->store, AJ_STORE_DATA, relative, error);
        if (apply->backups == NULL || !back_up(apply->backups, change, error))
            return FALSE;
    }
    return TRUE;
}

static int memory_file(const GString *text)
{
    aj_autofd int fd = memfd_create("config", MFD_CLOEXEC);

    return fd >= 0 && aj_fd_write_all(fd, text->str, text->len) && lseek(fd, 0, SEEK_SET) == 0
               ? aj_fd_steal(&fd)
               : -1;
}

static gboolean quarantine(const AjSavedFiles *saved, const AjChange *change, GError **error)
{
    if (S_ISLNK(change->after.mode)) {
        g_autoptr(GString) target = aj_change_read(change, AJ_AFTER, PATH_MAX);

        return target != NULL ? aj_saved_files_copy_link(saved, change->path, target->str, error)
                              : aj_fail_errno(error, "cannot read the review's %s", change->path);
    }

    aj_autofd int fd =
        change->unvetted != NULL ? memory_file(change->unvetted) : aj_change_open(change, AJ_AFTER);
    return aj_saved_files_copy_file(saved, change->path, fd,
                                    (change->after.mode & ACCESSPERMS) | S_IRUSR, error);
}

gboolean aj_quarantine_left_out(AjApply *apply, GError **error)
{
    const AjChanges *changes = apply->changes;
    AjSavedFiles saved = { apply->store, apply->run, AJ_SAVED_QUARANTINE };
    g_autoptr(GPtrArray) earlier = aj_saved_files_list(&saved);
    g_autoptr(GHashTable) kept = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < earlier->len; i++)
        g_hash_table_add(kept, ((AjSavedFile *)earlier->pdata[i])->path);

    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        /* A file with no reason of its own lies in a directory that cannot be restored. */
        if (!change->differs || change->reason == NULL || change->is_synthetic ||
            (!change->is_left_out && change->content == NULL) ||
            !(S_ISREG(change->after.mode) || S_ISLNK(change->after.mode)))
            continue;
        if (!g_hash_table_contains(kept, change->path) && !quarantine(&saved, change, error))
            return FALSE;
        apply->quarantined++;
    }
    return TRUE;
}
