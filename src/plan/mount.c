#include "plan/mount.h"

#include <stdint.h>

#include "common/path.h"

gboolean aj_mount_is_writable_host(const AjMount *mount)
{
    return mount->kind == AJ_MOUNT_HOST && mount->grant->verdict == AJ_VERDICT_WRITE;
}

gboolean aj_mount_is_mask(const AjMount *mount)
{
    return mount->container != NULL && mount->container->kind == AJ_MOUNT_HOST &&
           (mount->kind != AJ_MOUNT_HOST ||
            (aj_mount_is_writable_host(mount->container) && !aj_mount_is_writable_host(mount)));
}

gboolean aj_mount_holds_devices(const AjMount *mount)
{
    return mount->kind == AJ_MOUNT_HOST && aj_path_beneath(mount->path, "/dev") != NULL &&
           aj_path_beneath(mount->path, "/dev/shm") == NULL;
}

gboolean aj_mount_is_special(const AjMount *mount)
{
    return aj_mount_is_writable_host(mount) &&
           (aj_mount_holds_devices(mount) || S_ISSOCK(mount->grant->place.status.st_mode));
}

char *aj_mount_describe(const AjMount *mount)
{
    if (mount->kind != AJ_MOUNT_HOST)
        return g_strdup_printf("%d %d %d %s", mount->kind, mount->is_directory, mount->takes_edits,
                               mount->source != NULL ? mount->source : "");
    return g_strdup_printf("host %d %d %ju %ju", aj_mount_is_writable_host(mount),
                           mount->is_overlaid, (uintmax_t)mount->grant->place.status.st_dev,
                           (uintmax_t)mount->grant->place.status.st_ino);
}

gboolean aj_mount_equal(const AjMount *a, const AjMount *b)
{
    g_autofree char *first = aj_mount_describe(a);
    g_autofree char *second = aj_mount_describe(b);

    return strcmp(a->path, b->path) == 0 && strcmp(first, second) == 0;
}

char *aj_mount_source_name(const char *path)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
}

gboolean aj_mount_is_git_copy(const AjMount *mount)
{
    return mount->kind == AJ_MOUNT_GIT_CONFIG || mount->kind == AJ_MOUNT_GIT_HOOKS;
}

char *aj_git_copy_name(const char *path)
{
    g_autofree char *name = aj_mount_source_name(path);

    return g_strconcat(strrchr(path, '/') + 1, "-", name, NULL);
}
