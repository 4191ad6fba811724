#include "store/inventory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "store/record.h"

#define FORMAT "(uxx^ay^ay^ay@aaay@a(xx)@a(ayuayb))"

enum {
    INVENTORY_FORMAT = 2,
    MAX_BYTES = 64 * 1024 * 1024,
};

static const char unsearched_name[] = "unsearched-1";

AjInventory *aj_inventory_new(const char *run, const char *project)
{
    AjInventory *inventory = g_new(AjInventory, 1);

    *inventory = (AjInventory){
        .run = g_strdup(run),
        .project = g_strdup(project),
        .git_directory = g_strdup(""),
        .boot = g_strdup(""),
        .started = G_MAXINT64,
        .busy_since = G_MAXINT64,
        .idle = g_array_new(FALSE, FALSE, sizeof(AjPeriod)),
        .copies = g_variant_ref_sink(g_variant_new_array(G_VARIANT_TYPE("(ayuayb)"), NULL, 0)),
        .dead = { 0, -1 },
        .unsearched = g_array_new(FALSE, FALSE, sizeof(AjPeriod)),
        .found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .lock = -1,
    };
    for (int i = 0; i < AJ_LIST_COUNT; i++)
        inventory->lists[i] = g_ptr_array_new_with_free_func(g_free);
    return inventory;
}

static void free_texts(AjInventory *inventory)
{
    g_free(inventory->project);
    g_free(inventory->git_directory);
    g_free(inventory->boot);
    g_variant_unref(inventory->copies);
}

void aj_inventory_free(AjInventory *inventory)
{
    aj_fd_clear(&inventory->lock);
    g_free(inventory->run);
    free_texts(inventory);
    for (int i = 0; i < AJ_LIST_COUNT; i++)
        g_ptr_array_unref(inventory->lists[i]);
    g_array_unref(inventory->idle);
    g_array_unref(inventory->unsearched);
    g_hash_table_unref(inventory->found);
    g_free(inventory);
}

void aj_inventory_add_checkpoint(AjInventory *inventory, const char *id)
{
    g_ptr_array_add(inventory->lists[AJ_LIST_CHECKPOINTS], g_strdup(id));
    if (inventory->busy_since == G_MAXINT64)
        g_ptr_array_add(inventory->lists[AJ_LIST_BASES], g_strdup(id));
}

gboolean aj_inventory_spans(const AjInventory *inventory, gint64 time)
{
    return aj_periods_contain(inventory->unsearched, time) ||
           (time >= inventory->started && !aj_period_contains(&inventory->dead, time));
}

static GVariant *to_record(const AjInventory *inventory)
{
    GVariant *lists[AJ_LIST_COUNT];

    for (int i = 0; i < AJ_LIST_COUNT; i++)
        lists[i] = aj_record_pack_paths(inventory->lists[i]);
    return g_variant_new(FORMAT, INVENTORY_FORMAT, inventory->started, inventory->busy_since,
                         inventory->project, inventory->git_directory, inventory->boot,
                         g_variant_new_array(NULL, lists, AJ_LIST_COUNT),
                         g_variant_new_fixed_array(G_VARIANT_TYPE("(xx)"), inventory->idle->data,
                                                   inventory->idle->len, sizeof(AjPeriod)),
                         inventory->copies);
}

static GVariant *upgrade_from_1(GVariant *record)
{
    g_autoptr(AjInventory) inventory = aj_inventory_new(NULL, NULL);
    GVariant *lists[AJ_LIST_PATTERNS + 1];

    g_variant_unref(inventory->copies);
    g_variant_get(record, "(ux^ay@aay@aay@aay@aay@a(ayuayb))", NULL, &inventory->started,
                  &inventory->project, &lists[0], &lists[1], &lists[2], &lists[3],
                  &inventory->copies);
    for (gsize i = 0; i < G_N_ELEMENTS(lists); i++)
        aj_record_unpack_paths(lists[i], inventory->lists[i]);
    g_ptr_array_add(inventory->lists[AJ_LIST_WRITABLE], g_strdup("/"));

    for (gsize i = 0; i < g_variant_n_children(inventory->copies); i++) {
        const char *path;
        guint32 mode;

        g_variant_get_child(inventory->copies, i, "(^&ayu@ayb)", &path, &mode, NULL, NULL);
        g_ptr_array_add(inventory->lists[AJ_LIST_CHANGED], g_strdup(path));
        if (mode != 0)
            g_ptr_array_add(inventory->lists[AJ_LIST_WATCHED], g_strdup(path));
    }
    return to_record(inventory);
}

static AjInventory *unpack(const GString *data, const char *run, const char *path, GError **error)
{
    static const AjRecordVersion versions[] = { { "(uxayaayaayaayaaya(ayuayb))", upgrade_from_1 },
                                                { "(uxxayayayaaaya(xx)a(ayuayb))", NULL } };
    g_autoptr(GVariant) whole = aj_record_unpack(data, versions, path, error);

    if (whole == NULL)
        return NULL;

    AjInventory *inventory = aj_inventory_new(run, NULL);
    g_autoptr(GVariant) lists = NULL;
    g_autoptr(GVariant) idle = NULL;
    gsize count;

    free_texts(inventory);
    g_variant_get(whole, FORMAT, NULL, &inventory->started, &inventory->busy_since,
                  &inventory->project, &inventory->git_directory, &inventory->boot, &lists, &idle,
                  &inventory->copies);
    for (gsize i = 0; i < MIN(g_variant_n_children(lists), AJ_LIST_COUNT); i++)
        aj_record_unpack_paths(g_variant_get_child_value(lists, i), inventory->lists[i]);

    gconstpointer periods = g_variant_get_fixed_array(idle, &count, sizeof(AjPeriod));
    g_array_append_vals(inventory->idle, periods, count);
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
    g_autoptr(GString) data = aj_record_pack(to_record(inventory));

    if (g_mkdir_with_parents(directory, S_IRWXU) == 0)
        inventory->lock = create_locked(path);
    if (inventory->lock >= 0 && aj_fd_write_all(inventory->lock, data->str, data->len))
        return TRUE;

    aj_fail_errno(error, "cannot write %s", path);
    aj_error_add_cure(error, "make room for it, or point XDG_STATE_HOME elsewhere");
    unlink(path);
    return FALSE;
}

/* If this fails, a recovery takes more changes for the jail's, and asks about them. */
void aj_inventory_update(const AjInventory *inventory)
{
    g_autoptr(GString) data = aj_record_pack(to_record(inventory));

    if (fallocate(inventory->lock, FALLOC_FL_KEEP_SIZE, 0, (off_t)data->len) < 0 && errno == ENOSPC)
        return;
    if (aj_fd_write_at(inventory->lock, data->str, data->len, 0))
        (void)!ftruncate(inventory->lock, (off_t)data->len);
}

gboolean aj_inventory_close(const AjStore *store, AjInventory *inventory, GError **error)
{
    g_autofree char *path = project_path(store, inventory->project, inventory->run);

    if (inventory->lists[AJ_LIST_CHANGED]->len > 0) {
        g_autofree char *relative = g_build_filename("runs", inventory->run, NULL);
        g_autofree char *kept = aj_store_make(store, AJ_STORE_STATE, relative, error);
        aj_autofd int directory = kept == NULL ? -1 : open(kept, O_PATH | O_CLOEXEC);
        g_autoptr(GString) data = aj_record_pack(to_record(inventory));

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

AjInventory *aj_inventory_load_other(const AjStore *store, const AjInventory *own)
{
    g_autofree char *path = project_path(store, own->project, NULL);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    AjInventory *oldest = NULL;

    for (const char *run; directory != NULL && (run = g_dir_read_name(directory)) != NULL;) {
        g_autofree char *file = g_build_filename(path, run, NULL);
        aj_autofd int fd = strchr(run, '-') != NULL || strcmp(run, own->run) == 0
                               ? -1
                               : open(file, O_RDONLY | O_CLOEXEC);
        g_autoptr(GString) data = fd < 0 ? NULL : aj_fd_read_all(fd, MAX_BYTES);
        g_autoptr(AjInventory) other = data == NULL ? NULL : unpack(data, run, file, NULL);

        if (other != NULL && other->lists[AJ_LIST_ROOTS]->len > 0 &&
            (oldest == NULL || other->started < oldest->started)) {
            g_clear_pointer(&oldest, aj_inventory_free);
            oldest = g_steal_pointer(&other);
        }
    }
    return oldest;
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

gboolean aj_periods_contain(const GArray *periods, gint64 time)
{
    for (guint i = 0; i < periods->len; i++)
        if (aj_period_contains(&g_array_index(periods, AjPeriod, i), time))
            return TRUE;
    return FALSE;
}

void aj_unsearched_load(const AjStore *store, AjInventory *inventory)
{
    g_autofree char *path = project_path(store, inventory->project, unsearched_name);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) data = fd < 0 ? NULL : aj_fd_read_all(fd, MAX_BYTES);

    if (data != NULL)
        g_array_append_vals(inventory->unsearched, data->str, data->len / sizeof(AjPeriod));
}

static int compare_starts(gconstpointer a, gconstpointer b)
{
    gint64 first = ((const AjPeriod *)a)->start;
    gint64 second = ((const AjPeriod *)b)->start;

    return (first > second) - (first < second);
}

void aj_unsearched_add(const AjStore *store, const AjInventory *inventory, gint64 end)
{
    g_autofree char *path = project_path(store, inventory->project, unsearched_name);
    aj_autofd int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    gint64 start = inventory->started;

    g_array_sort(inventory->idle, compare_starts);
    for (guint i = 0; i < inventory->idle->len; i++) {
        const AjPeriod *idle = &g_array_index(inventory->idle, AjPeriod, i);

        aj_fd_write_all(fd, &(AjPeriod){ start, idle->start - 1 }, sizeof(AjPeriod));
        start = idle->end + 1;
    }
    aj_fd_write_all(fd, &(AjPeriod){ start, end }, sizeof(AjPeriod));
}

void aj_unsearched_forget(const AjStore *store, const char *project, guint count)
{
    g_autofree char *path = project_path(store, project, unsearched_name);
    struct stat status;

    if (count > 0 && stat(path, &status) == 0 && status.st_size / sizeof(AjPeriod) <= count)
        unlink(path);
}
