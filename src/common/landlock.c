#include "common/landlock.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/landlock_compat.h"

#define RIGHT(name) LANDLOCK_ACCESS_FS_##name

#define ABI_1_RIGHTS ((RIGHT(MAKE_SYM) << 1) - 1)
#define FILE_RIGHTS                                                                                \
    (RIGHT(EXECUTE) | RIGHT(WRITE_FILE) | RIGHT(READ_FILE) | RIGHT(TRUNCATE) | RIGHT(IOCTL_DEV) |  \
     RIGHT(RESOLVE_UNIX))

static const struct {
    int abi;
    guint64 rights;
} rights_by_abi[] = {
    { 1, ABI_1_RIGHTS },
    { AJ_LANDLOCK_ABI_RENAME, RIGHT(REFER) },
    { AJ_LANDLOCK_ABI_TRUNCATE, RIGHT(TRUNCATE) },
    { AJ_LANDLOCK_ABI_DEVICE_IOCTL, RIGHT(IOCTL_DEV) },
    { AJ_LANDLOCK_ABI_UNIX_SOCKETS, RIGHT(RESOLVE_UNIX) },
};

static const struct {
    AjAccess access;
    guint64 rights;
} rights_by_access[] = {
    { AJ_ACCESS_LIST, RIGHT(READ_DIR) },
    { AJ_ACCESS_READ, RIGHT(READ_DIR) | RIGHT(READ_FILE) | RIGHT(EXECUTE) },
    { AJ_ACCESS_OVERWRITE | AJ_ACCESS_CHANGE, RIGHT(WRITE_FILE) | RIGHT(TRUNCATE) },
    { AJ_ACCESS_CHANGE, RIGHT(REMOVE_DIR) | RIGHT(REMOVE_FILE) | RIGHT(MAKE_DIR) | RIGHT(MAKE_REG) |
                            RIGHT(MAKE_SOCK) | RIGHT(MAKE_FIFO) | RIGHT(MAKE_SYM) | RIGHT(REFER) },
    { AJ_ACCESS_DEVICE, RIGHT(IOCTL_DEV) },
    { AJ_ACCESS_CONNECT, RIGHT(RESOLVE_UNIX) },
};

/* Some of Red Hat's kernels report ABI 6, and lack one of its two scopes. */
static gboolean lacks_signal_scope(void)
{
    AjLandlockRulesetAttr ruleset = { .scoped = LANDLOCK_SCOPE_SIGNAL };
    aj_autofd int fd = syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);

    return fd < 0 && errno == EINVAL;
}

int aj_landlock_abi(GError **error)
{
    int abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    if (abi > 0)
        return abi == AJ_LANDLOCK_ABI_SCOPES && lacks_signal_scope() ? abi - 1 : abi;

    gboolean switched_off = errno == EOPNOTSUPP;
    aj_fail_errno(error, "Landlock is not available");
    aj_error_add_cure(error, "%s",
                      switched_off
                          ? "add landlock to the kernel's lsm= boot setting"
                          : "it needs Linux 5.13 or later, and a container must allow its calls");
    return 0;
}

static gboolean begin(AjLandlock *landlock, int abi, guint64 port_rights, GError **error)
{
    AjLandlockRulesetAttr ruleset = { .handled_access_net = port_rights };

    for (gsize i = 0; i < G_N_ELEMENTS(rights_by_abi); i++)
        if (abi >= rights_by_abi[i].abi)
            ruleset.handled_access_fs |= rights_by_abi[i].rights;
    if (abi >= AJ_LANDLOCK_ABI_SCOPES)
        ruleset.scoped = LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | LANDLOCK_SCOPE_SIGNAL;

    landlock->handled = ruleset.handled_access_fs;
    landlock->fd = syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);
    if (landlock->fd < 0)
        return aj_fail_errno(error, "cannot make a Landlock ruleset");
    return TRUE;
}

/* Landlock's port rules are not used: they cannot tell the jail's loopback from other hosts. */
gboolean aj_landlock_begin(AjLandlock *landlock, int abi, GError **error)
{
    return begin(landlock, abi, 0, error);
}

gboolean aj_landlock_begin_offline(AjLandlock *landlock, int abi, GError **error)
{
    return begin(landlock, abi, LANDLOCK_ACCESS_NET_BIND_TCP | LANDLOCK_ACCESS_NET_CONNECT_TCP,
                 error);
}

gboolean aj_landlock_allow(AjLandlock *landlock, int fd, AjAccess access, const char *name,
                           GError **error)
{
    struct landlock_path_beneath_attr rule = { .parent_fd = fd };
    struct stat status;

    if (fstat(fd, &status) < 0)
        return aj_fail_errno(error, "cannot examine %s", name);

    for (gsize i = 0; i < G_N_ELEMENTS(rights_by_access); i++)
        if (access & rights_by_access[i].access)
            rule.allowed_access |= rights_by_access[i].rights & landlock->handled;
    if (!S_ISDIR(status.st_mode))
        rule.allowed_access &= FILE_RIGHTS;

    if (rule.allowed_access != 0 &&
        syscall(SYS_landlock_add_rule, landlock->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return aj_fail_errno(error, "cannot add a Landlock rule for %s", name);
    return TRUE;
}

gboolean aj_landlock_enforce(AjLandlock *landlock, GError **error)
{
    aj_autofd int ruleset = aj_fd_steal(&landlock->fd);

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return aj_fail_errno(error, "cannot set no_new_privs");
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return aj_fail_errno(error, "cannot enforce the Landlock rules");
    return TRUE;
}

gboolean aj_landlock_step_down(GError **error)
{
    /* Every layer refuses moves between directories unless it has a rule for them. */
    AjLandlockRulesetAttr ruleset = { .handled_access_fs = LANDLOCK_ACCESS_FS_REFER,
                                      .scoped = LANDLOCK_SCOPE_SIGNAL };
    aj_autofd int root = open("/", O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = { LANDLOCK_ACCESS_FS_REFER, root };
    aj_autofd int fd = syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);

    if (fd < 0 || syscall(SYS_landlock_add_rule, fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return aj_fail_errno(error, "cannot make a Landlock ruleset");
    return aj_landlock_enforce(&(AjLandlock){ aj_fd_steal(&fd), 0 }, error);
}
