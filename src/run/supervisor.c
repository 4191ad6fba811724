#include "run/supervisor.h"

#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/tree.h"
#include "jail/caller.h"
#include "jail/syscalls.h"
#include "protocol/parse_client.h"
#include "run/conversations.h"
#include "run/job.h"
#include "run/prepare.h"
#include "run/wiring.h"
#include "services/left_files.h"
#include "store/live.h"
#include "store/runs.h"
#include "store/sweep.h"

static gboolean join_review(const AjRun *run, GError **error)
{
    AjReview *review = run->request->review;

    if (review == NULL)
        return TRUE;
    g_ptr_array_add(review->runs, g_strdup(run->id));
    return aj_review_save(review, error);
}

/* Waits for the next frame from the jail. One that should carry a descriptor must have it. */
static gboolean receive(AjRun *run, AjFrame *frame, int *fd, GError **error)
{
    return aj_jail_receive(&run->jail, frame, fd, error) &&
           (*fd >= 0 || frame->kind < AJ_INIT_NAMESPACE_SOCKET ||
            frame->kind >= AJ_INIT_WALLS_BUILT ||
            aj_fail(error, "too many files are open; raise the limit with ulimit -n"));
}

/* Passes the jail's descriptors on until a frame of the kind `last` comes. */
static gboolean await(AjRun *run, AjWiring *wiring, AjInitKind last, int *master, GError **error)
{
    g_auto(AjFrame) frame = { 0 };
    int fd;

    while (receive(run, &frame, &fd, error)) {
        if (frame.kind == last)
            return TRUE;
        if (frame.kind == AJ_INIT_TERMINAL)
            *master = fd;
        else if (!aj_wiring_take(wiring, &frame, fd, error))
            break;
    }
    return FALSE;
}

/* The filters depend on the gate: the eBPF gate needs no system calls sent to the supervisor. */
static gboolean choose_gate_and_filters(AjRun *run, AjWiring *wiring, GError **error)
{
    g_auto(AjFrame) frame = { 0 };
    aj_autofd int socket = -1;

    return (!run->launch.tries_bpf_gate || (receive(run, &frame, &socket, error) &&
                                            aj_wiring_attach_gate(wiring, socket, error))) &&
           (!aj_syscalls_need_listener(&run->launch) || aj_caller_check(error)) &&
           aj_syscalls_send_filters(&run->jail, &run->launch, error);
}

static gboolean launch_jail(AjRun *run, GError **error)
{
    gboolean is_direct[3];
    gboolean has_pipes = FALSE;
    int streams[] = { -1, -1, -1 };

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        is_direct[fd] = run->launch.is_terminal[fd] || !aj_pipes_is_two_way(fd);
        has_pipes |= !is_direct[fd];
    }

    gboolean launched =
        (!has_pipes || (run->pipes = aj_pipes_new(is_direct, NULL, streams, error)) != NULL) &&
        aj_jail_launch(&run->launch, streams, &run->jail, error);
    if (run->pipes != NULL)
        aj_pipes_start(run->pipes);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        aj_fd_clear(&streams[fd]);
    return launched;
}

static gboolean finish_pipes(AjRun *run, gboolean in_haste, GError **error)
{
    gboolean is_complete = run->pipes == NULL || aj_pipes_finish(run->pipes, in_haste, error);

    g_clear_pointer(&run->pipes, aj_pipes_free);
    return is_complete;
}

static gboolean build_jail(AjRun *run, AjWiring *wiring, int *master, GError **error)
{
    if (!launch_jail(run, error))
        return FALSE;

    /* The child builds the walls meanwhile. */
    aj_store_sweep(run->request->store, FALSE);
    aj_cgroup_sweep();
    if (!aj_prepare_record_places(run, error) || !choose_gate_and_filters(run, wiring, error) ||
        !aj_wiring_connect(wiring, error) || !join_review(run, error) ||
        !await(run, wiring, AJ_INIT_WALLS_BUILT, master, error) ||
        !aj_conversations_bring_in(run, error))
        return FALSE;

    /* The child executes init meanwhile, and init loads the filters. */
    if (!aj_wiring_start(wiring, error))
        return FALSE;
    if (!await(run, wiring, AJ_INIT_READY, master, error)) {
        /* An unfinished guard would make the next run treat this one as killed. */
        aj_jail_destroy(&run->jail);
        aj_wiring_check_files(wiring, FALSE, NULL);
        return FALSE;
    }
    aj_wiring_open_network(wiring);
    return aj_parse_check(error) && aj_lookup_error_check(error);
}

static char *explain_missing(const AjRunRequest *request)
{
    const char *name = request->plan->command[0];

    if (request->plan->program != NULL)
        return g_strdup_printf("cannot run %s: its interpreter, or the file that it links to, is "
                               "not in the jail; grant that with --read",
                               name);
    if (request->install_hint != NULL)
        return g_strdup_printf("%s is not installed; install it with: %s", name,
                               request->install_hint);
    return g_strdup_printf("%s: command not found; check its name, and that it is on your PATH",
                           name);
}

static gboolean conclude(const AjRun *run, const AjJobEnd *end, AjOutcome *outcome, GError **error)
{
    const AjRunRequest *request = run->request;
    g_autofree char *if_missing = end->exec_failure == 0 ? NULL : explain_missing(request);
    AjOutcomeTexts texts = {
        .program = request->plan->command[0],
        .if_missing = if_missing,
        .time_limit =
            request->quiet ? NULL : aj_policy_setting(run->policy, AJ_SETTING_TIME)->value,
        .has_command_rules = run->policy->rules[AJ_SECTION_COMMANDS]->len > 0,
    };

    if (request->failure_hint != NULL && !end->timed_out && end->exec_failure == 0 &&
        WIFEXITED(end->wait_status) && WEXITSTATUS(end->wait_status) != 0)
        aj_summary_add_notice(run->decider->summary, "%s", request->failure_hint);
    return aj_outcome_conclude(end, &texts, outcome, error);
}

static gboolean leave_caller(gpointer data, GError **error)
{
    AjRun *run = data;
    const AjStarter *starter = run->request->starter;

    aj_summary_lose_reader(run->decider->summary);
    return starter->leave_caller(run->id, starter->data, error);
}

static gboolean run_started_job(AjRun *run, AjWiring *wiring, int master, AjJobHooks *hooks,
                                AjJobEnd *end, GError **error)
{
    run->terminal = aj_detached_terminal_new(&run->context, run->decider->summary, master, error);
    if (run->terminal == NULL) {
        aj_jail_destroy(&run->jail);
        return FALSE;
    }
    aj_control_hand_over(aj_wiring_control(wiring), AJ_CONTROL_ATTACH, aj_detached_terminal_attach,
                         run->terminal);
    hooks->leave_caller = leave_caller;
    hooks->caller_data = run;

    gboolean has_run = aj_job_run(&run->launch, &run->jail, -1, hooks, end, error);
    aj_detached_terminal_close(run->terminal);
    return has_run;
}

static gboolean run_command(AjRun *run, AjWiring *wiring, int master, AjOutcome *outcome,
                            GError **error)
{
    AjJobEnd end = { 0 };
    AjJobHooks hooks = { &run->stop_wanted,       aj_wiring_catch_up,
                         aj_wiring_is_refreshing, wiring,
                         .run = &run->context,    .summary = run->decider->summary };
    g_autoptr(GError) failure = NULL;

    if (run->request->starter != NULL)
        run_started_job(run, wiring, master, &hooks, &end, &failure);
    else
        aj_job_run(&run->launch, &run->jail, master, &hooks, &end, &failure);
    finish_pipes(run, end.timed_out || WIFSIGNALED(end.wait_status),
                 failure == NULL ? &failure : NULL);

    /* Whoever sets a time limit, or sends a signal, does not expect agentjail to wait. */
    gboolean may_ask =
        failure == NULL && !end.timed_out && (!WIFSIGNALED(end.wait_status) || end.from_keyboard);
    if (!aj_wiring_check_files(wiring, may_ask, error))
        return FALSE;
    if (failure != NULL) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }

    aj_wiring_finish(wiring, end.timed_out || WIFSIGNALED(end.wait_status), end.timed_out);
    return conclude(run, &end, outcome, error);
}

gboolean aj_supervise(const AjRunRequest *request, AjOutcome *outcome, GError **error)
{
    aj_autofd int name_lock =
        request->name == NULL ? -1 : aj_live_claim_name(request->store, request->name, error);

    *outcome = (AjOutcome){ .status = AJ_EXIT_FAILED };
    if (request->name != NULL && name_lock < 0)
        return FALSE;

    g_autofree char *id = aj_run_new_id();
    AjRun run = {
        .request = request,
        .policy = request->plan->policy,
        .id = id,
        .context = { id, request->plan, request->store, request->inputs->secrets,
                     .name = request->name },
        .decider = aj_decider_new(&run.context, request->prompt_program, request->refusals),
        .jail = { .pid = -1, .control = -1 },
    };
    AjPrepared prepared = { 0 };
    struct timespec now;
    aj_autofd int master = -1;

    for (AjHandle handle = 0; handle < AJ_HANDLE_COUNT; handle++)
        run.handles[handle] = -1;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    run.started = aj_nanoseconds(&now);
    aj_prepare_process(&run);

    AjWiring *wiring = aj_wiring_new(&run, error);
    gboolean succeeded = wiring != NULL && aj_prepare_launch(&run, &prepared, error) &&
                         build_jail(&run, wiring, &master, error) &&
                         run_command(&run, wiring, aj_fd_steal(&master), outcome, error);

    aj_jail_destroy(&run.jail);
    finish_pipes(&run, TRUE, NULL);
    if (run.jail.command != 0)
        aj_left_files_keep(&run.context, run.decider->summary, &run.launch.storage,
                           run.handles[AJ_HANDLE_MEMORY], run.started);
    if (run.jail.command != 0)
        aj_conversations_finish(&run);
    if (wiring != NULL)
        aj_wiring_disconnect(wiring);
    for (AjHandle handle = 0; handle < AJ_HANDLE_COUNT; handle++)
        aj_fd_clear(&run.handles[handle]);
    aj_prepared_clear(&prepared);
    g_strfreev(run.launch.command);
    aj_decider_finish(run.decider, outcome->status, request->quiet);
    aj_fd_clear(&name_lock); /* The name must be free by the time that `stop` returns. */
    g_clear_pointer(&wiring, aj_wiring_free);
    g_clear_pointer(&run.terminal, aj_detached_terminal_free);
    return succeeded;
}
