#include "jail/walls.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/filter.h"
#include "host/filter_builder.h"
#include "host/loopback.h"
#include "host/namespaces.h"
#include "jail/backend.h"
#include "jail/landlock_only.h"
#include "jail/limits.h"
#include "jail/streams.h"
#include "jail/syscalls.h"
#include "policy/network.h"
#include "protocol/init_protocol.h"
#include "protocol/message.h"

static gboolean require(gboolean done, const char *step, GError **error)
{
    return done || aj_fail_errno(error, "cannot %s", step);
}

static gboolean hand_over(int control, AjInitKind kind, int given, GError **error)
{
    aj_autofd int fd = given;

    return fd >= 0 && (aj_init_send(control, kind, 0, fd) ||
                       aj_fail_errno(error, "cannot pass a descriptor to the supervisor"));
}

static gboolean listen_on_both(int control, AjInitKind kind, const AjAddress *v4, guint16 port,
                               GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (!hand_over(control, kind, aj_loopback_bind(SOCK_STREAM, &(AjEndpoint){ *v4, port }, error),
                   error))
        return FALSE;

    int v6 = aj_loopback_bind(SOCK_STREAM, &(AjEndpoint){ aj_loopback_v6, port }, &failure);
    if (v6 >= 0)
        return hand_over(control, kind, v6, error);
    if (aj_loopback_lacks_ipv6(failure))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
}

static gboolean build_network(const AjLaunch *launch, int control, GError **error)
{
    const AjPolicy *policy = launch->plan->policy;
    AjNetworkMode mode = aj_policy_number(policy, AJ_SETTING_NETWORK);

    if (!(launch->plan->features & AJ_HAS_MOUNTS))
        return mode != AJ_NETWORK_ALLOWLIST ||
               listen_on_both(control, AJ_INIT_RELAY_LISTENER, &aj_loopback_v4, 0, error);
    if (mode != AJ_NETWORK_HOST && !aj_loopback_bring_up(mode == AJ_NETWORK_ALLOWLIST, error))
        return FALSE;
    if (mode != AJ_NETWORK_ALLOWLIST)
        return TRUE;

    /* The named ports go first, or the relay might be given one of them. */
    g_autoptr(GArray) ports = aj_network_localhost_ports(policy);
    for (guint i = 0; i < ports->len; i++)
        if (!listen_on_both(control, AJ_INIT_LOCALHOST_LISTENER, &aj_loopback_v4,
                            g_array_index(ports, guint16, i), error))
            return FALSE;

    return listen_on_both(control, AJ_INIT_RELAY_LISTENER, &aj_jail_address,
                          launch->gate == AJ_GATE_PROXY ? AJ_PROXY_PORT : 0, error) &&
           hand_over(control, AJ_INIT_DNS_SOCKET,
                     aj_loopback_bind(SOCK_DGRAM, &(AjEndpoint){ aj_loopback_v4, 53 }, error),
                     error);
}

static gboolean build_terminal(const AjLaunch *launch, int control, int *terminal, GError **error)
{
    const gboolean *is_terminal = launch->is_terminal;
    int master;

    if (!is_terminal[0] && !is_terminal[1] && !is_terminal[2])
        return TRUE;
    if (!aj_streams_open_terminal(&master, terminal, error))
        return FALSE;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (is_terminal[fd] && dup2(*terminal, fd) < 0)
            return aj_fail_errno(error, "cannot give the jail its terminal");
    return hand_over(control, AJ_INIT_TERMINAL, master, error);
}

static gboolean offer_namespace(int control, GError **error)
{
    int sample = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    return require(sample >= 0, "make a socket", error) &&
           hand_over(control, AJ_INIT_NAMESPACE_SOCKET, sample, error);
}

static gboolean hand_over_handle(int control, AjHandle which, int given, GError **error)
{
    aj_autofd int fd = given;

    return require(fd >= 0 && aj_init_send(control, AJ_INIT_HANDLE, which, fd),
                   "give the supervisor its hold on the jail", error);
}

static gboolean build_root(const AjLaunch *launch, int control, AjLandlock *landlock,
                           GError **error)
{
    AjRootParts parts;

    return aj_root_enter(launch->plan, launch->inputs, &launch->storage, landlock, &parts, error) &&
           hand_over(control, AJ_INIT_PRIVATE_STORE, parts.store, error) &&
           hand_over(control, AJ_INIT_BROWSER_LISTENER, parts.browser_listener, error) &&
           (parts.ssh_agent_listener < 0 ||
            hand_over(control, AJ_INIT_SSH_AGENT_LISTENER, parts.ssh_agent_listener, error)) &&
           hand_over_handle(control, AJ_HANDLE_STAGING, parts.staging, error) &&
           hand_over_handle(control, AJ_HANDLE_MEMORY, parts.memory, error) &&
           hand_over_handle(control, AJ_HANDLE_ROOT, open("/", O_PATH), error) &&
           hand_over_handle(control, AJ_HANDLE_PROC, open("/proc", O_PATH), error) &&
           hand_over_handle(control, AJ_HANDLE_MOUNT_NAMESPACE, open("/proc/self/ns/mnt", O_RDONLY),
                            error) &&
           hand_over_handle(control, AJ_HANDLE_NETWORK_NAMESPACE,
                            open("/proc/self/ns/net", O_RDONLY), error);
}

static gboolean build_filters(AjLaunch *launch, int control, GError **error)
{
    const AjPolicy *policy = launch->plan->policy;
    AjInitMessage gate = { .value = FALSE };
    aj_autofd int none = -1;
    int listener;

    if (launch->tries_bpf_gate && !aj_message_receive(control, &gate, sizeof gate, &none, 0))
        return aj_fail_errno(error, "cannot learn which gate is in place");
    if (gate.value)
        launch->gate = AJ_GATE_BPF;
    if (launch->limits->of[AJ_LIMIT_CPUS].method == AJ_METHOD_AFFINITY &&
        !aj_filter_load(&aj_filter_fixed_affinity, NULL, error))
        return FALSE;

    return aj_syscalls_confine(policy, aj_syscalls_choose_guards(launch), &listener, error) &&
           (listener < 0 || hand_over(control, AJ_INIT_SECCOMP_LISTENER, listener, error));
}

static gboolean build_landlock_only_walls(AjLaunch *launch, int control, int *terminal,
                                          GError **error)
{
    AjLandlock landlock;

    return
        /* It does not die with the supervisor, but sees its socket close, and ends the others. */
        require(setsid() >= 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
                    prctl(PR_SET_NAME, AJ_INIT_NAME) == 0,
                "give the jail its own session", error) &&
        require(aj_fd_close_others(&control, 1), "close inherited descriptors", error) &&
        build_network(launch, control, error) &&
        aj_landlock_begin_offline(&landlock, launch->landlock_abi, error) &&
        aj_streams_allow_reopening(&landlock, error) &&
        hand_over(control, AJ_INIT_PRIVATE_STORE,
                  aj_landlock_only_arrange_files(launch, &landlock, error), error) &&
        hand_over_handle(control, AJ_HANDLE_PROC, open("/proc", O_PATH), error) &&
        build_terminal(launch, control, terminal, error) &&
        (*terminal < 0 || aj_landlock_allow(&landlock, *terminal,
                                            AJ_ACCESS_READ | AJ_ACCESS_OVERWRITE | AJ_ACCESS_DEVICE,
                                            "the terminal", error)) &&
        /* Ambient ones, as some containers give. */
        aj_capabilities_clear(error) &&
        require(prctl(PR_SET_DUMPABLE, 0) == 0, "shield the jail's init", error) &&
        aj_limits_impose(launch->limits, error) && aj_landlock_enforce(&landlock, error) &&
        aj_landlock_only_check_signals(launch->supervisor, error) &&
        aj_filter_load(&aj_filter_landlock_only, NULL, error) &&
        (launch->landlock_abi >= AJ_LANDLOCK_ABI_UNIX_SOCKETS ||
         aj_filter_load(&aj_filter_no_unix_sockets, NULL, error)) &&
        build_filters(launch, control, error);
}

gboolean aj_walls_build(AjLaunch *launch, int control, uid_t uid, gid_t gid, int *terminal,
                        GError **error)
{
    const AjPolicy *policy = launch->plan->policy;
    AjLandlock landlock;

    if (!(launch->plan->features & AJ_HAS_MOUNTS))
        return build_landlock_only_walls(launch, control, terminal, error);

    return
        /* Had the supervisor died before this, the order to start would never come. */
        require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "tie the jail to the supervisor", error) &&
        /* Out of the user's process group and away from their terminal. */
        require(setsid() >= 0, "give the jail its own session", error) &&
        /* Inherited descriptors keep their old rights. */
        require(aj_fd_close_others(&control, 1), "close inherited descriptors", error) &&
        aj_namespaces_map_ids(uid, gid, error) &&
        /* Early, so that the supervisor attaches the gate while we build. */
        (!launch->tries_bpf_gate || offer_namespace(control, error)) &&
        /* Low ports need the capabilities that are dropped below. */
        build_network(launch, control, error) &&
        aj_landlock_begin(&landlock, launch->landlock_abi, error) &&
        aj_streams_allow_reopening(&landlock, error) &&
        build_root(launch, control, &landlock, error) &&
        (aj_filter_allows_namespaces(policy) || aj_namespaces_forbid_nesting(error)) &&
        /* Many kernel settings ask only for uid 0, not for a capability. */
        (uid != 0 || aj_namespaces_seal_proc(error)) &&
        build_terminal(launch, control, terminal, error) &&
        /* Landlock does not stop mount_setattr(), so read-only mounts rest on this. */
        aj_capabilities_drop(error) &&
        /* Init is a copy of the supervisor: /proc must not show its memory or descriptors. */
        require(prctl(PR_SET_DUMPABLE, 0) == 0, "shield the jail's init", error) &&
        require(chdir(policy->context->directory) == 0, "enter the working directory", error) &&
        aj_limits_impose(launch->limits, error) && aj_landlock_enforce(&landlock, error) &&
        /* Last, so that the filter can refuse what the steps above used. */
        build_filters(launch, control, error);
}

const AjBackend aj_backend_namespaces = {
    .features = AJ_HAS_MOUNTS | AJ_HAS_OWN_NETWORK | AJ_HAS_OWN_PIDS | AJ_HAS_VISIBLE_CALLS,
};
