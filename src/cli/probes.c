#include "cli/probes.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "changes/differ.h"
#include "cli/cgroup_probes.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/landlock.h"
#include "common/process.h"
#include "decide/prompt.h"
#include "host/loopback.h"
#include "host/mount.h"
#include "host/namespaces.h"
#include "jail/caller.h"
#include "jail/syscalls.h"
#include "net/keeper_link.h"
#include "protocol/broker_protocol.h"
#include "protocol/helper.h"
#include "protocol/init_protocol.h"
#include "protocol/message.h"

typedef gboolean (*Trial)(GError **error);

static gboolean run_in_child(int namespaces, Trial trial, GError **error)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    int ends[2];

    if (!aj_message_pair(ends, error))
        return FALSE;

    aj_autofd int ours = ends[0];
    pid_t child = aj_namespaces_fork(namespaces, error);
    if (child == 0) {
        GError *failure = NULL;

        if ((namespaces == 0 || aj_namespaces_map_ids(uid, gid, &failure)) && trial(&failure))
            aj_init_send(ends[1], AJ_INIT_READY, 0, -1);
        else
            aj_init_send_failure(ends[1], failure);
        _exit(0);
    }
    close(ends[1]);
    if (child < 0)
        return FALSE;

    AjInitMessage verdict;
    aj_autofd int none = -1;
    gboolean answered = aj_message_receive(ours, &verdict, sizeof verdict, &none, 0);
    waitpid(child, NULL, 0);
    if (!answered)
        return aj_fail(error,
                       "the trial was killed; a filter around agentjail may forbid its calls");
    return verdict.kind == AJ_INIT_READY || aj_fail(error, "%s", verdict.text);
}

static gboolean use_namespaces(GError **error)
{
    return aj_loopback_bring_up(TRUE, error) && aj_capabilities_drop(error);
}

static char *try_namespaces(GError **error)
{
    return run_in_child(AJ_NAMESPACES, use_namespaces, error)
               ? g_strdup("user, mount, PID, network, IPC, UTS and cgroup; no capabilities")
               : NULL;
}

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

static char *try_mounts(GError **error)
{
    return run_in_child(AJ_NAMESPACES, use_mounts, error) ? g_strdup("a fresh root and /proc")
                                                          : NULL;
}

gboolean aj_probe_has_namespaces(void)
{
    return run_in_child(AJ_NAMESPACES, use_mounts, NULL);
}

static gboolean fail_unenforced(const char *what, GError **error)
{
    return aj_fail(error, "%s loads, but is not enforced; use another kernel", what);
}

static gboolean use_landlock(GError **error)
{
    AjLandlock landlock;
    int abi = aj_landlock_abi(error);

    return abi > 0 && aj_landlock_begin(&landlock, abi, error) &&
           aj_landlock_enforce(&landlock, error) &&
           (open("/", O_RDONLY | O_CLOEXEC) < 0 || fail_unenforced("a Landlock ruleset", error));
}

static char *try_landlock(GError **error)
{
    return run_in_child(0, use_landlock, error) ? g_strdup_printf("ABI %d", aj_landlock_abi(NULL))
                                                : NULL;
}

static gboolean load_filters(AjFilterKind guards, GError **error)
{
    int listener;

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return aj_fail_errno(error, "cannot set no_new_privs");
    if (!aj_syscalls_confine(NULL, guards, &listener, error))
        return FALSE;
    /* With no flag, unshare() does nothing, and succeeds wherever it is let through. */
    return unshare(0) < 0 || fail_unenforced("a seccomp filter", error);
}

static gboolean use_filters(GError **error)
{
    return load_filters(AJ_FILTER_GUARDS, error);
}

static char *try_seccomp(GError **error)
{
    return run_in_child(0, use_filters, error) ? g_strdup("an allowlist of system calls") : NULL;
}

static gboolean use_gate(GError **error)
{
    return aj_caller_check(error) && load_filters(AJ_FILTER_GATED_EXEC_GUARDS, error);
}

static gboolean find_listener_taken(GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (!load_filters(AJ_FILTER_GATED_EXEC_GUARDS, &failure) && failure->code == EBUSY)
        return TRUE;
    return aj_fail(error, "it is not");
}

gboolean aj_probe_listener_is_taken(GError **cause)
{
    if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER || !run_in_child(0, find_listener_taken, NULL))
        return FALSE;
    aj_fail(cause,
            "something else holds the only one, as WSL2's mirrored networking does; turn that off");
    return TRUE;
}

/* Command rules need what the seccomp gate does, so that is tried in any case. */
static char *try_gate(GError **error)
{
    g_autoptr(GError) lack = NULL;
    gboolean is_taken = aj_probe_listener_is_taken(NULL);

    if (!is_taken && !run_in_child(0, use_gate, error))
        return NULL;
    return aj_probe_bpf_gate(&lack)
               ? g_strdup("bpf")
               : g_strdup_printf("%s, and not bpf: %s", is_taken ? "proxy" : "seccomp",
                                 lack->message);
}

static char *try_broker(GError **error)
{
    g_autofree char *program = aj_process_find_helper(AJ_BROKER_NAME, error);
    GPid pid = 0;
    aj_autofd int socket = program == NULL ? -1 : aj_helper_spawn(program, NULL, &pid, error);
    AjBrokerMessage first;

    if (socket < 0 || !aj_helper_hear_and_kill(program, socket, &pid, &first, sizeof first, error))
        return NULL;
    if (first.kind == AJ_BROKER_READY)
        return g_strdup("confines itself");

    aj_fail(error, "%.*s", (int)sizeof first.text, first.text);
    return NULL;
}

static char *try_keeper(GError **error)
{
    return aj_keeper_link_try(error) ? g_strdup("confines itself, and makes a CA") : NULL;
}

const AjProbe aj_probes[] = {
    { "namespaces", try_namespaces }, { "mounts", try_mounts },      { "landlock", try_landlock },
    { "seccomp", try_seccomp },       { "gate", try_gate },          { "broker", try_broker },
    { "keeper", try_keeper },         { "limits", aj_probe_limits }, { 0 },
};

GStrv aj_probe_notes(void)
{
    static const struct {
        int closed_by;
        const char *gap;
    } gaps[] = {
        { AJ_LANDLOCK_ABI_RENAME,
          "moving or linking a file to another directory fails with EXDEV (until Linux 5.19)" },
        { AJ_LANDLOCK_ABI_TRUNCATE,
          "a file given as standard input can be truncated (until Linux 6.2)" },
        { AJ_LANDLOCK_ABI_SCOPES, "network = host is refused (until Linux 6.12)" },
        { AJ_LANDLOCK_ABI_UNIX_SOCKETS,
          "a host socket inside a granted directory is reachable (until Linux 7.1)" },
    };
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    int abi = aj_landlock_abi(NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(gaps); i++)
        if (abi > 0 && abi < gaps[i].closed_by)
            g_strv_builder_add(lines, gaps[i].gap);
    if (aj_probe_listener_is_taken(NULL))
        g_strv_builder_add(
            lines, "something else holds the seccomp listener, so command rules are not in force");

    g_autoptr(GError) failure = NULL;
    if (!aj_differ_try(&failure)) {
        g_autofree char *line = g_strconcat("diff cannot show a review: ", failure->message, NULL);

        g_strv_builder_add(lines, line);
    }

    g_autofree char *prompt = aj_process_find_helper(AJ_PROMPT_NAME, NULL);
    if (prompt == NULL)
        g_strv_builder_add(
            lines, AJ_PROMPT_NAME
            " is missing, so no question reaches the desktop; install agentjail again");
    else if (!aj_prompt_has_desktop())
        g_strv_builder_add(lines,
                           "there is no session bus here; answer questions with agentjail watch");
    return g_strv_builder_end(lines);
}
