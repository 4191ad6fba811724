#include "host/mount.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/tree.h"

int aj_mount_new(const char *type, guint attributes, const char *const *options)
{
    aj_autofd int context = fsopen(type, FSOPEN_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", type, 0) < 0)
        return -1;
    for (; options != NULL && options[0] != NULL; options += 2)
        if (fsconfig(context, options[1] == NULL ? FSCONFIG_SET_FLAG : FSCONFIG_SET_STRING,
                     options[0], options[1], 0) < 0)
            return -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

gboolean aj_mount_restrict(int tree, guint attributes)
{
    struct mount_attr change = { .attr_set = attributes };

    return mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) == 0;
}

int aj_mount_clone(int source, guint attributes)
{
    aj_autofd int tree = open_tree(source, "",
                                   OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE |
                                       AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);

    if (tree < 0 || (attributes != 0 && !aj_mount_restrict(tree, attributes)))
        return -1;
    return aj_fd_steal(&tree);
}

gboolean aj_mount_attach(int tree, int target)
{
    return move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

int aj_mount_new_at(int target, const char *type, guint attributes, const char *const *options)
{
    aj_autofd int tree = target < 0 ? -1 : aj_mount_new(type, attributes, options);

    return tree >= 0 && aj_mount_attach(tree, target) ? aj_fd_steal(&tree) : -1;
}

gboolean aj_mount_is_root(int fd)
{
    struct statx status;

    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int aj_mount_make_point(int directory, const char *path, int tree)
{
    struct stat status;

    if (fstat(tree, &status) < 0)
        return -1;
    return aj_tree_make(directory, path, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG);
}
