#include "common/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

void aj_fd_clear(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(aj_fd_steal(fd));
    errno = saved;
}

gboolean aj_fd_write_all(int fd, const void *data, gsize length)
{
    for (gsize done = 0; done < length;) {
        gssize written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, length - done));

        if (written < 0)
            return FALSE;
        done += written;
    }
    return TRUE;
}

gboolean aj_fd_read_at(int fd, void *data, gsize length, gint64 offset)
{
    for (gssize done = 0, got; (gsize)done < length; done += got) {
        got = TEMP_FAILURE_RETRY(pread(fd, (char *)data + done, length - done, offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return FALSE;
    }
    return TRUE;
}

gboolean aj_fd_write_at(int fd, const void *data, gsize length, gint64 offset)
{
    for (gssize done = 0, put; (gsize)done < length; done += put) {
        put =
            TEMP_FAILURE_RETRY(pwrite(fd, (const char *)data + done, length - done, offset + done));
        if (put < 0)
            return FALSE;
    }
    return TRUE;
}

gboolean aj_fd_put_variant(int fd, GVariant *value)
{
    g_autoptr(GVariant) held = g_variant_ref_sink(value);

    return ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
           aj_fd_write_all(fd, g_variant_get_data(held), g_variant_get_size(held));
}

GString *aj_fd_read_all(int fd, gsize limit)
{
    g_autoptr(GString) content = g_string_new(NULL);
    char block[16384];

    while (content->len <= limit) {
        gssize length = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));

        if (length < 0)
            return NULL;
        if (length == 0)
            return g_steal_pointer(&content);
        g_string_append_len(content, block, length);
    }
    errno = EFBIG;
    return NULL;
}

gboolean aj_fd_hold_the_same(int a, int b)
{
    char blocks[2][16384];

    for (off_t offset = 0;;) {
        gssize length = TEMP_FAILURE_RETRY(pread(a, blocks[0], sizeof blocks[0], offset));

        if (length < 0 ||
            TEMP_FAILURE_RETRY(pread(b, blocks[1], sizeof blocks[1], offset)) != length ||
            memcmp(blocks[0], blocks[1], length) != 0)
            return FALSE;
        if (length == 0)
            return TRUE;
        offset += length;
    }
}

gboolean aj_fd_close_others(const int *keep, gsize count)
{
    guint first = STDERR_FILENO + 1;

    for (;;) {
        guint next_kept = G_MAXUINT;

        for (gsize i = 0; i < count; i++)
            if (keep[i] >= (int)first)
                next_kept = MIN(next_kept, (guint)keep[i]);

        if (next_kept > first && syscall(SYS_close_range, first, next_kept - 1, 0) < 0)
            return FALSE;
        if (next_kept == G_MAXUINT)
            return TRUE;
        first = next_kept + 1;
    }
}

gboolean aj_fd_redirect_to_null(int fd)
{
    aj_autofd int null = open("/dev/null", O_RDWR);

    if (null == fd) /* `fd` was closed, so open() reused its number. */
        return aj_fd_steal(&null) >= 0;
    return null >= 0 && dup2(null, fd) >= 0;
}

char *aj_fd_path(int fd)
{
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

guint aj_fd_watch(int fd, GIOCondition condition, GUnixFDSourceFunc ready, gpointer data)
{
    guint id = g_unix_fd_add(fd, condition, ready, data);

    /* Without this, GLib removes and re-adds the source around each call: four system calls. */
    g_source_set_can_recurse(g_main_context_find_source_by_id(NULL, id), TRUE);
    return id;
}
