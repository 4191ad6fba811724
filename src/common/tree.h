/*
 * File operations in directories that a jail can write. Nothing here follows a symbolic link, in
 * any component. Failure is reported through errno.
 */
#pragma once

#include <dirent.h>
#include <glib.h>
#include <sys/stat.h>
#include <sys/types.h>

/* With O_PATH | O_NOFOLLOW, a link in the last component is opened itself. */
int aj_tree_open(int directory, const char *path, int flags);

/* An lstat() that follows no link in any component. Returns a mode of 0 if it fails. */
struct stat aj_tree_look(const char *path);

/* Opens a regular file for reading. A FIFO or a device in its place is EINVAL, not a hang. */
int aj_tree_open_file(int directory, const char *path);
GString *aj_tree_read(int directory, const char *path, gsize limit);

/*
 * Makes `path` a directory (S_IFDIR) or a regular file (S_IFREG), with its parents, and returns
 * an O_PATH descriptor. What is in the way is renamed to NAME.displaced.
 */
int aj_tree_make(int directory, const char *path, mode_t type);
gboolean aj_tree_make_link(int directory, const char *path, const char *target);

/* Replaces a file atomically, making its parents. `fill` writes the content. */
typedef gboolean (*AjTreeFill)(int fd, gconstpointer source);
gboolean aj_tree_replace(int directory, const char *path, mode_t mode, AjTreeFill fill,
                         gconstpointer source);

/* AjTreeFill functions whose source points at a descriptor. The second also calls fsync(). */
gboolean aj_tree_fill_from_file(int fd, gconstpointer source);
gboolean aj_tree_fill_durably(int fd, gconstpointer source);

/* AjTreeFill functions whose source is a GString. The second also calls fsync(). */
gboolean aj_tree_fill_lazily(int fd, gconstpointer source);
gboolean aj_tree_fill_from_text(int fd, gconstpointer source);

/* Replaces a private file durably: a power cut leaves either the old content or the new. */
gboolean aj_tree_write(int directory, const char *path, const GString *content);

/* Whether `name` has not been removed or replaced since `fd` was opened by it. */
gboolean aj_tree_still_names(int directory, const char *name, int fd);

gboolean aj_tree_unlink(int directory, const char *path);

/* Removes `name` and all beneath it, whatever its depth and modes. A missing one is no error. */
gboolean aj_tree_remove(int directory, const char *name);

/* Gives a directory's owner all rights to it. */
gboolean aj_tree_let_owner_in(int fd, const struct stat *status);

/* The sorted names in a directory, which may be an O_PATH descriptor. */
GPtrArray *aj_tree_list(int directory);

/* These follow links, as do the calls that they are named after, and note a transient error. */
DIR *aj_tree_opendir(const char *path);
const struct dirent *aj_tree_readdir(DIR *listing); /* skips "." and ".." */
gboolean aj_tree_access(const char *path, int mode);
char *aj_tree_realpath(const char *path);
mode_t aj_tree_stat(const char *path); /* 0 if it fails */
GPtrArray *aj_tree_list_path(const char *path);

/* Whether a regular file starts with these bytes, of which there are at most 16. */
gboolean aj_tree_starts_with(const char *path, const char *start);

/* Whether the name exists, even as a dangling link. */
gboolean aj_tree_has(const char *directory, const char *name);

/* The file's birth time, or its ctime if unknown, in nanoseconds. 0 if it does not exist. */
gint64 aj_tree_birth(const char *path);

/* File times come from a coarse clock. No file that is written from now on gets an earlier one. */
gint64 aj_file_time_now(void);

static inline gint64 aj_nanoseconds(const struct timespec *time)
{
    return time->tv_sec * G_GINT64_CONSTANT(1000000000) + time->tv_nsec;
}
