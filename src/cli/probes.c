#include "cli/probes.h"

#include <fcntl.h>

#include "changes/differ.h"
#include "cli/cgroup_probes.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/landlock.h"
#include "common/process.h"
#include "decide/prompt.h"
#include "host/loopback.h"
#include "host/namespaces.h"
#include "jail/caller.h"
#include "jail/run_in_namespace.h"
#include "net/keeper_link.h"
#include "protocol/broker_protocol.h"
#include "protocol/helper.h"
#include "protocol/parse_client.h"
#include "services/host_clipboard.h"

static gboolean use_namespaces(GError **error)
{
    return aj_loopback_bring_up(TRUE, error) && aj_capabilities_drop(error);
}

static char *try_namespaces(GError **error)
{
    return aj_run_trial(AJ_NAMESPACES, use_namespaces, error)
               ? g_strdup("user, mount, PID, network, IPC, UTS and cgroup; no capabilities")
               : NULL;
}

static char *try_mounts(GError **error)
{
    g_autofree char *stand_in = aj_process_find_helper(AJ_STAND_IN_NAME, error);

    return stand_in != NULL && aj_probe_mounts(error) ? g_strdup("a fresh root and /proc") : NULL;
}

static gboolean use_landlock(GError **error)
{
    AjLandlock landlock;
    int abi = aj_landlock_abi(error);

    return abi > 0 && aj_landlock_begin(&landlock, abi, error) &&
           aj_landlock_enforce(&landlock, error) &&
           (open("/", O_RDONLY | O_CLOEXEC) < 0 ||
            aj_fail(error, "a Landlock ruleset loads, but is not enforced; use another kernel"));
}

static char *try_landlock(GError **error)
{
    return aj_run_trial(0, use_landlock, error) ? g_strdup_printf("ABI %d", aj_landlock_abi(NULL))
                                                : NULL;
}

/* Init is checked here, since in a run it loads the filters. */
static char *try_seccomp(GError **error)
{
    return aj_probe_init(error) && aj_probe_filters(FALSE, error)
               ? g_strdup("an allowlist of system calls")
               : NULL;
}

/* Some command rules need what the seccomp gate does, so the listener is tried in any case. */
static char *try_gate(GError **error)
{
    g_autoptr(GError) lack = NULL;
    gboolean is_taken = aj_probe_listener_is_taken(NULL);

    if (!is_taken && !(aj_caller_check(error) && aj_probe_filters(TRUE, error)))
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

    if (socket < 0 || !aj_helper_await_and_kill(program, socket, &pid, &first, sizeof first, error))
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
        g_strv_builder_add(lines, "something else holds the seccomp listener, so command rules "
                                  "work only through stand-ins, and none can name the program *");

    g_autoptr(GError) failure = NULL;
    if (!aj_differ_try(&failure)) {
        g_autofree char *line = g_strconcat("diff cannot show a review: ", failure->message, NULL);

        g_strv_builder_add(lines, line);
    }

    g_clear_error(&failure);
    g_strfreev(aj_parse(AJ_PARSE_CONFIG, "", 0, NULL));
    if (!aj_parse_check(&failure)) {
        g_autofree char *line = g_strconcat(
            "links, SSH requests and changes to git's files are refused: ", failure->message, NULL);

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

    g_clear_error(&failure);
    g_free(aj_host_clipboard_find(NULL, &failure));
    if (g_error_matches(failure, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT))
        g_strv_builder_add(lines, failure->message);
    return g_strv_builder_end(lines);
}
