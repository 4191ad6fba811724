#include "checkpoint/store.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "checkpoint/content.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/repository.h"

enum {
    UNUSED_DAYS = 30,
};

static char *path_for(const AjStore *store, const char *project)
{
    g_autofree char *name = aj_store_name_for_path(project);

    return g_build_filename(store->paths[AJ_STORE_DATA], "checkpoints", name, NULL);
}

static AjCheckpointStore *open_directory(const char *path, GError **error)
{
    char real[PATH_MAX];

    if (realpath(path, real) == NULL) {
        aj_fail_errno(error, "cannot open %s", path);
        return NULL;
    }

    g_autoptr(AjCheckpointStore) store = g_new0(AjCheckpointStore, 1);
    g_autofree char *pack = g_build_filename(real, "pack", NULL);
    store->directory = g_strdup(real);
    store->pack = aj_pack_new(pack);
    store->loaded = g_ptr_array_new_with_free_func((GDestroyNotify)aj_checkpoint_free);
    return aj_checkpoint_store_refresh(store, error) ? g_steal_pointer(&store) : NULL;
}

/* Returns the path that a new store is named for: that of the repository's main checkout. */
static char *find_owner(const char *project, const char *common_directory)
{
    g_autofree char *owner = aj_repository_find_owner(project);
    const char *rest = common_directory == NULL ? NULL : aj_path_beneath(common_directory, owner);

    return rest != NULL && (*rest == '\0' || strcmp(rest, ".git") == 0) ? g_steal_pointer(&owner)
                                                                        : g_strdup(project);
}

AjCheckpointStore *aj_checkpoint_store_open(const AjStore *store, const char *project,
                                            const char *common_directory, GError **error)
{
    g_autofree char *path = path_for(store, project);

    if (access(path, F_OK) == 0)
        return open_directory(path, error);

    g_autofree char *owner = find_owner(project, common_directory);
    g_autofree char *name = aj_store_name_for_path(owner);
    g_autofree char *relative = g_build_filename("checkpoints", name, NULL);
    g_autofree char *owners_path = path_for(store, owner);

    /* A link whose store was removed would be in the way. */
    if (access(owners_path, F_OK) < 0)
        unlink(owners_path);
    if (access(path, F_OK) < 0)
        unlink(path);

    /* A worktree gets a link, by which it finds the store whatever becomes of its .git. */
    g_autofree char *made = aj_store_make(store, AJ_STORE_DATA, relative, error);
    if (made == NULL)
        return NULL;
    if (strcmp(owner, project) != 0 && symlink(name, path) < 0 && errno != EEXIST) {
        aj_fail_errno(error, "cannot create %s", path);
        aj_error_add_cure(error, "make room for it, or point XDG_DATA_HOME elsewhere");
        return NULL;
    }
    return open_directory(path, error);
}

AjCheckpointStore *aj_checkpoint_store_find(const AjStore *store, const char *project,
                                            GError **error)
{
    g_autofree char *path = path_for(store, project);

    return open_directory(path, error);
}

void aj_checkpoint_store_free(AjCheckpointStore *store)
{
    if (store == NULL)
        return;
    aj_pack_free(store->pack);
    g_ptr_array_unref(store->loaded);
    g_free(store->directory);
    g_free(store);
}

const char *aj_checkpoint_store_directory(const AjCheckpointStore *store)
{
    return store->directory;
}

gboolean aj_checkpoint_store_refresh(AjCheckpointStore *store, GError **error)
{
    if (!aj_pack_refresh(store->pack, error))
        return FALSE;
    if (store->loaded_epoch != store->pack->epoch)
        g_ptr_array_set_size(store->loaded, 0);
    store->loaded_epoch = store->pack->epoch;
    g_ptr_array_set_size(store->loaded, (int)store->pack->index.state.checkpoints);
    return TRUE;
}

int aj_checkpoint_store_lock(AjCheckpointStore *store, int operation, GError **error)
{
    g_autofree char *path = g_build_filename(store->directory, "pack.lock", NULL);
    const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    aj_autofd int fd = open(path, flags, S_IRUSR | S_IWUSR);

    if (fd < 0 && errno == ENOENT && g_mkdir_with_parents(store->directory, S_IRWXU) == 0)
        fd = open(path, flags, S_IRUSR | S_IWUSR);
    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, operation)) == 0)
        return aj_fd_steal(&fd);
    aj_fail_errno(error, "cannot lock %s", path);
    aj_error_add_cure(error, "mend that, or point XDG_DATA_HOME elsewhere");
    return -1;
}

static gboolean check_has_content(const AjEntry *file, GError **error)
{
    return (file->unsaved == AJ_SAVED && (S_ISREG(file->mode) || S_ISLNK(file->mode))) ||
           aj_fail(error, "the checkpoint does not hold that file; see agentjail checkpoints");
}

GString *aj_checkpoint_read_file(AjCheckpointStore *store, const AjEntry *file, gsize limit,
                                 GError **error)
{
    return check_has_content(file, error)
               ? aj_content_read(store->pack, &file->content, limit, error)
               : NULL;
}

gboolean aj_checkpoint_write_file(AjCheckpointStore *store, const AjEntry *file, int fd,
                                  GError **error)
{
    return check_has_content(file, error) &&
           aj_content_write(store->pack, &file->content, fd, error);
}

gboolean aj_checkpoint_is_orphan(const AjCheckpoint *checkpoint)
{
    return access(checkpoint->project, F_OK) < 0 && errno == ENOENT;
}

static gboolean is_abandoned(const char *directory)
{
    g_autofree char *objects = g_build_filename(directory, "pack", "objects", NULL);
    struct stat status;

    if (stat(objects, &status) < 0 ||
        time(NULL) - status.st_mtime < (time_t)UNUSED_DAYS * 24 * 60 * 60)
        return FALSE;

    g_autoptr(AjCheckpointStore) store = open_directory(directory, NULL);
    for (guint i = 0; store != NULL && i < store->loaded->len; i++) {
        const AjCheckpoint *checkpoint = aj_checkpoint_at(store, i);

        if (checkpoint != NULL && !aj_checkpoint_is_orphan(checkpoint))
            return FALSE;
    }
    return store != NULL;
}

guint aj_checkpoint_remove_abandoned(const AjStore *store)
{
    g_autofree char *top = g_build_filename(store->paths[AJ_STORE_DATA], "checkpoints", NULL);
    aj_autofd int fd = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : aj_tree_list(fd);
    guint removed = 0;

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *path = g_build_filename(top, names->pdata[i], NULL);

        if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK) && is_abandoned(path))
            removed += aj_tree_remove(fd, names->pdata[i]);
    }
    /* These are the links of worktrees whose store has gone. */
    for (guint i = 0; names != NULL && i < names->len; i++)
        if (faccessat(fd, names->pdata[i], F_OK, 0) < 0 && errno == ENOENT)
            unlinkat(fd, names->pdata[i], 0);
    return removed;
}
