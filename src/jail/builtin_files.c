#include "jail/builtin_files.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"
#include "plan/ssh_grants.h"
#include "protocol/browser_protocol.h"

static gboolean place_own_file(const AjBuiltinFileSite *site, const char *path, const GString *text,
                               GError **error)
{
    aj_autofd int fd = openat(site->root, aj_path_beneath(path, "/"),
                              O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);

    if (fd < 0 || !aj_fd_write_all(fd, text->str, text->len))
        return aj_fail_errno(error, "cannot give the jail its %s", path);
    return aj_landlock_allow(site->landlock, fd, AJ_ACCESS_READ, path, error);
}

static gboolean place_own_files(const AjBuiltinFileSite *site, GError **error)
{
    const AjRunInputs *inputs = site->inputs;

    return place_own_file(site, AJ_POLICY_COPY, inputs->policy_copy, error) &&
           (inputs->trust_bundle == NULL ||
            (place_own_file(site, AJ_TRUST_BUNDLE, inputs->trust_bundle, error) &&
             place_own_file(site, AJ_TRUST_EXTRA, inputs->trust_extra, error)));
}

static gboolean place_listener(const AjBuiltinFileSite *site, const char *path, int type,
                               int *listener, GError **error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s", site->root, path);
    *listener = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    aj_autofd int bound =
        *listener < 0 || bind(*listener, (struct sockaddr *)&address, sizeof address) < 0 ||
                listen(*listener, SOMAXCONN) < 0
            ? -1
            : open(address.sun_path, O_PATH | O_CLOEXEC);
    if (bound < 0)
        return aj_fail_errno(error, "cannot give the jail its %s", path);
    return aj_landlock_allow(site->landlock, bound, AJ_ACCESS_CONNECT, path, error);
}

static gboolean place_opener(const AjBuiltinFileSite *site, int *listener, GError **error)
{
    if (!aj_tree_make_link(site->root, aj_path_beneath(AJ_OPENER, "/"), site->plan->executable))
        return aj_fail_errno(error, "cannot give the jail its xdg-open");
    return place_listener(site, AJ_BROWSER_SOCKET, SOCK_SEQPACKET, listener, error);
}

static gboolean place_ssh_agent(const AjBuiltinFileSite *site, int *listener, GError **error)
{
    *listener = -1;
    return site->plan->ssh_agent == NULL ||
           place_listener(site, AJ_SSH_AGENT_SOCKET, SOCK_STREAM, listener, error);
}

static gboolean place_terminals(const AjBuiltinFileSite *site, GError **error)
{
    static const char *const options[] = { "ptmxmode", "666", "mode", "620", NULL };
    aj_autofd int target = aj_tree_make(site->root, "dev/pts", S_IFDIR);
    aj_autofd int tree =
        aj_mount_new_at(target, "devpts", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, options);

    if (tree < 0)
        return aj_fail_errno(error, "cannot mount the jail's /dev/pts");
    return aj_landlock_allow(site->landlock, tree,
                             AJ_ACCESS_READ | AJ_ACCESS_OVERWRITE | AJ_ACCESS_DEVICE, "/dev/pts",
                             error);
}

static gboolean place_proc(const AjBuiltinFileSite *site, GError **error)
{
    aj_autofd int tree =
        aj_mount_new_at(site->staging, "proc", AJ_MOUNT_INERT | MOUNT_ATTR_NOEXEC, NULL);

    if (tree < 0) {
        gboolean masked = errno == EPERM;

        aj_fail_errno(error, "cannot mount the jail's /proc");
        if (masked)
            aj_error_add_cure(error, "a container that masks parts of /proc must stop doing so");
        return FALSE;
    }
    return aj_landlock_allow(site->landlock, tree, AJ_ACCESS_READ | AJ_ACCESS_OVERWRITE, "/proc",
                             error);
}

gboolean aj_builtin_files_place(const AjBuiltinFileSite *site, int *browser_listener,
                                int *ssh_agent_listener, GError **error)
{
    return place_own_files(site, error) && place_opener(site, browser_listener, error) &&
           place_ssh_agent(site, ssh_agent_listener, error) && place_terminals(site, error) &&
           place_proc(site, error);
}
