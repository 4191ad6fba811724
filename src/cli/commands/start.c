/*
 * `start` forks, and the child is the supervisor. Until the walls stand, the child is part of the
 * caller's job, so its questions and errors reach the caller as a run's do.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/commands.h"
#include "cli/commands/run.h"
#include "cli/commands/stop.h"
#include "cli/run_report.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/text.h"
#include "common/tree.h"
#include "store/runs.h"
#include "store/summaries.h"

typedef struct {
    AjInvocation invocation;
    GArray *inherited; /* the caller's descriptors, other than the standard streams */
    int announcement;  /* the pipe on which the parent waits for the id */
    char *id;          /* NULL until the supervisor has left its caller */
} Start;

static GArray *list_inherited(GError **error)
{
    aj_autofd int directory = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

    if (names == NULL) {
        aj_fail_errno(error, "cannot list /proc/self/fd");
        return NULL;
    }

    /* All of our own are closed on exec, and none that came through an exec is. */
    GArray *inherited = g_array_new(FALSE, FALSE, sizeof(int));
    for (guint i = 0; i < names->len; i++) {
        int fd = (int)g_ascii_strtoll(names->pdata[i], NULL, 10);

        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            g_array_append_val(inherited, fd);
    }
    return inherited;
}

static gboolean leave_caller(const char *id, gpointer data, GError **error)
{
    Start *start = data;

    if (!aj_run_hold(&start->invocation.store, id) || prctl(PR_SET_PDEATHSIG, 0) < 0 ||
        setsid() < 0)
        return aj_fail_errno(error, "cannot leave the jail running");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!aj_fd_redirect_to_null(fd))
            return aj_fail_errno(error, "cannot open /dev/null");
    for (guint i = 0; i < start->inherited->len; i++)
        aj_fd_clear(&g_array_index(start->inherited, int, i));

    start->id = g_strdup(id);
    gboolean is_known = aj_fd_write_all(start->announcement, id, strlen(id));
    aj_fd_clear(&start->announcement);
    return is_known || aj_fail(error, "agentjail start was ended before it could print the id");
}

static int supervise(AjArguments *arguments, int announcement, GError **error)
{
    g_autoptr(GArray) inherited = list_inherited(error);
    Start start = { .inherited = inherited, .announcement = announcement };
    AjOutcome outcome = { .status = AJ_EXIT_FAILED };

    /* A caller that gives up waiting must not be left with a jail that it knows nothing of. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    /* A script's `&` ignores this, and the command would then ignore the Ctrl-C of `attach`. */
    signal(SIGINT, SIG_DFL);
    if (inherited != NULL)
        aj_run_started(&start.invocation, arguments, &(AjStarter){ leave_caller, &start }, &outcome,
                       error);
    /* Nobody reads our standard error any more. */
    if (start.id != NULL && *error != NULL)
        aj_stored_summary_add_warning(&start.invocation.store, start.invocation.project, start.id,
                                      "%s", (*error)->message);
    aj_invocation_clear(&start.invocation);
    g_free(start.id);
    return outcome.status;
}

static void print_json(const AjStore *store, const char *id, pid_t supervisor)
{
    g_auto(AjRunReport) report = { 0 };

    aj_run_report_init(&report, store, id, TRUE);

    g_autoptr(GString) json = aj_run_report_begin_json(&report);
    aj_json_number(json, "pid", supervisor);
    aj_json_close(json, '}');
    puts(json->str);
}

/* A caller that gets no id takes the start for a failure, and would never stop the jail. */
static gboolean print_id_or_stop(const char *id, pid_t supervisor, gboolean as_json, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init_store(&invocation, error))
        return FALSE;
    signal(SIGPIPE, SIG_IGN);
    if (as_json)
        print_json(&invocation.store, id, supervisor);
    else
        puts(id);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return TRUE;

    int failure = errno;
    if (aj_stop_run(&invocation.store, id, error))
        aj_error_set(error, failure, "ended the jail again, since its id could not be printed");
    return FALSE;
}

int aj_cli_start(AjArguments *arguments, GError **error)
{
    int ends[2] = { -1, -1 };
    pid_t supervisor = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    int status = W_EXITCODE(AJ_EXIT_FAILED, 0);

    if (supervisor < 0) {
        aj_fail_errno(error, "cannot start the jail's supervisor");
        return AJ_EXIT_FAILED;
    }
    aj_fd_clear(&ends[supervisor == 0 ? 0 : 1]);
    if (supervisor == 0)
        return supervise(arguments, ends[1], error);

    aj_autofd int announcement = ends[0];
    char id[AJ_RUN_ID_LENGTH + 1] = "";
    if (TEMP_FAILURE_RETRY(read(announcement, id, AJ_RUN_ID_LENGTH)) == AJ_RUN_ID_LENGTH)
        return print_id_or_stop(id, supervisor, arguments->json, error) ? 0 : AJ_EXIT_FAILED;

    /* The supervisor has printed the reason, unless it was killed. */
    TEMP_FAILURE_RETRY(waitpid(supervisor, &status, 0));
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    aj_fail(error, "the jail's supervisor was killed as it started: %s",
            g_strsignal(WTERMSIG(status)));
    return AJ_EXIT_FAILED;
}
