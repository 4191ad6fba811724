#include "store/saved_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/move.h"
#include "common/tree.h"

char *aj_saved_files_path(const AjSavedFiles *saved)
{
    return g_build_filename(saved->store->paths[AJ_STORE_STATE], "runs", saved->run, saved->name,
                            NULL);
}

/* Makes the directory for one saved file, with its `path` file. */
static char *make_slot(const AjSavedFiles *saved, const char *path, GError **error)
{
    static gint64 last;
    gint64 now = g_get_real_time();

    last = MAX(last + 1, now);

    g_autofree char *relative =
        g_strdup_printf("runs/%s/%s/%" G_GINT64_FORMAT, saved->run, saved->name, last);
    g_autofree char *slot = aj_store_make(saved->store, AJ_STORE_STATE, relative, error);
    aj_autofd int place = slot == NULL ? -1 : open(slot, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GString) old_path = g_string_new(path);

    if (slot == NULL)
        return NULL;
    /* The `path` file must reach the disk first: without it, the saved file cannot be restored. */
    if (aj_tree_write(place, "path", old_path) && fsync(place) == 0)
        return g_steal_pointer(&slot);

    aj_fail_errno(error, "cannot write in %s", slot);
    return NULL;
}

static gboolean fail_to_store(const char *slot, const char *path, GError **error)
{
    g_autofree char *item = g_build_filename(slot, "item", NULL);

    aj_fail_errno(error, "cannot move %s to %s", path, slot);
    if (faccessat(AT_FDCWD, item, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        aj_tree_remove(AT_FDCWD, slot);
    return FALSE;
}

gboolean aj_saved_files_take_from(const AjSavedFiles *saved, const char *path, const char *source,
                                  GError **error)
{
    g_autofree char *slot = make_slot(saved, path, error);
    g_autofree char *item = slot == NULL ? NULL : g_build_filename(slot, "item", NULL);

    return slot != NULL && (aj_move(source, item) || fail_to_store(slot, path, error));
}

gboolean aj_saved_files_take(const AjSavedFiles *saved, const char *path, GError **error)
{
    return aj_saved_files_take_from(saved, path, path, error);
}

gboolean aj_saved_files_copy_file(const AjSavedFiles *saved, const char *path, int fd, mode_t mode,
                                  GError **error)
{
    g_autofree char *slot = make_slot(saved, path, error);
    aj_autofd int place = slot == NULL ? -1 : open(slot, O_PATH | O_CLOEXEC);

    return slot != NULL && (aj_tree_replace(place, "item", mode, aj_tree_fill_durably, &fd) ||
                            fail_to_store(slot, path, error));
}

gboolean aj_saved_files_copy_link(const AjSavedFiles *saved, const char *path, const char *target,
                                  GError **error)
{
    g_autofree char *slot = make_slot(saved, path, error);
    aj_autofd int place = slot == NULL ? -1 : open(slot, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return slot != NULL && ((symlinkat(target, place, "item") == 0 && fsync(place) == 0) ||
                            fail_to_store(slot, path, error));
}

static void saved_file_free(gpointer data)
{
    AjSavedFile *file = data;

    g_free(file->path);
    g_free(file->directory);
    g_free(file);
}

GPtrArray *aj_saved_files_list(const AjSavedFiles *saved)
{
    g_autofree char *path = aj_saved_files_path(saved);
    g_autofree char *real = realpath(path, NULL);
    aj_autofd int directory = real == NULL ? -1 : open(real, O_PATH | O_CLOEXEC);
    g_autoptr(GPtrArray) slots = aj_tree_list(directory);
    GPtrArray *all = g_ptr_array_new_with_free_func(saved_file_free);

    for (guint i = 0; slots != NULL && i < slots->len; i++) {
        aj_autofd int slot = aj_tree_open(directory, slots->pdata[i], O_PATH);
        g_autoptr(GString) old_path = aj_tree_read(slot, "path", PATH_MAX);

        if (old_path == NULL || *old_path->str != '/' ||
            faccessat(slot, "item", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;

        AjSavedFile file = { g_strdup(old_path->str),
                             g_build_filename(real, slots->pdata[i], NULL) };
        g_ptr_array_add(all, g_memdup2(&file, sizeof file));
    }
    return all;
}

gboolean aj_saved_files_put_back(const AjSavedFile *file, GError **error)
{
    g_autofree char *item = g_build_filename(file->directory, "item", NULL);
    g_autofree char *parent = g_path_get_dirname(file->path);
    aj_autofd int made = aj_make_directories(parent);

    if (made < 0 || !aj_move(item, file->path))
        return aj_fail_errno(error, "cannot move %s to %s", item, file->path);
    aj_tree_remove(AT_FDCWD, file->directory);
    return TRUE;
}
