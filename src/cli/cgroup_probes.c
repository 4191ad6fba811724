#include "cli/cgroup_probes.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/address.h"
#include "common/error.h"
#include "common/fd.h"
#include "host/cgroup.h"
#include "host/namespaces.h"
#include "host/privilege.h"
#include "net/gate/bpf_maps.h"
#include "plan/limits.h"
#include "protocol/helper.h"
#include "protocol/message.h"
#include "store/runs.h"

static AjCgroup *make_cgroup(AjControllers needed, GError **error)
{
    g_autofree char *id = aj_run_new_id();

    return aj_cgroup_new(aj_cgroup_choose_site(needed), id, error);
}

/*
 * Sends a socket, waits for the gate, tries to connect, and sends the errno. The child's namespace
 * has no route, so only the gate can make that EPERM.
 */
G_NORETURN static void run_child(int channel)
{
    AjSockaddr address;
    socklen_t length =
        aj_endpoint_to_sockaddr(&(AjEndpoint){ AJ_IPV4(192, 0, 2, 1), 80 }, AF_INET, &address);
    int message = 0;

    if (aj_message_send(channel, &message, sizeof message, socket(AF_UNIX, SOCK_DGRAM, 0), 0) &&
        aj_message_receive(channel, &message, sizeof message, NULL, 0) &&
        connect(socket(AF_INET, SOCK_STREAM, 0), &address.any, length) < 0)
        aj_message_send(channel, &(int){ errno }, sizeof message, -1, 0);
    _exit(0);
}

static gboolean attach_and_check(int channel, pid_t child, const char *helper,
                                 const AjCgroup *cgroup, GError **error)
{
    aj_autofd int childs_socket = -1;
    int message = 0;

    if (!aj_message_receive(channel, &message, sizeof message, &childs_socket, 0))
        return aj_fail(error, "the trial died");

    g_autoptr(AjBpfMaps) maps = aj_bpf_maps_attach(helper, cgroup->fd, childs_socket, error);
    if (maps == NULL || !aj_cgroup_write(cgroup, "cgroup.procs", error, "%d", child))
        return FALSE;

    return (aj_message_send(channel, &message, sizeof message, -1, 0) &&
            aj_message_receive(channel, &message, sizeof message, NULL, 0) && message == EPERM) ||
           aj_fail(error, "it is attached, but does not refuse");
}

gboolean aj_probe_bpf_gate(GError **error)
{
    g_autofree char *helper = aj_privilege_find_helper(error);
    g_autoptr(AjCgroup) cgroup = helper == NULL ? NULL : make_cgroup(0, error);
    int ends[2];

    if (cgroup == NULL || !aj_message_pair(ends, error))
        return FALSE;

    aj_autofd int channel = ends[0];
    GPid child = aj_namespaces_fork(CLONE_NEWUSER | CLONE_NEWNET, error);

    if (child == 0) {
        close(ends[0]);
        run_child(ends[1]);
    }
    close(ends[1]);

    gboolean refuses = child > 0 && attach_and_check(channel, child, helper, cgroup, error);
    aj_helper_kill(&child);
    return refuses;
}

char *aj_probe_limits(GError **error)
{
    g_autoptr(AjCgroup) cgroup =
        make_cgroup(AJ_CONTROLLER_MEMORY | AJ_CONTROLLER_CPU | AJ_CONTROLLER_PIDS, NULL);
    GString *text = g_string_new(NULL);

    (void)error;
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++) {
        AjLimitMethod method =
            aj_limit_choose_method(kind, cgroup == NULL ? 0 : cgroup->controllers);

        g_string_append_printf(text, "%s%s by %s", kind == 0 ? "" : ", ", aj_limit_name(kind),
                               aj_limit_method_name(method));
    }
    return g_string_free(text, FALSE);
}
