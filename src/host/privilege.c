#include "host/privilege.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "common/error.h"
#include "common/path.h"
#include "common/process.h"
#include "config.h"
#include "protocol/helper.h"

static const char attribute[] = "security.capability";

/* On recent kernels, an eBPF program needs CAP_PERFMON to read the calling thread's name. */
static const struct vfs_cap_data wanted = {
    GUINT32_TO_LE(VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE),
    { { GUINT32_TO_LE(CAP_TO_MASK(CAP_NET_ADMIN)), 0 },
      { GUINT32_TO_LE(CAP_TO_MASK(CAP_BPF) | CAP_TO_MASK(CAP_PERFMON)), 0 } },
};

char *aj_privilege_locate_helper(GError **error)
{
    if (AJ_HAVE_BPF)
        return aj_process_find_helper(AJ_ATTACH_NAME, error);

    aj_fail(error, "this agentjail was built without eBPF; build it with clang and libbpf");
    return NULL;
}

gboolean aj_privilege_is_granted(const char *helper)
{
    struct vfs_cap_data present;

    return lgetxattr(helper, attribute, &present, sizeof present) == sizeof present &&
           memcmp(&present, &wanted, sizeof wanted) == 0;
}

char *aj_privilege_find_helper(GError **error)
{
    g_autofree char *helper = aj_privilege_locate_helper(error);

    if (helper == NULL || aj_privilege_is_granted(helper))
        return g_steal_pointer(&helper);

    aj_fail(error, "it is not set up; run: sudo agentjail setup");
    return NULL;
}

gboolean aj_privilege_check_installation(const char *helper, GError **error)
{
    g_autofree char *path = g_strdup(helper);
    struct statvfs system;
    struct stat status;

    if (statvfs(path, &system) < 0)
        return aj_fail_errno(error, "cannot examine %s", helper);
    if (system.f_flag & ST_NOSUID)
        return aj_fail(error,
                       "%s is on a nosuid mount, where capabilities have no effect; install "
                       "agentjail elsewhere",
                       path);

    do {
        if (lstat(path, &status) < 0)
            return aj_fail_errno(error, "cannot examine %s", path);

        if (S_ISLNK(status.st_mode))
            return aj_fail(error,
                           "%s is a link, so nothing behind it gets a privilege; put the "
                           "files themselves there",
                           path);

        gboolean is_sticky = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX);
        if (status.st_uid != 0 || (!is_sticky && (status.st_mode & (S_IWGRP | S_IWOTH))))
            return aj_fail(error,
                           "%s can be changed by others than root, so nothing in it gets a "
                           "privilege; install agentjail with sudo meson install, and run that one",
                           path);
    } while (aj_path_pop(path));
    return TRUE;
}

gboolean aj_privilege_grant(const char *helper, GError **error)
{
    return aj_privilege_check_installation(helper, error) &&
           (lsetxattr(helper, attribute, &wanted, sizeof wanted, 0) == 0 ||
            aj_fail_errno(error, "cannot give capabilities to %s", helper));
}

gboolean aj_privilege_has_any(const char *helper)
{
    return lgetxattr(helper, attribute, NULL, 0) >= 0;
}

gboolean aj_privilege_revoke(const char *helper, GError **error)
{
    return lremovexattr(helper, attribute) == 0 ||
           aj_fail_errno(error, "cannot take capabilities from %s", helper);
}
