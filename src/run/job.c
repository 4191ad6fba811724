#include "run/job.h"

#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "run/time_limit.h"

enum {
    MAX_NAMED_SURVIVORS = 10,
    /* How long `start` waits for the failure of a command that the plan has not found. */
    EXEC_PATIENCE_MS = 3000,
};

typedef struct {
    AjJail *jail;
    AjConsole *console;
    AjSummary *summary;
    AjJobEnd *end;
    GError *failure;
    AjTimeLimit limit;
    gboolean over;
    int stop_signal; /* what stopped the command; 0 once the console knows */
    gboolean wants_terminal;
    guint init_watch;
} Job;

static void tell_of_survivors(AjSummary *summary, const AjFrame *frame)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (char *name = frame->body; name < frame->body + frame->length; name += strlen(name) + 1)
        if (names->len <= MAX_NAMED_SURVIVORS &&
            !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
            g_ptr_array_add(names, names->len < MAX_NAMED_SURVIVORS ? name : "and more");
    g_ptr_array_add(names, NULL);

    g_autofree char *list = g_strjoinv(", ", (char **)names->pdata);
    if (frame->length > 0)
        aj_summary_add_notice(summary,
                              "ended what still ran in the background: %s; a jail lasts only as "
                              "long as its command",
                              list);
}

static gboolean on_init_frame(int control, GIOCondition condition, gpointer data)
{
    Job *job = data;
    g_auto(AjFrame) frame = { 0 };

    (void)condition;
    if (!aj_frame_receive(control, &frame, NULL)) {
        job->over = TRUE;
        aj_time_limit_note_closed(&job->limit);
        if (!job->limit.was_reached)
            aj_fail(&job->failure, "the jail's init was killed, and the command with it");
    } else if (frame.kind == AJ_INIT_STARTED) {
        job->jail->command = (pid_t)aj_frame_number(&frame, 0);
    } else if (frame.kind == AJ_INIT_STOPPED) {
        job->stop_signal = (int)aj_frame_number(&frame, 0);
        job->wants_terminal = aj_frame_number(&frame, 1) != 0;
    } else if (frame.kind == AJ_INIT_SURVIVORS) {
        if (!job->limit.is_ending)
            tell_of_survivors(job->summary, &frame);
    } else if (frame.kind == AJ_INIT_EXITED) {
        job->over = TRUE;
        job->end->wait_status = (int)aj_frame_number(&frame, 0);
        job->end->exec_failure = (int)aj_frame_number(&frame, 1);
    } else {
        job->over = TRUE;
        aj_jail_fail(&frame, &job->failure);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean start(Job *job, const AjLaunch *launch, int master, const AjJobHooks *hooks,
                      GError **error)
{
    static const gboolean no_terminal[3] = { FALSE };
    gboolean is_started = hooks->leave_caller != NULL;
    gint64 time_limit = aj_policy_number(launch->plan->policy, AJ_SETTING_TIME);

    if (!aj_time_limit_set(&job->limit, time_limit)) {
        aj_fail_errno(error, "cannot set the time limit");
        aj_fd_clear(&master);
        return FALSE;
    }
    job->console = job->limit.console =
        aj_console_new(&(AjConsoleSetup){ job->jail, AJ_MAIN_COMMAND,
                                          is_started ? no_terminal : launch->is_terminal, master,
                                          job->limit.deadline, hooks->around_suspension,
                                          hooks->data, hooks->run->store, hooks->run->id },
                       error);
    if (job->console == NULL ||
        !aj_jail_spawn(job->jail, launch, is_started || aj_console_has_keyboard(job->console),
                       error))
        return FALSE;

    /* The limits must know the command's pid before the main loop lets them pick a victim. */
    on_init_frame(job->jail->control, G_IO_IN, job);
    job->init_watch = g_unix_fd_add(job->jail->control, G_IO_IN, on_init_frame, job);
    return TRUE;
}

static gboolean set_flag(gpointer flag)
{
    *(gboolean *)flag = TRUE;
    return G_SOURCE_CONTINUE;
}

/* A program that the plan has not found may yet be in the jail's home, so only the exec tells. */
static gboolean leave_caller(Job *job, const AjPlan *plan, const AjJobHooks *hooks)
{
    gboolean seems_to_run = plan->command[0] == NULL || plan->program != NULL;
    guint timer = g_timeout_add(EXEC_PATIENCE_MS, set_flag, &seems_to_run);

    while (!seems_to_run && !job->over)
        g_main_context_iteration(NULL, TRUE);
    g_source_remove(timer);
    return job->failure == NULL && job->end->exec_failure == 0 &&
           hooks->leave_caller(hooks->caller_data, &job->failure);
}

/* A started jail has no shell that could continue its command. */
static void handle_stop(Job *job, const AjJobHooks *hooks)
{
    if (hooks->leave_caller != NULL)
        aj_jail_order(job->jail, AJ_NUMBERS_FRAME(AJ_INIT_RESUME, AJ_MAIN_COMMAND, TRUE, 0));
    else
        aj_console_command_stopped(job->console, job->stop_signal, job->wants_terminal);
    job->stop_signal = 0;
}

gboolean aj_job_run(const AjLaunch *launch, AjJail *jail, int master, const AjJobHooks *hooks,
                    AjJobEnd *end, GError **error)
{
    Job job = { .jail = jail, .summary = hooks->summary, .end = end, .limit.jail = jail };

    *end = (AjJobEnd){ 0 };
    gboolean started = start(&job, launch, master, hooks, &job.failure) &&
                       (hooks->leave_caller == NULL || leave_caller(&job, launch->plan, hooks));
    while (started && !job.over && !job.limit.grace_is_over) {
        if (*hooks->stop_wanted && !job.limit.is_ending)
            aj_time_limit_end_now(&job.limit);
        if (job.stop_signal != 0 && !hooks->defers_suspension(hooks->data))
            handle_stop(&job, hooks);
        g_main_context_iteration(NULL, TRUE);
    }
    g_clear_handle_id(&job.init_watch, g_source_remove);
    aj_time_limit_cancel(&job.limit);
    end->timed_out = job.limit.was_reached;
    if (!job.over && job.limit.grace_is_over)
        end->wait_status = W_EXITCODE(0, SIGKILL);
    aj_jail_destroy(jail);

    if (job.console != NULL) {
        int signal = aj_job_end_signal(end);

        end->from_keyboard = aj_console_was_typed(job.console, signal);
        aj_console_flush(job.console, end->timed_out || signal != 0);
        aj_console_free(job.console);
    }
    if (job.failure == NULL)
        return TRUE;
    g_propagate_error(error, job.failure);
    return FALSE;
}
