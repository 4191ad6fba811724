#include "host/namespaces.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "host/mount.h"

static gboolean setting_is(const char *path, const char *value)
{
    g_autofree char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) && strcmp(g_strstrip(text), value) == 0;
}

gboolean aj_namespaces_are_restricted(void)
{
    return geteuid() != 0 &&
           setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1");
}

static const char *find_cure(int failure)
{
    if (g_getenv("AGENTJAIL") != NULL)
        return "this is a jail already, and jails do not nest";
    if (failure == ENOSPC)
        return "raise the user.max_*_namespaces settings with sysctl";
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
        return "run: sudo sysctl kernel.unprivileged_userns_clone=1";
    if (aj_namespaces_are_restricted())
        return "AppArmor restricts user namespaces here; run: sudo agentjail setup";
    return "allow unprivileged user namespaces, in the container too if this is one, or accept a "
           "weaker jail with [jail] namespaces = optional";
}

static gboolean fail_with_cure(const char *cause, GError **error)
{
    int failure = errno;

    aj_error_set(error, failure, "%s", cause);
    aj_error_add_cure(error, "%s", find_cure(failure));
    return FALSE;
}

pid_t aj_namespaces_fork(int flags, GError **error)
{
    pid_t pid = syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);

    if (pid < 0)
        fail_with_cure("cannot make the jail's namespaces", error);
    return pid;
}

static gboolean write_setting(const char *path, const char *value)
{
    aj_autofd int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd >= 0 && aj_fd_write_all(fd, value, strlen(value));
}

gboolean aj_namespaces_map_ids(uid_t uid, gid_t gid, GError **error)
{
    g_autofree char *uid_map = g_strdup_printf("%u %u 1", uid, uid);
    g_autofree char *gid_map = g_strdup_printf("%u %u 1", gid, gid);
    int dumpable = prctl(PR_GET_DUMPABLE);

    /* These files belong to root while the process is not dumpable, as with secrets in memory. */
    gboolean mapped = dumpable >= 0 && prctl(PR_SET_DUMPABLE, 1) == 0 &&
                      write_setting("/proc/self/setgroups", "deny") &&
                      write_setting("/proc/self/uid_map", uid_map) &&
                      write_setting("/proc/self/gid_map", gid_map);

    return (prctl(PR_SET_DUMPABLE, dumpable == 1) == 0 && mapped) ||
           fail_with_cure("cannot set the ids in the jail's user namespace", error);
}

gboolean aj_namespaces_override_file_modes(GError **error)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();

    return uid == 0 || unshare(CLONE_NEWUSER) < 0 || aj_namespaces_map_ids(uid, gid, error);
}

gboolean aj_namespaces_forbid_nesting(GError **error)
{
    return write_setting("/proc/sys/user/max_user_namespaces", "0") ||
           aj_fail_errno(error, "cannot forbid nested user namespaces");
}

gboolean aj_namespaces_seal_proc(GError **error)
{
    aj_autofd int proc = open("/proc", O_PATH | O_CLOEXEC);

    return (proc >= 0 && aj_mount_restrict(proc, MOUNT_ATTR_RDONLY)) ||
           aj_fail_errno(error, "cannot make the jail's /proc read-only");
}

gboolean aj_capabilities_clear(GError **error)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

    return syscall(SYS_capset, &header, none) == 0 ||
           aj_fail_errno(error, "cannot drop capabilities");
}

gboolean aj_capabilities_drop(GError **error)
{
    int capability = 0;

    if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED, 0, 0, 0) < 0)
        return aj_fail_errno(error, "cannot drop capabilities");

    /* The kernel may know more capabilities than our headers, so continue until EINVAL. */
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    if (errno != EINVAL || capability <= CAP_AUDIT_READ)
        return aj_fail_errno(error, "cannot drop capabilities");
    return aj_capabilities_clear(error);
}
