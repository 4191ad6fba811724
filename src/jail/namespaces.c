/* The usual back end: namespaces and a root of the jail's own, then Landlock and seccomp. */
#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/text.h"
#include "host/filter_builder.h"
#include "host/loopback.h"
#include "host/namespaces.h"
#include "host/pid_files.h"
#include "jail/backend.h"
#include "jail/limits.h"
#include "jail/root.h"
#include "jail/streams.h"
#include "jail/syscalls.h"

static int choose_namespaces(const AjPlan *plan)
{
    return aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST
               ? AJ_NAMESPACES & ~CLONE_NEWNET
               : AJ_NAMESPACES;
}

/* The eBPF gate identifies the jail's network namespace by this socket, and sets it up with it. */
static gboolean send_namespace_socket(const AjWalls *walls, GError **error)
{
    int sample = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_ROUTE);

    return aj_walls_require(sample >= 0, "make a socket", error) &&
           aj_walls_send(walls, AJ_INIT_NAMESPACE_SOCKET, 0, sample, error);
}

static gboolean build_network(const AjWalls *walls, GError **error)
{
    const AjPolicy *policy = walls->launch->plan->policy;
    AjNetworkMode mode = aj_policy_number(policy, AJ_SETTING_NETWORK);

    if (mode != AJ_NETWORK_HOST && !aj_loopback_bring_up(mode == AJ_NETWORK_ALLOWLIST, error))
        return FALSE;
    if (mode != AJ_NETWORK_ALLOWLIST)
        return TRUE;

    return aj_walls_send_relay(walls, &aj_jail_address, AJ_PROXY_PORT, error) &&
           aj_walls_send(walls, AJ_INIT_DNS_SOCKET, 0,
                         aj_loopback_bind(SOCK_DGRAM, &(AjEndpoint){ aj_loopback_v4, 53 }, error),
                         error);
}

static gboolean send_handles(const AjWalls *walls, GError **error)
{
    return aj_walls_send_handle(walls, AJ_HANDLE_ROOT, "/", O_PATH, error) &&
           aj_walls_send_handle(walls, AJ_HANDLE_PROC, "/proc", O_PATH, error) &&
           aj_walls_send_handle(walls, AJ_HANDLE_MOUNT_NAMESPACE, "/proc/self/ns/mnt", O_RDONLY,
                                error) &&
           aj_walls_send_handle(walls, AJ_HANDLE_NETWORK_NAMESPACE, "/proc/self/ns/net", O_RDONLY,
                                error);
}

/* This is no wall, so a pid that cannot be reserved draws only a warning. */
static gboolean reserve_pids(const AjWalls *walls, GError **error)
{
    g_auto(AjFrame) frame = { 0 };

    while (aj_frame_receive(walls->control, &frame, NULL)) {
        if (frame.id == 0)
            return TRUE;

        g_autofree char *warning =
            aj_pid_reserve((pid_t)frame.id) ? NULL : aj_pid_file_warning(frame.body);
        if (warning != NULL)
            aj_say("warning: %s", warning);
    }
    return aj_walls_require(FALSE, "hear from the supervisor", error);
}

/* Init loads the seccomp filters afterwards, so they can refuse the calls that are used here. */
static gboolean build_walls(AjWalls *walls, GError **error)
{
    const AjLaunch *launch = walls->launch;
    const AjPolicy *policy = launch->plan->policy;

    return
        /* If the supervisor has died before this, no order to start a command ever comes. */
        aj_walls_require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "tie the jail to the supervisor",
                         error) &&
        aj_walls_begin(walls, error) && aj_namespaces_map_ids(walls->uid, walls->gid, error) &&
        /* Early, so that the supervisor attaches the gate while we build. */
        (!launch->tries_bpf_gate || send_namespace_socket(walls, error)) &&
        /* Low ports need the capabilities that are dropped below. */
        build_network(walls, error) &&
        aj_landlock_begin(&walls->landlock, launch->plan->machine.landlock_abi, error) &&
        aj_streams_allow_reopening(&walls->landlock, walls->launch->is_terminal, error) &&
        aj_root_enter(walls, error) && send_handles(walls, error) &&
        (aj_filter_allows_namespaces(policy) || aj_namespaces_forbid_nesting(error)) &&
        /* Many kernel settings in /proc check only for uid 0, and not for a capability. */
        (walls->uid != 0 || aj_namespaces_seal_proc(error)) &&
        aj_walls_make_terminal(walls, error) && aj_landlock_enforce(&walls->landlock, error) &&
        reserve_pids(walls, error) &&
        /* Landlock does not stop mount_setattr(), so read-only mounts depend on this. */
        aj_capabilities_drop(error) &&
        aj_walls_require(chdir(policy->context->directory) == 0, "enter the working directory",
                         error) &&
        aj_limits_impose(launch->limits, error) && aj_syscalls_fix_affinity(launch, error);
}

/* The kernel ends the rest of a PID namespace before it lets the first process be reaped. */
static void kill_jail(const AjJail *jail)
{
    kill(jail->pid, SIGKILL);
}

const AjBackend aj_backend_namespaces = {
    .features = AJ_HAS_MOUNTS | AJ_HAS_OWN_NETWORK | AJ_HAS_OWN_PIDS | AJ_HAS_OWN_IDS |
                AJ_HAS_VISIBLE_CALLS,
    .choose_namespaces = choose_namespaces,
    .build_walls = build_walls,
    .kill = kill_jail,
};
