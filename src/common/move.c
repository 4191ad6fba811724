#include "common/move.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"

enum {
    MAX_DEPTH = 64,
};

static const char draft_name[] = ".agentjail-moving";

static int open_parent(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    return aj_tree_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY);
}

int aj_make_directories(const char *path)
{
    int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);

    if (fd >= 0 || errno != ENOENT)
        return fd;

    g_autofree char *parent_path = g_path_get_dirname(path);
    aj_autofd int parent = aj_make_directories(parent_path);
    const char *name = strrchr(path, '/') + 1;

    if (parent < 0 || mkdirat(parent, name, ACCESSPERMS) < 0)
        return -1;
    return aj_tree_open(parent, name, O_PATH | O_DIRECTORY);
}

static gboolean copy(int from, const char *name, int to, const char *new_name, AjTreeFill fill,
                     int depth);

static gboolean copy_directory(int source, int to, const char *new_name, mode_t mode,
                               AjTreeFill fill, int depth)
{
    g_autoptr(GPtrArray) names = aj_tree_list(source);
    aj_autofd int target = names == NULL || mkdirat(to, new_name, mode | S_IRWXU) < 0
                               ? -1
                               : aj_tree_open(to, new_name, O_PATH | O_DIRECTORY);

    for (guint i = 0; target >= 0 && i < names->len; i++)
        if (!copy(source, names->pdata[i], target, names->pdata[i], fill, depth + 1))
            return FALSE;
    return target >= 0;
}

/* Sockets and pipes hold nothing, and are left out. */
static gboolean copy(int from, const char *name, int to, const char *new_name, AjTreeFill fill,
                     int depth)
{
    aj_autofd int entry = aj_tree_open(from, name, O_PATH | O_NOFOLLOW);
    char target[PATH_MAX] = "";
    struct stat status;

    errno = entry < 0 ? errno : ELOOP;
    if (entry < 0 || depth > MAX_DEPTH || fstat(entry, &status) < 0)
        return FALSE;
    if (S_ISDIR(status.st_mode))
        return copy_directory(entry, to, new_name, status.st_mode & ACCESSPERMS, fill, depth);
    if (S_ISLNK(status.st_mode))
        return readlinkat(entry, "", target, sizeof target - 1) > 0 &&
               symlinkat(target, to, new_name) == 0;
    if (!S_ISREG(status.st_mode))
        return TRUE;

    aj_autofd int source = aj_tree_open_file(from, name);
    aj_autofd int made = source < 0 ? -1
                                    : openat(to, new_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                             status.st_mode & ACCESSPERMS);
    return made >= 0 && fill(made, &source);
}

gboolean aj_copy_tree(int from, const char *name, int to, AjTreeFill fill)
{
    return copy(from, name, to, name, fill, 0);
}

gboolean aj_move(const char *from, const char *to)
{
    aj_autofd int source = open_parent(from);
    aj_autofd int target = source < 0 ? -1 : open_parent(to);
    const char *name = strrchr(from, '/') + 1;
    const char *new_name = strrchr(to, '/') + 1;
    struct stat status;

    if (target < 0 || fstat(source, &status) < 0)
        return FALSE;
    if (faccessat(target, new_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = EEXIST;
        return FALSE;
    }

    /* A jail may have removed the directory's permissions, to prevent this move. */
    aj_tree_let_owner_in(source, &status);
    if (renameat(source, name, target, new_name) == 0)
        return TRUE;
    if (errno != EXDEV)
        return FALSE;
    /* A kill must not leave half a copy under the new name. */
    if (aj_tree_remove(target, draft_name) &&
        copy(source, name, target, draft_name, aj_tree_fill_durably, 0) &&
        renameat(target, draft_name, target, new_name) == 0)
        return aj_tree_remove(source, name);

    int failure = errno;
    aj_tree_remove(target, draft_name);
    errno = failure;
    return FALSE;
}
