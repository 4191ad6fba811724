#include "jail/stand_ins.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/process.h"
#include "common/tree.h"
#include "host/mount.h"
#include "protocol/helper.h"
#include "protocol/stand_in_protocol.h"

typedef struct {
    AjWalls *walls;
    int root;
    int writable; /* AJ_PROGRAMS_DIRECTORY, under the read-only mount that the jail sees */
    int visible;
    char *file; /* the content of agentjail-stand-in */
    gsize file_size;
    AjStandInLabel *label; /* in `file` */
} Placer;

static void placer_clear(Placer *placer)
{
    aj_fd_clear(&placer->writable);
    aj_fd_clear(&placer->visible);
    g_free(placer->file);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Placer, placer_clear)

static gboolean read_helper(Placer *placer, GError **error)
{
    g_autofree char *path = aj_process_find_helper(AJ_STAND_IN_NAME, error);

    if (path == NULL || !g_file_get_contents(path, &placer->file, &placer->file_size, error))
        return FALSE;

    char *label =
        memmem(placer->file, placer->file_size, AJ_STAND_IN_VERSION, sizeof AJ_STAND_IN_VERSION);
    if (label == NULL || label + sizeof *placer->label > placer->file + placer->file_size)
        return aj_fail(error, "%s is " AJ_OTHER_VERSION "; install agentjail again", path);
    placer->label = (void *)label;
    placer->label->file_size = placer->file_size;
    return TRUE;
}

/* The supervisor adds a link for each name that a program is run by, so their number is limited. */
static gboolean mount_directory(Placer *placer, GError **error)
{
    static const char *const options[] = { "mode", "755", "nr_inodes", "32768", NULL };
    aj_autofd int target =
        aj_tree_make(placer->root, aj_path_beneath(AJ_PROGRAMS_DIRECTORY, "/"), S_IFDIR);

    placer->writable = aj_mount_new_at(target, "tmpfs", AJ_MOUNT_INERT, options);
    placer->visible =
        placer->writable < 0 ? -1 : aj_mount_clone(placer->writable, MOUNT_ATTR_RDONLY);
    if (placer->visible < 0 || !aj_mount_attach(placer->visible, placer->writable))
        return aj_fail_errno(error, "cannot mount the jail's " AJ_PROGRAMS_DIRECTORY);
    return aj_landlock_allow(&placer->walls->landlock, placer->visible, AJ_ACCESS_READ,
                             AJ_PROGRAMS_DIRECTORY, error);
}

/* It gets the real program's times, since build tools compare them from one run to the next. */
static gboolean write_stand_in(Placer *placer, const char *name, const char *path, int real)
{
    aj_autofd int fd =
        openat(placer->writable, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU);
    struct stat status;

    memset(placer->label->real, 0, sizeof placer->label->real);
    g_strlcpy(placer->label->real, path, sizeof placer->label->real);
    return fd >= 0 && fstat(real, &status) == 0 &&
           aj_fd_write_all(fd, placer->file, placer->file_size) &&
           fchmod(fd, (status.st_mode & ACCESSPERMS) | S_IRUSR | S_IXUSR) == 0 &&
           futimens(fd, (struct timespec[]){ status.st_atim, status.st_mtim }) == 0;
}

/* The new mount is read-only, as the one that `source` lies on is. */
static gboolean bind_file(int source, int target)
{
    aj_autofd int tree = source < 0 || target < 0 ? -1 : aj_mount_clone(source, 0);

    return tree >= 0 && aj_mount_attach(tree, target);
}

/* The program is opened through the jail's own mounts, so its descriptor gives no new access. */
static gboolean cover(Placer *placer, guint number, const char *path, GError **error)
{
    g_autofree char *name = g_strdup_printf("%u", number);
    g_autofree char *second_path =
        g_strconcat(aj_path_beneath(AJ_REAL_PROGRAMS, AJ_PROGRAMS_DIRECTORY), path, NULL);
    aj_autofd int real = aj_tree_open(placer->root, aj_path_beneath(path, "/"), O_PATH);
    aj_autofd int made = real < 0 || !write_stand_in(placer, name, path, real)
                             ? -1
                             : aj_tree_make(placer->writable, second_path, S_IFREG);
    aj_autofd int second = made < 0 ? -1 : aj_tree_open(placer->visible, second_path, O_PATH);
    aj_autofd int stand_in = second < 0 ? -1 : aj_tree_open(placer->visible, name, O_PATH);

    if (stand_in < 0 || !bind_file(real, second) || !bind_file(stand_in, real))
        return aj_fail_errno(error, "cannot put a stand-in in front of %s", path);
    return aj_landlock_allow(&placer->walls->landlock, stand_in, AJ_ACCESS_READ, path, error) &&
           aj_walls_send(placer->walls, AJ_INIT_COVERED_PROGRAM, number, aj_fd_steal(&real), error);
}

gboolean aj_stand_ins_place(AjWalls *walls, int root, GError **error)
{
    const AjPlan *plan = walls->launch->plan;
    const GPtrArray *covered = plan->machine.covered;

    if (covered->len == 0)
        return TRUE;

    g_auto(Placer) placer = { walls, root, .writable = -1, .visible = -1 };
    if (!read_helper(&placer, error) || !mount_directory(&placer, error))
        return FALSE;
    for (guint i = 0; i < covered->len; i++)
        if (!cover(&placer, i, covered->pdata[i], error))
            return FALSE;
    return aj_walls_send(walls, AJ_INIT_PROGRAMS_DIRECTORY, 0, aj_fd_steal(&placer.writable),
                         error);
}
