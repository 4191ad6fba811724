#include "common/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/text.h"

enum {
    REMOVAL_DEPTH = 32,
};

int aj_tree_open(int directory, const char *path, int flags)
{
    struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
    int fd = syscall(SYS_openat2, directory, *path == '\0' ? "." : path, &how, sizeof how);

    if (fd < 0)
        aj_lookup_error_note(path);
    return fd;
}

int aj_tree_open_file(int directory, const char *path)
{
    aj_autofd int fd = aj_tree_open(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0) {
        aj_lookup_error_note(path);
        return -1;
    }
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    return aj_fd_steal(&fd);
}

GString *aj_tree_read(int directory, const char *path, gsize limit)
{
    aj_autofd int fd = aj_tree_open_file(directory, path);
    GString *content = fd < 0 ? NULL : aj_fd_read_all(fd, limit);

    if (content == NULL)
        aj_lookup_error_note(path);
    return content;
}

gboolean aj_tree_let_owner_in(int fd, const struct stat *status)
{
    if (!S_ISDIR(status->st_mode) || (status->st_mode & S_IRWXU) == S_IRWXU)
        return TRUE;

    g_autofree char *path = aj_fd_path(fd);
    mode_t mode = (status->st_mode & ACCESSPERMS) | S_IRWXU;

    /* "." needs the right to search, and a process that has joined a jail has no /proc/self. */
    return fchmodat(fd, ".", mode, 0) == 0 || chmod(path, mode) == 0;
}

static gboolean displace(int directory, const char *name)
{
    g_autofree char *aside = g_strconcat(name, ".displaced", NULL);

    if (faccessat(directory, aside, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        g_free(aside);
        aside = g_strdup_printf("%s.displaced-%08x", name, g_random_int());
    }
    return renameat(directory, name, directory, aside) == 0 || errno == ENOENT;
}

static int make_entry(int directory, const char *name, mode_t type)
{
    /* Another jail may share this directory, so a step can lose a race. */
    for (int attempt = 0; attempt < 4; attempt++) {
        int made = type == S_IFDIR ? mkdirat(directory, name, S_IRWXU)
                                   : mknodat(directory, name, S_IFREG | S_IRUSR | S_IWUSR, 0);
        if (made < 0 && errno != EEXIST)
            return -1;

        aj_autofd int fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0)
            return -1;
        if ((status.st_mode & S_IFMT) == type)
            return aj_tree_let_owner_in(fd, &status) ? aj_fd_steal(&fd) : -1;
        if (!displace(directory, name))
            return -1;
    }
    errno = EBUSY;
    return -1;
}

int aj_tree_make(int directory, const char *path, mode_t type)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    aj_autofd int current = -1;

    if (names[0] == NULL)
        return aj_tree_open(directory, "", O_PATH);

    for (char **name = names; *name != NULL; name++) {
        aj_autofd int parent = aj_fd_steal(&current);

        current =
            make_entry(name == names ? directory : parent, *name, name[1] == NULL ? type : S_IFDIR);
        if (current < 0)
            return -1;
    }
    return aj_fd_steal(&current);
}

/* The part of a relative path before its last component, which goes to `name`. */
static char *split_parent(const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');

    *name = slash == NULL ? path : slash + 1;
    return g_strndup(path, slash == NULL ? 0 : slash - path);
}

gboolean aj_tree_make_link(int directory, const char *path, const char *target)
{
    const char *name;
    g_autofree char *parent_path = split_parent(path, &name);
    aj_autofd int parent = aj_tree_make(directory, parent_path, S_IFDIR);
    char present[PATH_MAX] = "";

    if (parent < 0)
        return FALSE;
    if (symlinkat(target, parent, name) == 0)
        return TRUE;
    if (errno != EEXIST)
        return FALSE;

    if (readlinkat(parent, name, present, sizeof present - 1) < 0) {
        if (!displace(parent, name))
            return FALSE;
    } else if (strcmp(present, target) == 0) {
        return TRUE;
    } else if (unlinkat(parent, name, 0) < 0 && errno != ENOENT) {
        return FALSE;
    }
    return symlinkat(target, parent, name) == 0 || errno == EEXIST;
}

static gboolean rename_over(int directory, const char *from, const char *to)
{
    if (renameat(directory, from, directory, to) == 0)
        return TRUE;
    return errno == EISDIR && displace(directory, to) &&
           renameat(directory, from, directory, to) == 0;
}

gboolean aj_tree_still_names(int directory, const char *name, int fd)
{
    struct stat named;
    struct stat held;

    return fstatat(directory, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && fstat(fd, &held) == 0 &&
           named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

static gboolean remove_abandoned(int directory, const char *temporary)
{
    aj_autofd int fd = aj_tree_open(directory, temporary, O_WRONLY | O_NONBLOCK);

    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 &&
           aj_tree_still_names(directory, temporary, fd) && unlinkat(directory, temporary, 0) == 0;
}

/* Creates the temporary file for `name`. Its lock lets a later writer recognise a stale one. */
static int create_temporary(int directory, const char *name, mode_t mode, char temporary[NAME_MAX])
{
    guint32 number = g_str_hash(name);

    for (int attempt = 0; attempt < 4; attempt++) {
        g_snprintf(temporary, NAME_MAX, ".agentjail-%08x", number);

        aj_autofd int fd =
            openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd < 0 && errno != EEXIST)
            return -1;
        /* On a file system without locks, no writer removes another's file either. */
        if (fd >= 0 &&
            (flock(fd, LOCK_EX | LOCK_NB) == 0 ? aj_tree_still_names(directory, temporary, fd)
                                               : errno != EWOULDBLOCK))
            return aj_fd_steal(&fd);
        if (!remove_abandoned(directory, temporary))
            number = g_random_int();
    }
    errno = EBUSY;
    return -1;
}

gboolean aj_tree_replace(int directory, const char *path, mode_t mode, AjTreeFill fill,
                         gconstpointer source)
{
    const char *name;
    g_autofree char *parent_path = split_parent(path, &name);
    aj_autofd int parent = aj_tree_make(directory, parent_path, S_IFDIR);
    if (parent < 0)
        return FALSE;

    char temporary[NAME_MAX];
    aj_autofd int fd = create_temporary(parent, name, mode, temporary);
    if (fd < 0)
        return FALSE;
    if (fill(fd, source) && rename_over(parent, temporary, name))
        return TRUE;

    int saved = errno;
    unlinkat(parent, temporary, 0);
    errno = saved;
    return FALSE;
}

gboolean aj_tree_fill_from_file(int fd, gconstpointer source)
{
    gssize sent;

    do
        sent = sendfile(fd, *(const int *)source, NULL, 1 << 30);
    while (sent > 0);
    if (sent == 0 || (errno != EINVAL && errno != ENOSYS))
        return sent == 0;

    /* Some file systems, such as eCryptfs, do not support sendfile(). */
    char block[16384];
    while ((sent = TEMP_FAILURE_RETRY(read(*(const int *)source, block, sizeof block))) > 0)
        if (!aj_fd_write_all(fd, block, sent))
            return FALSE;
    return sent == 0;
}

gboolean aj_tree_fill_durably(int fd, gconstpointer source)
{
    return aj_tree_fill_from_file(fd, source) && fsync(fd) == 0;
}

gboolean aj_tree_fill_lazily(int fd, gconstpointer source)
{
    const GString *content = source;

    return aj_fd_write_all(fd, content->str, content->len);
}

gboolean aj_tree_fill_from_text(int fd, gconstpointer source)
{
    return aj_tree_fill_lazily(fd, source) && fsync(fd) == 0;
}

gboolean aj_tree_write(int directory, const char *path, const GString *content)
{
    return aj_tree_replace(directory, path, S_IRUSR | S_IWUSR, aj_tree_fill_from_text, content);
}

gboolean aj_tree_unlink(int directory, const char *path)
{
    const char *name;
    g_autofree char *parent_path = split_parent(path, &name);
    aj_autofd int parent = aj_tree_open(directory, parent_path, O_PATH | O_DIRECTORY);

    return parent >= 0 && unlinkat(parent, name, 0) == 0;
}

DIR *aj_tree_opendir(const char *path)
{
    DIR *listing = opendir(path);

    if (listing == NULL)
        aj_lookup_error_note(path);
    return listing;
}

const struct dirent *aj_tree_readdir(DIR *listing)
{
    const struct dirent *entry;

    for (errno = 0; (entry = readdir(listing)) != NULL; errno = 0)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry;
    aj_lookup_error_note("");
    return NULL;
}

gboolean aj_tree_access(const char *path, int mode)
{
    if (access(path, mode) == 0)
        return TRUE;
    aj_lookup_error_note(path);
    return FALSE;
}

char *aj_tree_realpath(const char *path)
{
    char *real = realpath(path, NULL);

    if (real == NULL)
        aj_lookup_error_note(path);
    return real;
}

mode_t aj_tree_stat(const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0)
        return status.st_mode;
    aj_lookup_error_note(path);
    return 0;
}

gboolean aj_tree_starts_with(const char *path, const char *start)
{
    aj_autofd int fd = aj_tree_open_file(AT_FDCWD, path);
    char head[17] = "";

    if (fd >= 0 && read(fd, head, sizeof head - 1) < 0)
        aj_lookup_error_note(path);
    return g_str_has_prefix(head, start);
}

static GPtrArray *list_and_close(DIR *listing)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    for (const struct dirent *entry; (entry = aj_tree_readdir(listing)) != NULL;)
        g_ptr_array_add(names, g_strdup(entry->d_name));

    int failure = errno;
    closedir(listing);
    g_ptr_array_sort(names, aj_text_compare_indirect);
    errno = failure;
    return failure == 0 ? g_steal_pointer(&names) : NULL;
}

GPtrArray *aj_tree_list(int directory)
{
    aj_autofd int fd = aj_tree_open(directory, "", O_RDONLY | O_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (listing == NULL) {
        aj_lookup_error_note("");
        return NULL;
    }
    aj_fd_steal(&fd);
    return list_and_close(listing);
}

GPtrArray *aj_tree_list_path(const char *path)
{
    DIR *listing = aj_tree_opendir(path);

    return listing == NULL ? NULL : list_and_close(listing);
}

/* A directory too deep for the stack is moved up into `top`, for a later pass. */
static gboolean remove_entry(int directory, const char *name, int top, int depth)
{
    if (unlinkat(directory, name, 0) == 0 || errno == ENOENT)
        return TRUE;

    aj_autofd int fd = aj_tree_open(directory, name, O_PATH | O_DIRECTORY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !aj_tree_let_owner_in(fd, &status))
        return errno == ENOENT;

    if (depth == REMOVAL_DEPTH) {
        g_autofree char *lifted = g_uuid_string_random();

        return renameat(directory, name, top, lifted) == 0;
    }

    for (;;) {
        g_autoptr(GPtrArray) names = aj_tree_list(fd);

        if (names == NULL)
            return errno == ENOENT;
        if (names->len == 0)
            return unlinkat(directory, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
        for (guint i = 0; i < names->len; i++)
            if (!remove_entry(fd, names->pdata[i], depth == 0 ? fd : top, depth + 1))
                return FALSE;
    }
}

gboolean aj_tree_remove(int directory, const char *name)
{
    return remove_entry(directory, name, -1, 0);
}

gboolean aj_tree_has(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    struct stat status;

    if (lstat(path, &status) == 0)
        return TRUE;
    aj_lookup_error_note(path);
    return FALSE;
}

struct stat aj_tree_look(const char *path)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    struct stat status;

    if (fd >= 0 && fstat(fd, &status) == 0)
        return status;
    aj_lookup_error_note(path);
    return (struct stat){ 0 };
}

gint64 aj_file_time_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return aj_nanoseconds(&now);
}

gint64 aj_tree_birth(const char *path)
{
    struct statx status;

    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME, &status) < 0)
        return 0;

    struct statx_timestamp time =
        status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime;
    return aj_nanoseconds(&(struct timespec){ time.tv_sec, time.tv_nsec });
}
