#include "changes/temp_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

enum {
    /* Beyond this, one wait for the whole file system is quicker than one for each file. */
    FEW = 32,
};

struct AjTempFiles {
    char *directory_name;
    GHashTable *names; /* AjChange → its draft's name in that directory */
    gboolean are_few;
};

void aj_temp_files_free(AjTempFiles *drafts)
{
    g_free(drafts->directory_name);
    g_hash_table_unref(drafts->names);
    g_free(drafts);
}

static gboolean write_link(const AjChange *change, int directory, const char *name)
{
    g_autoptr(GString) target = aj_change_read(change, AJ_SIDE_JAIL, PATH_MAX);

    return target != NULL && symlinkat(target->str, directory, name) == 0;
}

static gboolean write_file(const AjChange *change, int directory, const char *name, gint64 time,
                           gboolean waits)
{
    const struct timespec times[] = { { 0, UTIME_OMIT }, { time / 1000000000, time % 1000000000 } };
    aj_autofd int source = change->content != NULL ? -1 : aj_change_open(change, AJ_SIDE_JAIL);
    aj_autofd int fd =
        source < 0 && change->content == NULL
            ? -1
            : openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

    return fd >= 0 &&
           (change->content != NULL
                ? aj_fd_write_all(fd, change->content->str, change->content->len)
                : aj_tree_fill_from_file(fd, &source)) &&
           fchmod(fd, change->after.mode & (ACCESSPERMS | S_ISVTX)) == 0 &&
           futimens(fd, times) == 0 && (!waits || fsync(fd) == 0);
}

/* `twins` has the first draft of each file with several names. */
static gboolean write_draft(AjTempFiles *drafts, const AjChange *change, gint64 time,
                            GHashTable *twins)
{
    int top = change->top[AJ_SIDE_USER];
    g_autofree char *name = g_strdup_printf("%u", g_hash_table_size(drafts->names));
    gboolean may_have_twin =
        change->after.links > 1 && change->kind != AJ_CHANGE_GIT && change->content == NULL;
    const AjChange *twin = may_have_twin ? g_hash_table_lookup(twins, &change->after.inode) : NULL;

    if (mkdirat(top, drafts->directory_name, S_IRWXU) < 0 && errno != EEXIST)
        return FALSE;

    aj_autofd int directory = aj_tree_open(top, drafts->directory_name, O_PATH | O_DIRECTORY);
    if (directory < 0)
        return FALSE;

    g_hash_table_insert(drafts->names, (gpointer)change, g_strdup(name));
    if (twin != NULL && twin->top[AJ_SIDE_USER] == top)
        return linkat(directory, g_hash_table_lookup(drafts->names, twin), directory, name, 0) == 0;
    if (may_have_twin)
        g_hash_table_insert(twins, (gpointer)&change->after.inode, (gpointer)change);
    return S_ISLNK(change->after.mode) ? write_link(change, directory, name)
                                       : write_file(change, directory, name, time, drafts->are_few);
}

static gboolean flush_file_systems(const GPtrArray *changes, GError **error)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < changes->len; i++) {
        int top = ((const AjChange *)changes->pdata[i])->top[AJ_SIDE_USER];

        if (g_hash_table_add(done, GINT_TO_POINTER(top)) && syncfs(top) < 0)
            return aj_fail_errno(error, "cannot write the project's files to the disk");
    }
    return TRUE;
}

static int compare_times(gconstpointer a, gconstpointer b)
{
    gint64 first = (*(const AjChange *const *)a)->after.modified;
    gint64 second = (*(const AjChange *const *)b)->after.modified;

    return (first > second) - (first < second);
}

AjTempFiles *aj_temp_files_write(const GPtrArray *changes, const char *directory_name,
                                 GError **error)
{
    g_autoptr(AjTempFiles) drafts = g_new(AjTempFiles, 1);
    g_autoptr(GHashTable) twins = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GPtrArray) by_time = g_ptr_array_new();
    struct timespec now;

    *drafts = (AjTempFiles){ g_strdup(directory_name),
                             g_hash_table_new_full(NULL, NULL, NULL, g_free), changes->len <= FEW };
    g_ptr_array_extend(by_time, (GPtrArray *)changes, NULL, NULL);
    g_ptr_array_sort(by_time, compare_times);
    clock_gettime(CLOCK_REALTIME_COARSE, &now);

    /* For make, each is newer than all that the user has built, and they keep their order. */
    gint64 time = aj_nanoseconds(&now) - by_time->len;
    for (guint i = 0; i < by_time->len; i++) {
        const AjChange *change = by_time->pdata[i];

        time += i > 0 && compare_times(&by_time->pdata[i - 1], &by_time->pdata[i]) != 0;
        if (change->after.mode == 0 || S_ISDIR(change->after.mode) ||
            write_draft(drafts, change, time, twins))
            continue;
        aj_fail_errno(error, "cannot write %s", change->path);
        return NULL;
    }
    return drafts->are_few || flush_file_systems(changes, error) ? g_steal_pointer(&drafts) : NULL;
}

/* A btrfs subvolume in the project is another file system to rename(). */
static gboolean put_copy(const AjTempFiles *drafts, const AjChange *change, int parent)
{
    const char *name = drafts->directory_name;

    if (unlinkat(parent, name, 0) < 0 && errno != ENOENT)
        return FALSE;
    return (S_ISLNK(change->after.mode)
                ? write_link(change, parent, name)
                : write_file(change, parent, name, g_get_real_time() * 1000, TRUE)) &&
           renameat(parent, name, parent, change->name) == 0;
}

gboolean aj_temp_files_put(const AjTempFiles *drafts, const AjChange *change, int parent)
{
    aj_autofd int directory =
        aj_tree_open(change->top[AJ_SIDE_USER], drafts->directory_name, O_PATH | O_DIRECTORY);

    return directory >= 0 && (renameat(directory, g_hash_table_lookup(drafts->names, change),
                                       parent, change->name) == 0 ||
                              (errno == EXDEV && put_copy(drafts, change, parent)));
}

gboolean aj_temp_files_flush(const GPtrArray *changes, GError **error)
{
    if (changes->len > FEW)
        return flush_file_systems(changes, error);

    for (guint i = 0; i < changes->len; i++) {
        const AjChange *change = changes->pdata[i];
        const AjChange *parent = change->parent != NULL ? change->parent : change;
        aj_autofd int fd =
            aj_tree_open(change->top[AJ_SIDE_USER], parent->relative, O_RDONLY | O_DIRECTORY);

        if (fd >= 0 && fsync(fd) < 0)
            return aj_fail_errno(error, "cannot write %s to the disk", parent->path);
    }
    return TRUE;
}
