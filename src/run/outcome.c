#include "run/outcome.h"

#include <sys/wait.h>

#include "common/error.h"
#include "common/text.h"

int aj_job_end_signal(const AjJobEnd *end)
{
    return WIFSIGNALED(end->wait_status) ? WTERMSIG(end->wait_status) : 0;
}

static gboolean is_shell_syntax(const char *program)
{
    return aj_text_matches("cd|export|source|[^/]*[ =;|&<>].*", program);
}

gboolean aj_outcome_conclude(const AjJobEnd *end, const AjOutcomeTexts *texts, AjOutcome *outcome,
                             GError **error)
{
    int signal = aj_job_end_signal(end);

    if (end->timed_out) {
        *outcome = (AjOutcome){ .status = AJ_EXIT_TIME_LIMIT };
        return texts->time_limit == NULL ||
               aj_fail(error, "the time limit of %s ended the command; raise it with --timeout",
                       texts->time_limit);
    }

    *outcome = signal != 0 ? (AjOutcome){ 128 + signal, signal, end->from_keyboard }
                           : (AjOutcome){ .status = WEXITSTATUS(end->wait_status) };
    /* If a command rule refused the exec, the reason has been printed already. */
    if (end->exec_failure == 0 || (end->exec_failure == EPERM && texts->has_command_rules))
        return TRUE;
    if (end->exec_failure == ENOENT && is_shell_syntax(texts->program))
        return aj_fail(error,
                       "%s: command not found; it seems meant for a shell, so write: -- sh -c "
                       "'COMMAND'",
                       texts->program);
    if (end->exec_failure == ENOENT)
        return aj_fail(error, "%s", texts->if_missing);
    aj_error_set(error, end->exec_failure, "cannot run %s", texts->program);
    aj_error_add_cure(error, "it must be a program, with its x permission set");
    return FALSE;
}
