#include "secrets/login_locks.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/fd.h"
#include "policy/line.h"

enum {
    /* A lock directory that is older than this was left by a process that died. */
    STALE_SECONDS = 30,
};

struct AjLoginLocks {
    GArray *files;
    GPtrArray *directories;
};

/* A fork may share the descriptor, so closing it would not release the lock. */
static void release_file(gpointer fd)
{
    flock(*(int *)fd, LOCK_UN);
    aj_fd_clear(fd);
}

static void release_directory(gpointer path)
{
    rmdir(path);
    g_free(path);
}

/* These two fail only if the lock is held. One that cannot be made does not stop the agent either.
 */
static gboolean lock_file(AjLoginLocks *locks, int directory, const char *path, int flags)
{
    int fd = openat(directory, path, O_NONBLOCK | O_CLOEXEC | flags, S_IRUSR | S_IWUSR);

    if (fd < 0)
        return TRUE;
    g_array_append_val(locks->files, fd);
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static gboolean lock_directory(AjLoginLocks *locks, const char *path)
{
    struct stat status;

    if (mkdir(path, S_IRWXU) == 0) {
        g_ptr_array_add(locks->directories, g_strdup(path));
        return TRUE;
    }
    if (errno != EEXIST)
        return TRUE;
    if (stat(path, &status) == 0 && time(NULL) - status.st_mtime > STALE_SECONDS)
        rmdir(path);
    return FALSE;
}

AjLoginLocks *aj_login_locks_try(const AjLogin *login)
{
    g_auto(GStrv) paths = aj_line_split_list(login->fields[AJ_LOGIN_LOCKS]);
    g_autofree char *parent = g_path_get_dirname(login->file->path);
    g_autoptr(AjLoginLocks) locks = g_new(AjLoginLocks, 1);

    *locks = (AjLoginLocks){ g_array_new(FALSE, FALSE, sizeof(int)),
                             g_ptr_array_new_with_free_func(release_directory) };
    g_array_set_clear_func(locks->files, release_file);

    /* Some agents take no lock, so jails also lock the file's directory against each other. */
    if (!lock_file(locks, login->file->directory, parent, O_RDONLY | O_DIRECTORY))
        return NULL;
    /* NFS locks only a file that is open for writing. */
    for (char **path = paths; *path != NULL; path++)
        if (!(g_str_has_suffix(*path, "/")
                  ? lock_directory(locks, *path)
                  : lock_file(locks, AT_FDCWD, *path, O_RDWR | O_CREAT | O_NOFOLLOW)))
            return NULL;
    return g_steal_pointer(&locks);
}

void aj_login_locks_touch(const AjLoginLocks *locks)
{
    for (guint i = 0; i < locks->directories->len; i++)
        utimensat(AT_FDCWD, locks->directories->pdata[i], NULL, AT_SYMLINK_NOFOLLOW);
}

void aj_login_locks_free(AjLoginLocks *locks)
{
    g_ptr_array_unref(locks->directories);
    g_array_unref(locks->files);
    g_free(locks);
}
