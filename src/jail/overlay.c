#include "jail/overlay.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"

#define CURE "or run without --review"

static char *find_mount_beneath(const char *root)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    char *found = NULL;

    for (const struct mntent *entry; table != NULL && (entry = getmntent(table)) != NULL;) {
        const char *rest = aj_path_beneath(entry->mnt_dir, root);

        if (found == NULL && rest != NULL && *rest != '\0')
            found = g_strdup(entry->mnt_dir);
    }
    if (table != NULL)
        endmntent(table);
    return found;
}

static void explain_failure(const char *root, GError **error)
{
    int failure = errno;
    g_autofree char *inner = find_mount_beneath(root);

    aj_error_set(error, failure, "cannot mount the review's overlay on %s", root);
    if (inner != NULL)
        aj_error_add_cure(error, "it cannot hold the mount at %s; unmount that, " CURE, inner);
    else if (failure == ENODEV)
        aj_error_add_cure(error, "run sudo modprobe overlay, " CURE);
    else
        aj_error_add_cure(error, "the project and XDG_DATA_HOME must be on local file systems that "
                                 "an overlay takes, such as ext4 or btrfs; move them, " CURE);
}

int aj_overlay_new(int lower, const char *root, const AjOverlayStorage *storage, GError **error)
{
    aj_autofd int upper = aj_tree_open(AT_FDCWD, storage->upper, O_PATH | O_DIRECTORY);
    aj_autofd int work =
        upper < 0 ? -1 : aj_tree_open(AT_FDCWD, storage->work, O_PATH | O_DIRECTORY);
    /* The paths go through descriptors, since a mount option cannot hold every character. */
    g_autofree char *lower_path = aj_fd_path(lower);
    g_autofree char *upper_path = aj_fd_path(upper);
    g_autofree char *work_path = aj_fd_path(work);
    /* The upper directory must hold whole files, whatever the kernel's defaults are. */
    const char *const options[] = {
        "lowerdir", lower_path, "upperdir", upper_path, "workdir", work_path, "userxattr",
        NULL,       "index",    "off",      "metacopy", "off",     NULL,
    };
    int tree =
        work < 0 ? -1 : aj_mount_new("overlay", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, options);

    if (tree < 0)
        explain_failure(root, error);
    return tree;
}
