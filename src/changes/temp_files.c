#include "changes/temp_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

enum {
    /* With more files than this, one syncfs() is quicker than an fsync() for each. */
    MAX_FSYNCS = 32,
};

/* Git stages nothing in a directory of this name, so a kill leaves nothing for `git add -A`. */
static const char inner_name[] = ".git";

mode_t aj_change_new_mode(const AjChange *change)
{
    mode_t withheld = change->saved != NULL         ? 0
                      : S_ISDIR(change->after.mode) ? S_ISUID
                                                    : S_ISUID | S_ISGID;

    return change->after.mode & ALLPERMS & ~withheld;
}

static int open_temp_directory(const AjChange *change, const char *temp_name, gboolean creates)
{
    int top = change->top[AJ_BEFORE];

    if (creates && mkdirat(top, temp_name, S_IRWXU) < 0 && errno != EEXIST)
        return -1;

    aj_autofd int outer = aj_tree_open(top, temp_name, O_PATH | O_DIRECTORY);
    if (outer < 0 || (creates && mkdirat(outer, inner_name, S_IRWXU) < 0 && errno != EEXIST))
        return -1;
    return aj_tree_open(outer, inner_name, O_PATH | O_DIRECTORY);
}

static gboolean write_hard_link(const char *path, int directory, const char *name)
{
    g_autofree char *above = g_path_get_dirname(path);
    aj_autofd int parent = aj_tree_open(AT_FDCWD, above, O_PATH | O_DIRECTORY);

    return parent >= 0 && linkat(parent, strrchr(path, '/') + 1, directory, name, 0) == 0;
}

static gboolean write_fifo(const AjChange *change, int directory, const char *name)
{
    aj_autofd int fd = mkfifoat(directory, name, S_IRUSR | S_IWUSR) < 0
                           ? -1
                           : aj_tree_open(directory, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);

    return fd >= 0 && fchmod(fd, aj_change_new_mode(change)) == 0;
}

static gboolean write_link(const AjChange *change, int directory, const char *name)
{
    g_autoptr(GString) target = aj_change_read(change, AJ_AFTER, PATH_MAX);

    return target != NULL && symlinkat(target->str, directory, name) == 0;
}

static gboolean write_file(const AjChange *change, int directory, const char *name, gint64 time,
                           gboolean syncs)
{
    gint64 when = change->keeps_time ? MAX(change->after.modified, 0) : time;
    const struct timespec times[] = { { 0, UTIME_OMIT }, { when / 1000000000, when % 1000000000 } };
    aj_autofd int fd =
        openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

    return fd >= 0 &&
           (change->content != NULL
                ? aj_fd_write_all(fd, change->content->str, change->content->len)
                : aj_change_copy(change, AJ_AFTER, fd)) &&
           fchmod(fd, aj_change_new_mode(change)) == 0 && futimens(fd, times) == 0 &&
           (!syncs || fsync(fd) == 0);
}

static gboolean write_any(const AjChange *change, int directory, const char *name, gint64 time,
                          gboolean syncs)
{
    if (change->link_to != NULL && write_hard_link(change->link_to, directory, name))
        return TRUE;
    if (change->link_to != NULL && errno != EXDEV)
        return FALSE;
    if (S_ISFIFO(change->after.mode))
        return write_fifo(change, directory, name);
    return S_ISLNK(change->after.mode) ? write_link(change, directory, name)
                                       : write_file(change, directory, name, time, syncs);
}

/* `by_inode` has the first change of each file with several hard links. */
static gboolean write_copy(const char *temp_name, const AjChange *change, gint64 time,
                           gboolean syncs, GHashTable *by_inode)
{
    int top = change->top[AJ_BEFORE];
    g_autofree char *name = g_strdup_printf("%u", change->temp_number);
    gboolean has_links =
        change->after.links > 1 && change->kind != AJ_CHANGE_GIT && change->content == NULL;
    const AjChange *first = has_links ? g_hash_table_lookup(by_inode, &change->after.inode) : NULL;

    aj_autofd int directory = open_temp_directory(change, temp_name, TRUE);
    if (directory < 0)
        return FALSE;

    if (first != NULL && first->top[AJ_BEFORE] == top) {
        g_autofree char *first_name = g_strdup_printf("%u", first->temp_number);

        return linkat(directory, first_name, directory, name, 0) == 0;
    }
    if (has_links)
        g_hash_table_insert(by_inode, (gpointer)&change->after.inode, (gpointer)change);
    return write_any(change, directory, name, time, syncs);
}

static gboolean flush_file_systems(const GPtrArray *changes, GError **error)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < changes->len; i++) {
        int top = ((const AjChange *)changes->pdata[i])->top[AJ_BEFORE];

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

static gboolean check_signals(const sigset_t *held, GError **error)
{
    sigset_t pending;

    if (sigpending(&pending) < 0 || sigandset(&pending, &pending, held) < 0 ||
        sigisemptyset(&pending))
        return TRUE;
    errno = EINTR;
    return aj_fail_errno(error, "stopped by a signal");
}

gboolean aj_temp_files_write(const GPtrArray *changes, const char *temp_name, const sigset_t *held,
                             GError **error)
{
    g_autoptr(GHashTable) by_inode = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GPtrArray) by_time = g_ptr_array_copy((GPtrArray *)changes, NULL, NULL);
    struct timespec now;

    g_ptr_array_sort(by_time, compare_times);
    clock_gettime(CLOCK_REALTIME_COARSE, &now);

    /* For make(1): the files keep their order, and are newer than all that the user has built. */
    gint64 time = aj_nanoseconds(&now) - by_time->len;
    for (guint i = 0; i < by_time->len; i++) {
        AjChange *change = by_time->pdata[i];

        change->temp_number = i;
        time += i > 0 && compare_times(&by_time->pdata[i - 1], &by_time->pdata[i]) != 0;
        if (change->after.mode != 0 && !S_ISDIR(change->after.mode) &&
            !write_copy(temp_name, change, time, changes->len <= MAX_FSYNCS, by_inode))
            return aj_fail_errno(error, "cannot write %s", change->path);
        if (!check_signals(held, error))
            return FALSE;
    }
    return changes->len <= MAX_FSYNCS || flush_file_systems(changes, error);
}

/* For when rename() fails with EXDEV, as it does into a btrfs subvolume in the project. */
static gboolean copy_again(const char *temp_name, const AjChange *change, int parent)
{
    if (unlinkat(parent, temp_name, 0) < 0 && errno != ENOENT)
        return FALSE;
    return write_any(change, parent, temp_name, g_get_real_time() * 1000, TRUE) &&
           renameat(parent, temp_name, parent, change->name) == 0;
}

gboolean aj_temp_files_put(const char *temp_name, const AjChange *change, int parent)
{
    g_autofree char *name = g_strdup_printf("%u", change->temp_number);
    aj_autofd int directory = open_temp_directory(change, temp_name, FALSE);

    return directory >= 0 && (renameat(directory, name, parent, change->name) == 0 ||
                              (errno == EXDEV && copy_again(temp_name, change, parent)));
}

gboolean aj_temp_files_flush(const GPtrArray *changes, GError **error)
{
    if (changes->len > MAX_FSYNCS)
        return flush_file_systems(changes, error);

    for (guint i = 0; i < changes->len; i++) {
        const AjChange *change = changes->pdata[i];
        const AjChange *parent = change->parent != NULL ? change->parent : change;
        aj_autofd int fd = aj_change_open_directory(parent, AJ_BEFORE, O_RDONLY);

        if (fd >= 0 && fsync(fd) < 0)
            return aj_fail_errno(error, "cannot write %s to the disk", parent->path);
    }
    return TRUE;
}
