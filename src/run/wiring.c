#include "run/wiring.h"

#include "common/error.h"
#include "common/fd.h"
#include "decide/grants.h"
#include "git/refs.h"
#include "guard/protection.h"
#include "limits/watchdog.h"
#include "net/network.h"
#include "policy/change.h"
#include "run/control.h"
#include "run/exec_server.h"
#include "run/grant_server.h"
#include "run/janitor.h"
#include "run/prepare.h"
#include "run/requests.h"
#include "run/review_grants.h"
#include "services/checkpoint_worker.h"
#include "services/services.h"

struct AjWiring {
    AjRun *run;
    AjControl *control;
    AjSeccompListener *listener;
    AjNetwork *network;
    AjServices services;
    AjWatchdog *watchdog;
    AjProtection *protection;
    AjReviewGrants *review_grants;
    AjJanitor *janitor;
    AjExecServer *execs;
    AjGrants *grants;
    AjRequests *requests; /* NULL in a jail without mounts */
};

static gboolean is_gated(const AjRun *run)
{
    return aj_policy_number(run->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;
}

static gboolean follow_plan(gpointer data, const AjPlan *old, GError **error)
{
    AjWiring *wiring = data;

    /* First, so that no other failure leaves the secrets with a policy that is then freed. */
    if (!aj_network_follow_secrets(wiring->network, error))
        return FALSE;
    if (wiring->requests != NULL)
        aj_requests_follow(wiring->requests);

    if (!aj_prepare_record_mounts(wiring->run, error) ||
        !aj_review_grants_follow(wiring->review_grants, old, error) ||
        !aj_protection_follow(wiring->protection, error))
        return FALSE;

    if (!aj_services_follow(&wiring->services, old, error))
        return FALSE;

    if (!aj_ports_follow(wiring->services.ports, error))
        return FALSE;

    if (!aj_network_follow(wiring->network, error))
        return FALSE;

    return TRUE;
}

static void end_jail(gpointer wiring)
{
    aj_jail_abort(&((AjWiring *)wiring)->run->jail);
}

static gboolean is_in_use(gpointer wiring, const AjRule *revoked)
{
    return aj_network_uses_answer(((AjWiring *)wiring)->network, revoked);
}

AjWiring *aj_wiring_new(AjRun *run, GError **error)
{
    AjNetwork *network =
        aj_network_new(run->decider, run->request->broker_program, run->request->keeper,
                       &run->handles[AJ_HANDLE_NETWORK_NAMESPACE], error);
    if (network == NULL)
        return NULL;

    AjWiring *wiring = g_new(AjWiring, 1);
    *wiring = (AjWiring){ .run = run,
                          .network = network,
                          .services = { .decider = run->decider,
                                        .ports = aj_network_ports(network),
                                        .logins = run->request->inputs->logins } };
    return wiring;
}

gboolean aj_wiring_attach_gate(AjWiring *wiring, int socket, GError **error)
{
    AjRun *run = wiring->run;
    g_autoptr(GError) cause = NULL;

    if (!aj_network_attach_bpf_gate(wiring->network, run->request->plan->machine.attach_program,
                                    run->cgroup.cgroup->fd, socket, &cause)) {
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
    const char *command = run->request->plan->command[0];
    g_autofree char *program = command == NULL ? NULL : g_path_get_basename(command);
    g_autofree char *branch = aj_refs_name_branch(&run->request->plan->repository);
    AjStartEvent start = {
        .run = run->id,
        .name = run->context.name,
        .project = run->policy->context->project,
        .profile = run->request->profile,
        .program = program,
        .branch = branch,
        .is_started = run->request->starter != NULL,
        .network = aj_policy_setting(run->policy, AJ_SETTING_NETWORK)->value,
        .gate = is_gated(run) ? gate_names[run->launch.gate] : "none",
        .landlock_abi = run->request->plan->machine.landlock_abi,
    };

    return aj_decider_open_log(run->decider, &start, error);
}

gboolean aj_wiring_connect(AjWiring *wiring, GError **error)
{
    AjRun *run = wiring->run;
    const AjRunRequest *request = run->request;

    if (!open_audit(wiring, error))
        return FALSE;

    wiring->services.kept_home = run->launch.storage.kept_home;
    if (aj_run_has_checkpoints(&run->context))
        wiring->services.checkpointer = aj_checkpointer_new(run->decider);
    wiring->review_grants = aj_review_grants_new(run);
    wiring->protection = aj_protection_new(run->decider, &run->launch, &run->jail,
                                           run->cgroup.cgroup, run->handles, request->review);
    wiring->control = aj_control_new(request->store, run->id, run->decider->questions,
                                     wiring->network, &run->stop_wanted, error);
    return wiring->control != NULL;
}

AjControl *aj_wiring_control(const AjWiring *wiring)
{
    return wiring->control;
}

static void take_listener(AjWiring *wiring, int listener)
{
    AjRun *run = wiring->run;

    wiring->listener = aj_seccomp_listener_new(listener);
    aj_services_watch_calls(&wiring->services, wiring->listener, run->handles[AJ_HANDLE_ROOT]);
    aj_network_watch_calls(wiring->network, wiring->listener, run->launch.gate);
}

static gboolean admit_early(const AjRun *run, int reply, GError **error)
{
    gboolean is_admitted = aj_jail_cgroup_admit(&run->cgroup, run->jail.pid, error);

    aj_fd_clear(&reply);
    return is_admitted;
}

gboolean aj_wiring_take(AjWiring *wiring, const AjFrame *frame, int fd, GError **error)
{
    AjInitKind kind = frame->kind;

    if (kind == AJ_INIT_RELAY_LISTENER)
        return aj_network_take_relay(wiring->network, fd, error);
    if (kind == AJ_INIT_WANTS_CGROUP)
        return admit_early(wiring->run, fd, error);
    if (kind == AJ_INIT_DNS_SOCKET)
        aj_network_take_dns_socket(wiring->network, fd);
    else if (kind == AJ_INIT_SECCOMP_LISTENER)
        take_listener(wiring, fd);
    else if (kind == AJ_INIT_PRIVATE_DIRECTORY)
        aj_services_take_private_directory(&wiring->services, fd);
    else if (kind == AJ_INIT_DAEMON_SOCKET)
        aj_services_take_daemon_socket(&wiring->services, frame->id, fd);
    else if (kind == AJ_INIT_COVERED_PROGRAM)
        aj_stand_ins_take_program(aj_services_stand_ins(&wiring->services), frame->id, fd);
    else if (kind == AJ_INIT_PROGRAMS_DIRECTORY)
        return aj_stand_ins_take_directory(aj_services_stand_ins(&wiring->services), fd, error);
    else if (kind == AJ_INIT_HANDLE && frame->id < AJ_HANDLE_COUNT)
        wiring->run->handles[frame->id] = fd;
    else if (kind == AJ_INIT_SERVICE && frame->id == AJ_SERVICE_REQUESTS)
        wiring->requests = aj_requests_new(wiring->run, wiring->services.ports, fd);
    else if (kind == AJ_INIT_SERVICE && frame->id < AJ_SERVICE_COUNT)
        aj_services_take_socket(&wiring->services, frame->id, fd);
    else
        return aj_jail_fail(frame, error);
    return TRUE;
}

gboolean aj_wiring_start(AjWiring *wiring, GError **error)
{
    AjRun *run = wiring->run;
    AjCheckpointer *checkpointer = wiring->services.checkpointer;

    if (!aj_jail_cgroup_admit(&run->cgroup, run->jail.pid, error) ||
        (checkpointer != NULL && !aj_checkpointer_await_start(checkpointer, error)))
        return FALSE;

    const char *start_id = checkpointer != NULL ? aj_checkpointer_start_id(checkpointer) : NULL;
    wiring->janitor = aj_janitor_new(run, start_id);
    wiring->watchdog = aj_watchdog_new(run->decider, &run->cgroup, &run->jail, run->handles, error);
    return wiring->watchdog != NULL && aj_protection_begin(wiring->protection, start_id, error);
}

void aj_wiring_open_network(AjWiring *wiring)
{
    AjRun *run = wiring->run;

    aj_network_open(wiring->network);
    run->decider->grants = wiring->grants = aj_grants_new(
        &run->context, run->decider, &(AjGrantHooks){ follow_plan, end_jail, is_in_use, wiring });
    aj_control_hand_over(wiring->control, AJ_CONTROL_GRANT, aj_grant_server_handle, run);
    aj_control_hand_over(wiring->control, AJ_CONTROL_REVOKE, aj_grant_server_handle, run);
    wiring->execs = aj_exec_server_new(run);
    aj_control_hand_over(wiring->control, AJ_CONTROL_EXEC, aj_exec_server_handle, wiring->execs);
}

void aj_wiring_catch_up(gpointer wiring)
{
    aj_protection_catch_up(((AjWiring *)wiring)->protection);
    aj_control_catch_up(((AjWiring *)wiring)->control);
}

gboolean aj_wiring_is_refreshing(gpointer wiring)
{
    return aj_network_is_refreshing(((AjWiring *)wiring)->network);
}

gboolean aj_wiring_check_files(AjWiring *wiring, gboolean may_ask, GError **error)
{
    const AjRun *run = wiring->run;
    AjAsking asking = { run->launch.is_terminal[STDIN_FILENO] &&
                            run->launch.is_terminal[STDERR_FILENO],
                        &run->stop_wanted };

    /* A yes could grant nothing any more. */
    g_clear_pointer(&wiring->requests, aj_requests_free);

    gboolean is_sound = aj_protection_finish(wiring->protection,
                                             may_ask && !run->stop_wanted ? &asking : NULL, error);

    /* Last, so that `undo` does not take the guard's changes for the user's. */
    if (wiring->services.checkpointer != NULL)
        aj_checkpointer_finish(wiring->services.checkpointer);
    return is_sound;
}

void aj_wiring_finish(AjWiring *wiring, gboolean interrupted, gboolean timed_out)
{
    const AjRule *limit = aj_policy_setting(wiring->run->policy, AJ_SETTING_TIME);

    aj_watchdog_finish(wiring->watchdog);
    aj_network_finish(wiring->network, interrupted);
    if (timed_out)
        aj_audit_record(wiring->run->decider->audit, &(AjEvent){ "limit", "time", .rule = limit });
}

void aj_wiring_disconnect(AjWiring *wiring)
{
    g_clear_pointer(&wiring->requests, aj_requests_free);
    g_clear_pointer(&wiring->review_grants, aj_review_grants_free);
    g_clear_pointer(&wiring->protection, aj_protection_free);
    g_clear_pointer(&wiring->watchdog, aj_watchdog_free);
    g_clear_pointer(&wiring->run->cgroup.cgroup, aj_cgroup_free);
    g_clear_pointer(&wiring->listener, aj_seccomp_listener_free);
    aj_services_stop(&wiring->services);
    g_clear_pointer(&wiring->network, aj_network_free);
}

void aj_wiring_free(AjWiring *wiring)
{
    g_clear_pointer(&wiring->janitor, aj_janitor_free);
    g_clear_pointer(&wiring->control, aj_control_free);
    g_clear_pointer(&wiring->execs, aj_exec_server_free);
    g_clear_pointer(&wiring->grants, aj_grants_free);
    g_free(wiring);
}
