#include "store/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

static int open_directory(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static gboolean create_locked(AjScratch *scratch, const char *parent_path, const char *name)
{
    /* The shared lock keeps a sweep from seeing the new directory before it is locked. */
    aj_autofd int parent = open_directory(AT_FDCWD, parent_path);

    if (parent < 0 || flock(parent, LOCK_SH) < 0 || mkdirat(parent, name, S_IRWXU) < 0)
        return FALSE;
    scratch->lock = open_directory(parent, name);
    return scratch->lock >= 0 && flock(scratch->lock, LOCK_EX) == 0;
}

AjScratch *aj_scratch_new(const AjStore *store, const char *run_id, GError **error)
{
    g_autofree char *parent = aj_store_make(store, AJ_STORE_CACHE, "scratch", error);
    if (parent == NULL)
        return NULL;

    g_autoptr(AjScratch) scratch = g_new(AjScratch, 1);
    *scratch = (AjScratch){ g_build_filename(parent, run_id, NULL), -1 };
    if (create_locked(scratch, parent, run_id))
        return g_steal_pointer(&scratch);

    aj_fail_errno(error, "cannot make the scratch directory %s", scratch->path);
    aj_error_add_cure(error, "make room there, or use scratch = memory");
    return NULL;
}

void aj_scratch_free(AjScratch *scratch)
{
    if (scratch->lock >= 0)
        aj_tree_remove(AT_FDCWD, scratch->path);
    aj_fd_clear(&scratch->lock);
    g_free(scratch->path);
    g_free(scratch);
}

void aj_scratch_sweep(const AjStore *store)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_CACHE], "scratch", NULL);
    aj_autofd int parent = open_directory(AT_FDCWD, path);

    if (parent < 0 || flock(parent, LOCK_EX | LOCK_NB) < 0)
        return;

    g_autoptr(GPtrArray) names = aj_tree_list(parent);
    flock(parent, LOCK_UN); /* Each listed directory is locked by now if it is in use. */
    for (guint i = 0; names != NULL && i < names->len; i++) {
        aj_autofd int lock = open_directory(parent, names->pdata[i]);

        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            aj_tree_remove(parent, names->pdata[i]);
    }
}
