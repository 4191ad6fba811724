#include "git/lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"

gboolean aj_git_lock(AjGitLock *lock, int base, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    *lock = (AjGitLock){ aj_tree_open(base, parent, O_PATH | O_DIRECTORY),
                         g_path_get_basename(path), NULL };

    g_autofree char *lock_name = g_strconcat(lock->name, ".lock", NULL);
    if (lock->directory < 0 || mknodat(lock->directory, lock_name, S_IFREG | S_IRUSR, 0) < 0)
        return FALSE;
    lock->lock_name = g_steal_pointer(&lock_name);
    return TRUE;
}

gboolean aj_git_lock_rewrite(const AjGitLock *lock, const GString *text)
{
    aj_autofd int fd = aj_tree_open(lock->directory, lock->name, O_WRONLY | O_NONBLOCK | O_NOCTTY);
    g_autoptr(GString) padded = aj_text_copy(text);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return FALSE;
    if (!S_ISREG(status.st_mode) || status.st_size > 16 << 20) {
        errno = EINVAL;
        return FALSE;
    }

    /* Reserve the space, and cover the old text in one write, so that the file is always valid. */
    while ((off_t)padded->len < status.st_size)
        g_string_append_c(padded, '\n');
    if (padded->len > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)padded->len) < 0 &&
        errno != EOPNOTSUPP)
        return FALSE;
    return aj_fd_write_all(fd, padded->str, padded->len) && ftruncate(fd, (off_t)text->len) == 0;
}

void aj_git_unlock(AjGitLock *lock)
{
    int failure = errno;

    if (lock->lock_name != NULL)
        unlinkat(lock->directory, lock->lock_name, 0);
    if (lock->name != NULL)
        aj_fd_clear(&lock->directory);
    g_clear_pointer(&lock->lock_name, g_free);
    g_clear_pointer(&lock->name, g_free);
    errno = failure;
}

gboolean aj_git_replace(int base, const char *path, const GString *old, const GString *text)
{
    g_auto(AjGitLock) lock = { 0 };

    if (g_string_equal(old, text))
        return TRUE;
    if (!aj_git_lock(&lock, base, path))
        return FALSE;

    g_autoptr(GString) present = aj_tree_read(base, path, AJ_GIT_CONFIG_MAX_BYTES);
    errno = EEXIST;
    return present != NULL && g_string_equal(present, old) && aj_git_lock_rewrite(&lock, text);
}
