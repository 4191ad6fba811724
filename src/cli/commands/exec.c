#include <fcntl.h>

#include "cli/commands.h"
#include "cli/commands/run.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "run/exec_client.h"
#include "store/run_lookup.h"

static GString *format_result(const AjExecEnd *end, const AjCapture *capture, const GError *failure)
{
    GString *json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_number(json, "status", end->outcome.status);
    if (end->outcome.signal != 0)
        aj_json_number(json, "signal", end->outcome.signal);
    aj_json_boolean(json, "timed_out", end->timed_out);
    aj_json_bytes(json, "stdout", capture->streams[0]);
    aj_json_bytes(json, "stderr", capture->streams[1]);
    aj_json_boolean(json, "truncated", capture->is_truncated);
    aj_json_string(json, "error", failure == NULL ? NULL : failure->message);
    aj_json_close(json, '}');
    return g_string_append_c(json, '\n');
}

/* Once the command has been ordered, any failure is part of the result. */
static int exec_for_program(AjExecRequest request, GError **error)
{
    g_autoptr(GString) output = g_string_new(NULL);
    g_autoptr(GString) errors = g_string_new(NULL);
    g_autoptr(GError) failure = NULL;
    AjCapture capture = { .streams = { output, errors } };
    /* The console closes standard output. */
    aj_autofd int results = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    AjExecEnd end;

    request.capture = &capture;
    if (!aj_exec(&request, &end, &failure) && !end.was_ordered) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return AJ_EXIT_FAILED;
    }

    g_autoptr(GString) json = format_result(&end, &capture, failure);
    if (aj_fd_write_all(results, json->str, json->len))
        return end.outcome.status;
    aj_fail_errno(error, "cannot write the output");
    return AJ_EXIT_FAILED;
}

int aj_cli_exec(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    const char *shell = g_getenv("SHELL");
    char *by_default[] = { shell != NULL && *shell != '\0' ? (char *)shell : "/bin/sh", NULL };
    AjExecEnd end;

    if (!aj_invocation_init(&invocation, arguments, error))
        return AJ_EXIT_FAILED;

    g_autoptr(GPtrArray) options = aj_arguments_to_rules(arguments, &invocation.context, error);
    g_autofree char *run = options == NULL ? NULL
                                           : aj_run_find_running(&invocation.store, arguments->run,
                                                                 invocation.project, error);
    AjExecRequest request = { &invocation.store, run, invocation.directory,
                              *arguments->rest != NULL ? arguments->rest : by_default,
                              .options = options };

    if (run == NULL)
        return AJ_EXIT_FAILED;
    if (arguments->json)
        return exec_for_program(request, error);
    if (aj_exec(&request, &end, error) && end.outcome.signal != 0)
        aj_run_reraise_signal(&end.outcome);
    return end.outcome.status;
}
