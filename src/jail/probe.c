#include "jail/probe.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/filter.h"
#include "host/mount.h"
#include "host/namespaces.h"
#include "jail/backend.h"
#include "jail/run_in_namespace.h"

static gboolean use_mounts(GError **error)
{
    aj_autofd int old_root = open("/", O_PATH | O_CLOEXEC);
    aj_autofd int root = aj_mount_new("tmpfs", 0, NULL);
    aj_autofd int proc =
        root < 0
            ? -1
            : aj_mount_new("proc", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, NULL);

    if (proc >= 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
        aj_mount_restrict(root, MOUNT_ATTR_RDONLY) && aj_mount_attach(root, old_root) &&
        fchdir(root) == 0 && syscall(SYS_pivot_root, ".", ".") == 0)
        return TRUE;
    aj_fail_errno(error, "cannot build a root with a /proc of its own");
    aj_error_add_cure(error, "a container must allow mounts, and mask no part of /proc");
    return FALSE;
}

gboolean aj_probe_mounts(GError **error)
{
    return aj_run_trial(AJ_NAMESPACES, use_mounts, error);
}

static gboolean load_filters(const struct sock_fprog *guards, int *listener, GError **error)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return aj_fail_errno(error, "cannot set no_new_privs");
    /* The other allowlist would make the call below wait for an answer from this very process. */
    if (!aj_filter_load(&aj_filters[AJ_FILTER_SILENT_ALLOWLIST], NULL, error) ||
        !aj_filter_load(guards, listener, error))
        return FALSE;
    /* With no flag, unshare() does nothing, and succeeds unless a filter refuses it. */
    return unshare(0) < 0 ||
           aj_fail(error, "a seccomp filter loads, but is not enforced; use another kernel");
}

static gboolean use_filters(GError **error)
{
    return load_filters(&aj_filters[AJ_FILTER_GUARDS], NULL, error);
}

static gboolean use_listener(GError **error)
{
    int listener;

    return load_filters(&aj_filters[AJ_FILTER_GATED_EXEC_GUARDS], &listener, error);
}

gboolean aj_probe_filters(gboolean with_listener, GError **error)
{
    return aj_run_trial(0, with_listener ? use_listener : use_filters, error);
}

gboolean aj_probe_init(GError **error)
{
    AjBackend no_walls = { .build_walls = aj_walls_begin, .kill = aj_backend_namespaces.kill };
    AjLaunch launch = { .backend = &no_walls };
    AjJail jail = { .pid = -1, .control = -1 };
    g_auto(AjFrame) frame = { 0 };

    getrlimit(RLIMIT_NOFILE, &launch.descriptor_limit);
    /* No order has the kind 0. The reply comes second, after AJ_INIT_WALLS_BUILT. */
    gboolean answers = aj_jail_launch(&launch, (int[]){ -1, -1, -1 }, &jail, error) &&
                       aj_jail_send(&jail, &frame, error) &&
                       aj_jail_receive(&jail, &frame, NULL, error) &&
                       aj_jail_receive(&jail, &frame, NULL, error) &&
                       (frame.kind == AJ_UNSUPPORTED || aj_jail_fail(&frame, error));
    aj_jail_destroy(&jail);
    return answers;
}

static gboolean find_listener_taken(GError **error)
{
    g_autoptr(GError) failure = NULL;

    return (!use_listener(&failure) && failure->code == EBUSY) ||
           aj_fail(error, "the listener is free");
}

gboolean aj_probe_listener_is_taken(GError **cause)
{
    if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER || !aj_run_trial(0, find_listener_taken, NULL))
        return FALSE;
    aj_fail(cause,
            "something else holds the only one, as WSL2's mirrored networking does; turn that off");
    return TRUE;
}
