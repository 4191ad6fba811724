#include "run/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/process.h"
#include "common/text.h"
#include "console/job.h"
#include "guard/protection.h"
#include "jail/streams.h"
#include "jail/syscalls.h"
#include "limits/watchdog.h"
#include "net/gate/seccomp_gate.h"
#include "net/network.h"
#include "plan/run_context.h"
#include "protocol/init_protocol.h"
#include "protocol/message.h"
#include "run/control.h"
#include "services/browser.h"
#include "services/command_rules.h"
#include "services/learn_tracer.h"
#include "services/ssh_agent.h"
#include "services/sync.h"
#include "store/homes.h"
#include "store/places.h"
#include "store/runs.h"
#include "store/scratch.h"
#include "store/sweep.h"

typedef struct {
    const AjRunRequest *request;
    const AjPolicy *policy;
    char *id;
    AjRunContext context;
    char *kept_home;
    AjScratch *scratch;
    AjOverlayStorage *overlays;
    AjMachine *machine;
    AjLaunch launch;
    AjJail jail;
    int master;
    int handles[AJ_HANDLE_COUNT];
    AjGate *bpf_gate; /* until the network takes it */
    AjAudit *audit;
    AjSummary *summary;
    AjQuestions *questions;
    AjControl *control;
    gboolean stop_wanted;
    AjSeccompListener *notifier;
    AjLearnTracer *observer;
    AjCommandRules commands;
    AjNetwork *network;
    AjPorts *ports;
    AjBrowser *browser;
    AjSshAgent *ssh_agent;
    AjSync *sync;
    AjWatchdog *watchdog;
    AjProtection *protection;
} Run;

static gboolean is_gated(const Run *run)
{
    return aj_policy_number(run->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;
}

static gboolean check_machine(Run *run, GError **error)
{
    const AjPlan *plan = run->request->plan;

    run->launch.landlock_abi = aj_landlock_abi(error);
    if (run->launch.landlock_abi == 0 ||
        !aj_plan_check_kernel(plan, run->launch.landlock_abi, error) || !aj_streams_check(error))
        return FALSE;

    for (guint i = 0; i < plan->files->warnings->len; i++)
        aj_say("warning: %s", (const char *)plan->files->warnings->pdata[i]);
    return TRUE;
}

static gboolean note_untracked(const Run *run, const AjGrant *grant, GError **error)
{
    const char *name = aj_path_beneath(grant->named, run->policy->context->project);

    aj_summary_add_notice(run->summary,
                          "%s was hidden; to show it: --read %s, or under [filesystem]: %s = read",
                          name, name, name);
    return aj_places_record_untracked(run->request->store, grant->place.real, error);
}

static gboolean record_places(const Run *run, GError **error)
{
    const GPtrArray *mounts = run->request->plan->layout->mounts;

    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (aj_mount_is_writable_host(mount) && !S_ISCHR(mount->grant->place.status.st_mode) &&
            !aj_places_record(run->request->store, mount->path, error))
            return FALSE;
        if ((run->request->plan->features & AJ_HAS_MOUNTS) && mount->kind == AJ_MOUNT_TEXT &&
            mount->grant->is_untracked && !note_untracked(run, mount->grant, error))
            return FALSE;
    }
    return aj_places_record(run->request->store, run->policy->context->project, error);
}

static void prepare_overlays(Run *run)
{
    guint count = run->request->plan->overlaid->len;

    run->overlays = g_new0(AjOverlayStorage, count + 1);
    for (guint i = 0; i < count; i++)
        run->overlays[i] = (AjOverlayStorage){ aj_review_upper_path(run->request->review, i),
                                               aj_review_work_path(run->request->review, i) };
    run->launch.storage.overlays = run->overlays;
}

static gboolean join_review(const Run *run, GError **error)
{
    AjReview *review = run->request->review;

    if (review == NULL)
        return TRUE;
    g_ptr_array_add(review->runs, g_strdup(run->id));
    return aj_review_save(review, error);
}

static gboolean prepare_storage(Run *run, GError **error)
{
    const AjStore *store = run->request->store;

    prepare_overlays(run);
    if (aj_policy_number(run->policy, AJ_SETTING_HOME) == AJ_HOME_PERSISTENT) {
        /* It holds links where the other has mount points. */
        g_autofree char *name = g_strconcat(
            run->request->profile,
            !(run->request->plan->features & AJ_HAS_MOUNTS) ? "-no-namespaces" : "", NULL);

        run->kept_home = aj_home_open(store, run->policy->context->project, name, error);
        if (run->kept_home == NULL)
            return FALSE;
        run->launch.storage.kept_home = run->kept_home;
    }
    if (!(run->request->plan->features & AJ_HAS_MOUNTS) ||
        aj_policy_number(run->policy, AJ_SETTING_SCRATCH) == AJ_SCRATCH_DISK) {
        run->scratch = aj_scratch_new(store, run->id, error);
        if (run->scratch == NULL)
            return FALSE;
        run->launch.storage.scratch = run->scratch->path;
    }
    return TRUE;
}

static gboolean prepare_machine(Run *run, GError **error)
{
    AjMachine *machine = run->machine;

    if (!aj_machine_build(machine, run->id, error))
        return FALSE;
    if (machine->cgroup == NULL && machine->site.controllers != 0)
        aj_summary_add_warning(run->summary, "the limits were held without a cgroup: %s",
                               machine->fallback_reason->message);

    run->launch.limits = &machine->limits;
    run->launch.tries_bpf_gate = machine->attach_program != NULL;
    run->launch.gate = machine->other_gate;
    run->launch.guards_commands = machine->guards_commands;
    run->launch.storage.memory_size = machine->limits.of[AJ_LIMIT_SCRATCH].amount;
    return TRUE;
}

static void prepare_process(AjLaunch *launch)
{
    static const struct sigaction by_default = { .sa_handler = SIG_DFL };

    sigprocmask(SIG_SETMASK, NULL, &launch->inheritance.signal_mask);
    sigaction(SIGCHLD, &by_default, &launch->inheritance.child_action);
    aj_process_raise_descriptor_limit(&launch->inheritance.descriptor_limit);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        launch->is_terminal[fd] = isatty(fd);
}

static gboolean open_audit(Run *run, GError **error)
{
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

    run->audit = fd < 0 ? NULL : aj_audit_start(fd, &start, error);
    return run->audit != NULL;
}

static void take_listener(Run *run, int listener)
{
    run->notifier = aj_seccomp_listener_new(listener);
    run->commands = (AjCommandRules){
        .policy = run->policy,
        .audit = run->audit,
        .summary = run->summary,
        .questions = run->questions,
        .notifier = run->notifier,
    };
    if (run->launch.guards_commands)
        aj_command_rules_start(&run->commands);
    if (run->launch.learns)
        run->observer = aj_learn_tracer_new(run->request->plan, run->handles[AJ_HANDLE_ROOT],
                                            run->notifier, run->request->refusals);

    gboolean shares_host_network = !(run->request->plan->features & AJ_HAS_OWN_NETWORK);

    if (is_gated(run) && (shares_host_network || run->launch.gate == AJ_GATE_SECCOMP))
        aj_network_take_gate(run->network, aj_seccomp_gate_new(run->notifier, shares_host_network));
}

static gboolean take_descriptor(Run *run, const AjInitMessage *message, int fd, GError **error)
{
    switch (message->kind) {
    case AJ_INIT_DNS_SOCKET:
        aj_network_take_dns_socket(run->network, fd);
        return TRUE;
    case AJ_INIT_SECCOMP_LISTENER:
        take_listener(run, fd);
        return TRUE;
    case AJ_INIT_PRIVATE_STORE:
        run->sync = aj_sync_new(run->request->plan, fd, run->summary);
        return TRUE;
    case AJ_INIT_HANDLE:
        run->handles[message->value] = fd;
        return TRUE;
    case AJ_INIT_BROWSER_LISTENER:
        run->browser = aj_browser_new(&(AjBrowserSetup){ run->request->plan, run->audit,
                                                         run->summary, run->questions, run->ports },
                                      fd);
        return TRUE;
    case AJ_INIT_SSH_AGENT_LISTENER:
        run->ssh_agent = aj_ssh_agent_new(
            &(AjSshAgentSetup){ run->request->plan, run->audit, run->summary, run->questions }, fd);
        return TRUE;
    case AJ_INIT_TERMINAL:
        run->master = fd;
        return TRUE;
    default:
        return aj_network_take_listener(run->network, fd, message->kind == AJ_INIT_RELAY_LISTENER,
                                        error);
    }
}

/* The next descriptor from init, or -1 once it is ready. */
static gboolean hear_init(const Run *run, AjInitMessage *message, int *fd, GError **error)
{
    if (!aj_message_receive(run->jail.control, message, sizeof *message, fd, 0))
        return aj_fail(error,
                       "the jail's init died while it built the walls; see agentjail doctor");
    if (message->kind == AJ_INIT_FAILED) {
        aj_fail(error, "%.*s", (int)sizeof message->text, message->text);
        aj_error_refer_to_doctor(error);
        return FALSE;
    }

    return *fd >= 0 || message->kind == AJ_INIT_READY ||
           aj_fail(error, "too many files are open; raise the limit with ulimit -n");
}

static gboolean await_walls(Run *run, GError **error)
{
    AjInitMessage message;
    int fd;

    while (hear_init(run, &message, &fd, error)) {
        if (message.kind == AJ_INIT_READY)
            return TRUE;
        if (!take_descriptor(run, &message, fd, error))
            break;
    }
    return FALSE;
}

static gboolean choose_gate(Run *run, GError **error)
{
    aj_autofd int socket = -1;
    AjInitMessage message;

    if (run->launch.tries_bpf_gate) {
        if (!hear_init(run, &message, &socket, error) ||
            !aj_machine_attach_gate(run->machine, socket, &run->bpf_gate, error))
            return FALSE;

        if (run->bpf_gate != NULL)
            run->launch.gate = AJ_GATE_BPF;
        /* EPIPE: init has failed, and its last words tell why. */
        if (!aj_init_send(run->jail.control, AJ_INIT_GATE, run->bpf_gate != NULL, -1) &&
            errno != EPIPE)
            return aj_fail_errno(error, "cannot talk to the jail's init");
    }
    return aj_syscalls_choose_guards(&run->launch) == AJ_FILTER_GUARDS || aj_caller_check(error);
}

static gboolean build_jail(Run *run, GError **error)
{
    prepare_process(&run->launch);
    if (!check_machine(run, error) ||
        (run->ports = aj_ports_new(run->policy, &run->handles[AJ_HANDLE_NETWORK_NAMESPACE],
                                   error)) == NULL ||
        !prepare_machine(run, error) || !prepare_storage(run, error) ||
        !aj_jail_launch(&run->launch, &run->jail, error))
        return FALSE;

    /* Init builds the walls meanwhile. */
    const AjRunRequest *request = run->request;
    aj_store_sweep(request->store, FALSE);
    aj_cgroup_sweep();
    if (!record_places(run, error) || !choose_gate(run, error) || !open_audit(run, error))
        return FALSE;

    AjQuestionsSetup setup = { run->policy, request->store, run->id, request->prompt_program,
                               run->summary };
    run->questions = aj_questions_new(&setup);
    run->network = aj_network_new(run->policy, run->audit, run->summary, run->questions, run->ports,
                                  request->broker_program, request->keeper);
    if (run->bpf_gate != NULL)
        aj_network_take_gate(run->network, g_steal_pointer(&run->bpf_gate));

    run->protection = aj_protection_new(
        &(AjProtectionSetup){ request->plan, request->store, run->id, &run->jail, run->handles,
                              run->audit, run->summary, request->review });
    run->control = aj_control_new(request->store, run->id, run->questions, run->network,
                                  &run->stop_wanted, error);
    if (run->control == NULL || !join_review(run, error) || !await_walls(run, error) ||
        !aj_machine_admit(run->machine, run->jail.pid, error))
        return FALSE;

    aj_network_open(run->network);
    run->watchdog =
        aj_watchdog_new(run->machine, run->handles[AJ_HANDLE_PROC], run->handles[AJ_HANDLE_MEMORY],
                        run->audit, run->summary, error);
    return run->watchdog != NULL && aj_protection_begin(run->protection, error) &&
           aj_lookup_error_check(error);
}

static gboolean fail_to_execute(const AjRunRequest *request, int failure, GError **error)
{
    const char *name = request->plan->command[0];

    if (failure != ENOENT) {
        aj_error_set(error, failure, "cannot run %s", name);
        aj_error_add_cure(error, "it must be a program, with its x permission set");
        return FALSE;
    }
    if (request->plan->program != NULL)
        return aj_fail(error,
                       "cannot run %s: its interpreter, or the file that it links to, is not "
                       "in the jail; grant that with --read",
                       name);
    if (request->install_hint != NULL)
        return aj_fail(error, "%s is not installed; install it with: %s", name,
                       request->install_hint);
    return aj_fail(error, "%s: command not found; check its name, and that it is on your PATH",
                   name);
}

static gboolean run_command(Run *run, AjOutcome *outcome, GError **error)
{
    AjJobEnd end;

    AjJobHooks hooks = { &run->stop_wanted, aj_protection_catch_up, run->protection };
    g_autoptr(GError) failure = NULL;

    aj_job_run(&run->launch, &run->jail, aj_fd_steal(&run->master), &hooks, &end, &failure);
    if (!aj_protection_finish(run->protection, error))
        return FALSE;
    if (failure != NULL) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }

    gboolean interrupted = end.timed_out || WIFSIGNALED(end.wait_status);
    aj_watchdog_last_look(run->watchdog);
    aj_network_finish(run->network, interrupted);

    if (end.timed_out) {
        const AjRule *limit = aj_policy_setting(run->policy, AJ_SETTING_TIME);

        *outcome = (AjOutcome){ .status = AJ_EXIT_TIME_LIMIT };
        aj_audit_record(run->audit, &(AjEvent){ "limit", "time", .rule = limit });
        return run->request->quiet ||
               aj_fail(error, "the time limit of %s ended the command; raise it with --timeout",
                       limit->value);
    }

    if (WIFSIGNALED(end.wait_status))
        *outcome = (AjOutcome){ 128 + WTERMSIG(end.wait_status), WTERMSIG(end.wait_status),
                                end.from_keyboard };
    else
        *outcome = (AjOutcome){ .status = WEXITSTATUS(end.wait_status) };
    /* A command that a rule refused has said why itself. */
    return end.exec_failure == 0 ||
           (end.exec_failure == EPERM && run->policy->rules[AJ_SECTION_COMMANDS]->len > 0) ||
           fail_to_execute(run->request, end.exec_failure, error);
}

static void finish(Run *run, int status)
{
    g_autoptr(GError) unwritten = NULL;

    aj_jail_destroy(&run->jail);
    aj_fd_clear(&run->master);
    g_clear_pointer(&run->protection, aj_protection_free);
    g_clear_pointer(&run->watchdog, aj_watchdog_free);
    if (run->bpf_gate != NULL)
        run->bpf_gate->free(run->bpf_gate);
    aj_machine_clear(run->machine);
    /* First, since those who wait on a question are told through what follows. */
    g_clear_pointer(&run->questions, aj_questions_free);
    g_clear_pointer(&run->notifier, aj_seccomp_listener_free);
    g_clear_pointer(&run->observer, aj_learn_tracer_free);
    g_clear_pointer(&run->network, aj_network_free);
    g_clear_pointer(&run->browser, aj_browser_free);
    g_clear_pointer(&run->ssh_agent, aj_ssh_agent_free);
    g_clear_pointer(&run->ports, aj_ports_free);
    for (AjHandle handle = 0; handle < AJ_HANDLE_COUNT; handle++)
        aj_fd_clear(&run->handles[handle]);
    g_clear_pointer(&run->sync, aj_sync_free);
    g_clear_pointer(&run->scratch, aj_scratch_free);

    if (run->audit != NULL && !aj_audit_finish(run->audit, status, &unwritten))
        aj_summary_add_warning(run->summary, "%s", unwritten->message);
    aj_summary_print(run->summary, run->id, run->request->quiet);

    /* Last, since whoever waits for the run watches this socket. */
    g_clear_pointer(&run->control, aj_control_free);
    g_clear_pointer(&run->audit, aj_audit_free);
    aj_summary_free(run->summary);
    for (AjOverlayStorage *each = run->overlays; each != NULL && each->upper != NULL; each++) {
        g_free(each->upper);
        g_free(each->work);
    }
    g_free(run->overlays);
    g_free(run->kept_home);
    g_free(run->id);
}

gboolean aj_supervise(const AjRunRequest *request, AjOutcome *outcome, GError **error)
{
    Run run = {
        .request = request,
        .policy = request->plan->policy,
        .id = aj_run_new_id(),
        .jail = { .pid = -1, .control = -1 },
        .machine = request->machine,
        .master = -1,
        .summary = aj_summary_new(request->refusals),
    };

    for (AjHandle handle = 0; handle < AJ_HANDLE_COUNT; handle++)
        run.handles[handle] = -1;
    run.context = (AjRunContext){ run.id, request->plan, request->store };
    run.launch =
        (AjLaunch){ .plan = request->plan, .run_id = run.id, .learns = request->refusals != NULL };
    *outcome = (AjOutcome){ .status = AJ_EXIT_FAILED };

    gboolean succeeded = build_jail(&run, error) && run_command(&run, outcome, error);
    finish(&run, outcome->status);
    return succeeded;
}
