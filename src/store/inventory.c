#include "store/inventory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "store/record.h"

#define FORMAT "(ux^ay@aay@aay@aay@aay@a(ayuayb))"

enum {
    INVENTORY_FORMAT = 1,
    MAX_BYTES = 64 * 1024 * 1024,
};

static const AjRecordVersion versions[] = { { "(uxayaayaayaayaaya(ayuayb))", NULL } };

static const char unsearched_name[] = "unsearched-1";

static void watched_file_free(gpointer data)
{
    g_bytes_unref(((AjWatchedFile *)data)->content);
    g_free(data);
}

GHashTable *aj_watched_files_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, watched_file_free);
}

void aj_watched_files_put(GHashTable *files, const char *path, guint32 mode, GBytes *content,
                          gboolean is_whole)
{
    AjWatchedFile file = { mode, content, is_whole };

    g_hash_table_replace(files, g_strdup(path), g_memdup2(&file, sizeof file));
}

AjInventory *aj_inventory_new(const char *run, const char *project)
{
    AjInventory *inventory = g_new(AjInventory, 1);

    *inventory = (AjInventory){
        .run = g_strdup(run),
        .project = g_strdup(project),
        .roots = g_ptr_array_new_with_free_func(g_free),
        .exempt = g_ptr_array_new_with_free_func(g_free),
        .absent = g_ptr_array_new_with_free_func(g_free),
        .patterns = g_ptr_array_new_with_free_func(g_free),
        .files = aj_watched_files_new(),
        .lock = -1,
    };
    return inventory;
}

void aj_inventory_free(AjInventory *inventory)
{
    aj_fd_clear(&inventory->lock);
    g_free(inventory->run);
    g_free(inventory->project);
    g_ptr_array_unref(inventory->roots);
    g_ptr_array_unref(inventory->exempt);
    g_ptr_array_unref(inventory->absent);
    g_ptr_array_unref(inventory->patterns);
    g_hash_table_unref(inventory->files);
    g_free(inventory);
}

static void pack_file(gpointer path, gpointer value, gpointer builder)
{
    const AjWatchedFile *file = value;

    g_variant_builder_add(builder, "(^ayu@ayb)", path, file->mode,
                          g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, file->content, TRUE),
                          file->is_whole);
}

static GString *pack(const AjInventory *inventory)
{
    GVariantBuilder files;

    g_variant_builder_init(&files, G_VARIANT_TYPE("a(ayuayb)"));
    g_hash_table_foreach(inventory->files, pack_file, &files);

    return aj_record_pack(g_variant_new(
        FORMAT, INVENTORY_FORMAT, inventory->started, inventory->project,
        aj_record_pack_paths(inventory->roots), aj_record_pack_paths(inventory->exempt),
        aj_record_pack_paths(inventory->absent), aj_record_pack_paths(inventory->patterns),
        g_variant_builder_end(&files)));
}

static AjInventory *unpack(const GString *data, const char *run, const char *path, GError **error)
{
    g_autoptr(GVariant) whole = aj_record_unpack(data, versions, path, error);

    if (whole == NULL)
        return NULL;

    AjInventory *inventory = aj_inventory_new(run, NULL);
    GVariant *lists[4];
    g_autoptr(GVariant) files = NULL;

    g_variant_get(whole, FORMAT, NULL, &inventory->started, &inventory->project, &lists[0],
                  &lists[1], &lists[2], &lists[3], &files);
    aj_record_unpack_paths(lists[0], inventory->roots);
    aj_record_unpack_paths(lists[1], inventory->exempt);
    aj_record_unpack_paths(lists[2], inventory->absent);
    aj_record_unpack_paths(lists[3], inventory->patterns);

    for (gsize i = 0; i < g_variant_n_children(files); i++) {
        g_autofree char *name = NULL;
        g_autoptr(GVariant) content = NULL;
        AjWatchedFile file;

        g_variant_get_child(files, i, "(^ayu@ayb)", &name, &file.mode, &content, &file.is_whole);
        aj_watched_files_put(inventory->files, name, file.mode,
                             g_variant_get_data_as_bytes(content), file.is_whole);
    }
    return inventory;
}

static char *project_path(const AjStore *store, const char *project, const char *name)
{
    g_autofree char *directory = aj_store_name_for_path(project);

    return g_build_filename(store->paths[AJ_STORE_STATE], "projects", directory, name, NULL);
}

/* Retries, since another run may remove the file as a killed run's before it is locked. */
static int create_locked(const char *path)
{
    for (;;) {
        aj_autofd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
            return -1;
        if (aj_tree_still_names(AT_FDCWD, path, fd))
            return aj_fd_steal(&fd);
    }
}

/* There is no fsync(): the file need not survive a power cut, and the wait would slow start-up. */
gboolean aj_inventory_open(const AjStore *store, AjInventory *inventory, GError **error)
{
    g_autofree char *directory = project_path(store, inventory->project, NULL);
    g_autofree char *path = g_build_filename(directory, inventory->run, NULL);
    g_autoptr(GString) data = pack(inventory);

    if (g_mkdir_with_parents(directory, S_IRWXU) == 0)
        inventory->lock = create_locked(path);
    if (inventory->lock >= 0 && aj_fd_write_all(inventory->lock, data->str, data->len))
        return TRUE;

    aj_fail_errno(error, "cannot write %s", path);
    aj_error_add_cure(error, "make room for it, or point XDG_STATE_HOME elsewhere");
    unlink(path);
    return FALSE;
}

gboolean aj_inventory_close(const AjStore *store, AjInventory *inventory, GError **error)
{
    g_autofree char *path = project_path(store, inventory->project, inventory->run);

    if (g_hash_table_size(inventory->files) > 0) {
        g_autofree char *relative = g_build_filename("runs", inventory->run, NULL);
        g_autofree char *kept = aj_store_make(store, AJ_STORE_STATE, relative, error);
        aj_autofd int directory = kept == NULL ? -1 : open(kept, O_PATH | O_CLOEXEC);
        g_autoptr(GString) data = pack(inventory);

        if (kept == NULL)
            return FALSE;
        if (!aj_tree_write(directory, "watched", data))
            return aj_fail_errno(error, "cannot write in %s", kept);
    }
    unlink(path);
    return TRUE;
}

GPtrArray *aj_inventory_claim_dead(const AjStore *store, const char *project, GError **error)
{
    g_autofree char *path = project_path(store, project, NULL);
    aj_autofd int directory = open(path, O_PATH | O_CLOEXEC);
    g_autoptr(GPtrArray) runs = aj_tree_list(directory);
    GPtrArray *dead = g_ptr_array_new_with_free_func((GDestroyNotify)aj_inventory_free);

    for (guint i = 0; runs != NULL && i < runs->len; i++) {
        const char *run = runs->pdata[i];
        /* On NFS, an exclusive lock needs a descriptor that is open for writing. */
        aj_autofd int fd =
            strchr(run, '-') != NULL ? -1 : aj_tree_open(directory, run, O_RDWR | O_NONBLOCK);
        g_autoptr(GString) data =
            fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? NULL : aj_fd_read_all(fd, MAX_BYTES);
        g_autofree char *file = g_build_filename(path, run, NULL);

        /* If the file is gone, another run has already dealt with it. */
        if (data == NULL || !aj_tree_still_names(directory, run, fd))
            continue;
        if (data->len == 0) {
            unlinkat(directory, run, 0);
            continue;
        }

        AjInventory *inventory = unpack(data, run, file, *error == NULL ? error : NULL);
        if (inventory != NULL) {
            inventory->lock = aj_fd_steal(&fd);
            g_ptr_array_add(dead, inventory);
        }
    }
    return dead;
}

AjInventory *aj_inventory_load_kept(const AjStore *store, const char *run, GError **error)
{
    g_autofree char *path =
        g_build_filename(store->paths[AJ_STORE_STATE], "runs", run, "watched", NULL);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) data = fd < 0 ? NULL : aj_fd_read_all(fd, MAX_BYTES);

    if (data != NULL)
        return unpack(data, run, path, error);
    aj_fail_errno(error, "cannot read %s", path);
    return NULL;
}

GArray *aj_unsearched_load(const AjStore *store, const char *project)
{
    g_autofree char *path = project_path(store, project, unsearched_name);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) data = fd < 0 ? NULL : aj_fd_read_all(fd, MAX_BYTES);
    GArray *periods = g_array_new(FALSE, FALSE, sizeof(AjPeriod));

    return data == NULL ? periods
                        : g_array_append_vals(periods, data->str, data->len / sizeof(AjPeriod));
}

void aj_unsearched_add(const AjStore *store, const char *project, AjPeriod period)
{
    g_autofree char *path = project_path(store, project, unsearched_name);
    aj_autofd int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

    aj_fd_write_all(fd, &period, sizeof period);
}

void aj_unsearched_forget(const AjStore *store, const char *project, guint count)
{
    g_autofree char *path = project_path(store, project, unsearched_name);
    struct stat status;

    if (count > 0 && stat(path, &status) == 0 && status.st_size / sizeof(AjPeriod) <= count)
        unlink(path);
}
