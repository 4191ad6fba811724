#include "guard/holders.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"

/* A writer that has to wait for the lease causes a signal, so choose one that is ignored. */
int aj_holders_keep_writers_out(const char *path)
{
    aj_autofd int fd = aj_tree_open_file(AT_FDCWD, path);

    if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return -1;
    return aj_fd_steal(&fd);
}

static gboolean is_for_writing(const GString *info)
{
    const char *flags = aj_text_after_key(info->str, "flags:");

    return flags == NULL || (g_ascii_strtoull(flags, NULL, 8) & O_ACCMODE) != O_RDONLY;
}

static gboolean leads_into(int directory, const char *link, const char *path)
{
    char target[PATH_MAX] = "";

    return readlinkat(directory, link, target, sizeof target - 1) > 0 &&
           aj_path_beneath(target, path);
}

/* The links in /proc/PID/fd cannot be read if a process is not dumpable, so fdinfo is read too. */
static gboolean has_open(int process, const AjExposedFile *file)
{
    const char *path = file->path;
    aj_autofd int infos = aj_tree_open(process, "fdinfo", O_PATH);
    g_autoptr(GPtrArray) fds = aj_tree_list(infos);
    g_autoptr(GString) maps = aj_tree_read(process, "maps", 64 << 20);
    g_autofree char *mapped =
        g_strconcat(" ", path, S_ISDIR(file->status.stx_mode) ? "/" : "\n", NULL);

    for (guint i = 0; fds != NULL && i < fds->len; i++) {
        g_autoptr(GString) info = aj_tree_read(infos, fds->pdata[i], 1 << 20);
        g_autofree char *link = g_build_filename("fd", fds->pdata[i], NULL);

        if (file->ignores_readers && info != NULL && !is_for_writing(info))
            continue;
        if (file->is_unchecked && leads_into(process, link, path))
            return TRUE;
        if (info != NULL &&
            (guint64)aj_text_number_after_key(info->str, "mnt_id:") == file->status.stx_mnt_id &&
            ((guint64)aj_text_number_after_key(info->str, "ino:") == file->status.stx_ino ||
             leads_into(process, link, path)))
            return TRUE;
    }
    return leads_into(process, "cwd", path) || (maps != NULL && strstr(maps->str, mapped) != NULL);
}

gboolean aj_holders_include_jail(int proc, const AjExposedFile *file)
{
    g_autoptr(GPtrArray) names = aj_tree_list(proc);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        aj_autofd int process = g_ascii_isdigit(*(char *)names->pdata[i])
                                    ? aj_tree_open(proc, names->pdata[i], O_PATH)
                                    : -1;

        if (process >= 0 && has_open(process, file))
            return TRUE;
    }
    return names == NULL;
}
