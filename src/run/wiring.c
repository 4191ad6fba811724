#include "run/wiring.h"

#include "common/error.h"
#include "guard/protection.h"
#include "limits/watchdog.h"
#include "net/gate/bpf_gate.h"
#include "net/gate/seccomp_gate.h"
#include "net/network.h"
#include "run/control.h"
#include "services/browser.h"
#include "services/command_rules.h"
#include "services/learn_tracer.h"
#include "services/ssh_agent.h"
#include "services/sync.h"
#include "store/runs.h"

struct AjWiring {
    AjRun *run;
    AjGate *bpf_gate; /* until the network takes it */
    AjAudit *audit;
    AjQuestions *questions;
    AjControl *control;
    AjSeccompListener *listener;
    AjLearnTracer *learn_tracer;
    AjCommandRules commands;
    AjNetwork *network;
    AjPorts *ports;
    AjBrowser *browser;
    AjSshAgent *ssh_agent;
    AjSync *sync;
    AjWatchdog *watchdog;
    AjProtection *protection;
};

static gboolean is_gated(const AjRun *run)
{
    return aj_policy_number(run->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;
}

AjWiring *aj_wiring_new(AjRun *run, GError **error)
{
    AjPorts *ports = aj_ports_new(run->policy, &run->handles[AJ_HANDLE_NETWORK_NAMESPACE], error);
    if (ports == NULL)
        return NULL;

    AjWiring *wiring = g_new(AjWiring, 1);
    *wiring = (AjWiring){ .run = run, .ports = ports };
    return wiring;
}

gboolean aj_wiring_attach_gate(AjWiring *wiring, int socket, GError **error)
{
    AjRun *run = wiring->run;
    g_autoptr(GError) cause = NULL;

    wiring->bpf_gate = aj_bpf_gate_new(run->policy, run->request->plan->machine.attach_program,
                                       run->cgroup.cgroup->fd, socket, &cause);
    if (wiring->bpf_gate == NULL) {
        aj_error_add_cure(&cause, "use gate = auto, which falls back on seccomp");
        return aj_machine_allow_fallback(run->policy, cause, error) &&
               aj_cgroup_renew(run->cgroup.cgroup, error);
    }
    run->launch.gate = AJ_GATE_BPF;
    return TRUE;
}

static gboolean open_audit(AjWiring *wiring, GError **error)
{
    AjRun *run = wiring->run;
    static const char *const gate_names[] = {
        [AJ_GATE_BPF] = "bpf", [AJ_GATE_SECCOMP] = "seccomp", [AJ_GATE_PROXY] = "proxy"
    };
    g_autofree char *program = g_path_get_basename(run->request->plan->command[0]);
    AjStartEvent start = {
        .run = run->id,
        .project = run->policy->context->project,
        .profile = run->request->profile,
        .program = program,
        .network = aj_policy_setting(run->policy, AJ_SETTING_NETWORK)->value,
        .gate = is_gated(run) ? gate_names[run->launch.gate] : "none",
        .landlock_abi = run->launch.landlock_abi,
    };
    int fd = aj_run_create_log(run->request->store, run->id, error);

    wiring->audit = fd < 0 ? NULL : aj_audit_start(fd, &start, error);
    return wiring->audit != NULL;
}

gboolean aj_wiring_connect(AjWiring *wiring, GError **error)
{
    AjRun *run = wiring->run;
    const AjRunRequest *request = run->request;

    if (!open_audit(wiring, error))
        return FALSE;

    AjQuestionsSetup setup = { run->policy, request->store, run->id, request->prompt_program,
                               run->summary };
    wiring->questions = aj_questions_new(&setup);
    wiring->network = aj_network_new(run->policy, wiring->audit, run->summary, wiring->questions,
                                     wiring->ports, request->broker_program, request->keeper);
    if (wiring->bpf_gate != NULL)
        aj_network_take_gate(wiring->network, g_steal_pointer(&wiring->bpf_gate));

    wiring->protection = aj_protection_new(
        &(AjProtectionSetup){ request->plan, request->store, run->id, &run->jail, run->handles,
                              wiring->audit, run->summary, request->review });
    wiring->control = aj_control_new(request->store, run->id, wiring->questions, wiring->network,
                                     &run->stop_wanted, error);
    return wiring->control != NULL;
}

static void take_listener(AjWiring *wiring, int listener)
{
    AjRun *run = wiring->run;

    wiring->listener = aj_seccomp_listener_new(listener);
    wiring->commands = (AjCommandRules){
        .policy = run->policy,
        .audit = wiring->audit,
        .summary = run->summary,
        .questions = wiring->questions,
        .notifier = wiring->listener,
    };
    if (run->launch.guards_commands)
        aj_command_rules_start(&wiring->commands);
    if (run->launch.learns)
        wiring->learn_tracer = aj_learn_tracer_new(run->request->plan, run->handles[AJ_HANDLE_ROOT],
                                                   wiring->listener, run->request->refusals);

    gboolean shares_host_network = !(run->request->plan->features & AJ_HAS_OWN_NETWORK);

    if (is_gated(run) && (shares_host_network || run->launch.gate == AJ_GATE_SECCOMP))
        aj_network_take_gate(wiring->network,
                             aj_seccomp_gate_new(wiring->listener, shares_host_network));
}

gboolean aj_wiring_take(AjWiring *wiring, AjInitKind kind, int index, int fd, GError **error)
{
    AjRun *run = wiring->run;

    switch (kind) {
    case AJ_INIT_DNS_SOCKET:
        aj_network_take_dns_socket(wiring->network, fd);
        return TRUE;
    case AJ_INIT_SECCOMP_LISTENER:
        take_listener(wiring, fd);
        return TRUE;
    case AJ_INIT_PRIVATE_STORE:
        wiring->sync = aj_sync_new(run->request->plan, fd, run->summary);
        return TRUE;
    case AJ_INIT_HANDLE:
        run->handles[index] = fd;
        return TRUE;
    case AJ_INIT_BROWSER_LISTENER:
        wiring->browser =
            aj_browser_new(&(AjBrowserSetup){ run->request->plan, wiring->audit, run->summary,
                                              wiring->questions, wiring->ports },
                           fd);
        return TRUE;
    case AJ_INIT_SSH_AGENT_LISTENER:
        wiring->ssh_agent = aj_ssh_agent_new(&(AjSshAgentSetup){ run->request->plan, wiring->audit,
                                                                 run->summary, wiring->questions },
                                             fd);
        return TRUE;
    default:
        return aj_network_take_listener(wiring->network, fd, kind == AJ_INIT_RELAY_LISTENER, error);
    }
}

gboolean aj_wiring_start(AjWiring *wiring, GError **error)
{
    AjRun *run = wiring->run;

    if (!aj_jail_cgroup_admit(&run->cgroup, run->jail.pid, error))
        return FALSE;

    aj_network_open(wiring->network);
    wiring->watchdog =
        aj_watchdog_new(&run->cgroup.limits, run->cgroup.cgroup, run->request->plan->features,
                        run->handles[AJ_HANDLE_PROC], run->handles[AJ_HANDLE_MEMORY], wiring->audit,
                        run->summary, error);
    return wiring->watchdog != NULL && aj_protection_begin(wiring->protection, error);
}

void aj_wiring_catch_up(gpointer wiring)
{
    aj_protection_catch_up(((AjWiring *)wiring)->protection);
}

gboolean aj_wiring_check_files(AjWiring *wiring, GError **error)
{
    return aj_protection_finish(wiring->protection, error);
}

void aj_wiring_finish(AjWiring *wiring, gboolean interrupted, gboolean timed_out)
{
    const AjRule *limit = aj_policy_setting(wiring->run->policy, AJ_SETTING_TIME);

    aj_watchdog_last_look(wiring->watchdog);
    aj_network_finish(wiring->network, interrupted);
    if (timed_out)
        aj_audit_record(wiring->audit, &(AjEvent){ "limit", "time", .rule = limit });
}

void aj_wiring_disconnect(AjWiring *wiring)
{
    g_clear_pointer(&wiring->protection, aj_protection_free);
    g_clear_pointer(&wiring->watchdog, aj_watchdog_free);
    if (wiring->bpf_gate != NULL)
        wiring->bpf_gate->free(wiring->bpf_gate);
    g_clear_pointer(&wiring->run->cgroup.cgroup, aj_cgroup_free);
    /* First, since those who wait on a question are told through what follows. */
    g_clear_pointer(&wiring->questions, aj_questions_free);
    g_clear_pointer(&wiring->listener, aj_seccomp_listener_free);
    g_clear_pointer(&wiring->learn_tracer, aj_learn_tracer_free);
    g_clear_pointer(&wiring->network, aj_network_free);
    g_clear_pointer(&wiring->browser, aj_browser_free);
    g_clear_pointer(&wiring->ssh_agent, aj_ssh_agent_free);
    g_clear_pointer(&wiring->ports, aj_ports_free);
    g_clear_pointer(&wiring->sync, aj_sync_free);
}

void aj_wiring_free(AjWiring *wiring, int status)
{
    const AjRun *run = wiring->run;
    g_autoptr(GError) unwritten = NULL;

    if (wiring->audit != NULL && !aj_audit_finish(wiring->audit, status, &unwritten))
        aj_summary_add_warning(run->summary, "%s", unwritten->message);
    aj_summary_print(run->summary, run->id, run->request->quiet);

    /* Last, since whoever waits for the run watches this socket. */
    g_clear_pointer(&wiring->control, aj_control_free);
    g_clear_pointer(&wiring->audit, aj_audit_free);
    g_free(wiring);
}
