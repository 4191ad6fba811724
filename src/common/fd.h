/* File descriptors. Failure is reported through errno. */
#pragma once

#include <glib-unix.h>

/* Closes *fd if it is open, sets it to -1 and leaves errno alone. */
void aj_fd_clear(int *fd);
#define aj_autofd __attribute__((cleanup(aj_fd_clear)))

static inline int aj_fd_steal(int *fd)
{
    int stolen = *fd;

    *fd = -1;
    return stolen;
}

gboolean aj_fd_write_all(int fd, const void *data, gsize length);

/* These two move exactly `length` bytes. A file that ends too soon is ENODATA. */
gboolean aj_fd_read_at(int fd, void *data, gsize length, gint64 offset);
gboolean aj_fd_write_at(int fd, const void *data, gsize length, gint64 offset);

/* Replaces the file's content. Takes a floating `value`. */
gboolean aj_fd_put_variant(int fd, GVariant *value);

/* Reads to the end. More than `limit` bytes is EFBIG. */
GString *aj_fd_read_all(int fd, gsize limit);

/* Whether two regular files have the same content. FALSE where one cannot be read. */
gboolean aj_fd_hold_the_same(int a, int b);

/* Closes every descriptor above standard error that is not in `keep`. */
gboolean aj_fd_close_others(const int *keep, gsize count);

gboolean aj_fd_redirect_to_null(int fd);

/* The /proc/self/fd path of `fd`, for calls that take no descriptor. */
char *aj_fd_path(int fd);

/* A cheaper g_unix_fd_add(), for a busy descriptor. `ready` must not run the main loop. */
guint aj_fd_watch(int fd, GIOCondition condition, GUnixFDSourceFunc ready, gpointer data);
