#include "run/exec_session.h"

#include <fcntl.h>
#include <poll.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "common/text.h"
#include "plan/environment.h"
#include "policy/rule.h"
#include "protocol/exec_protocol.h"
#include "protocol/greeting.h"
#include "store/live.h"

enum {
    CHECK_MS = 200,
};

static gboolean send_request(int control, const char *program, const char *directory,
                             gboolean wants_terminal)
{
    g_autofree char *name = g_path_get_basename(program);
    g_autoptr(GString) body = g_string_new_len(name, (gssize)MIN(strlen(name), NAME_MAX));

    g_string_append_c(body, '\0');
    if (strlen(directory) < AJ_FRAME_MAX_PACKET - 2 * NAME_MAX)
        g_string_append(body, directory);
    return aj_frame_send(
        control, &(AjFrame){ AJ_CONTROL_EXEC, wants_terminal, body->len, body->str }, -1, 0);
}

static gboolean fail_as_ended(const char *run, GError **error)
{
    return aj_fail(error, "run %s has ended; see agentjail ps", run);
}

static gboolean receive_leader(AjExecSession *session, const AjStore *store, const char *run,
                               int control, GError **error)
{
    g_auto(AjFrame) reply = { 0 };

    while (poll(&(struct pollfd){ control, POLLIN, 0 }, 1, CHECK_MS) <= 0)
        if (aj_process_is_stopped(session->supervisor))
            return aj_fail(error,
                           "run %s is suspended, and its whole jail with it; continue it with fg "
                           "or bg in its terminal",
                           run);

    /* The reply has no body, so its packet can be read as a stream. */
    if (!aj_frame_receive(control, &reply, &session->leader) ||
        reply.kind != AJ_CONTROL_EXEC_SESSION) {
        aj_autofd int again = aj_live_connect(store, run);

        return again < 0 ? fail_as_ended(run, error)
                         : aj_fail(error, "run %s is " AJ_OTHER_VERSION "; start it again", run);
    }
    if (reply.id == ESRCH)
        return fail_as_ended(run, error);
    errno = reply.id != 0 ? (int)reply.id : EMFILE;
    return session->leader >= 0 || aj_fail_errno(error, "run %s cannot take a command", run);
}

static gboolean receive_descriptor(const AjExecSession *session, AjExecKind kind, int *fd)
{
    g_auto(AjFrame) frame = { 0 };

    return aj_frame_receive(session->leader, &frame, fd) && frame.kind == kind && *fd >= 0;
}

static gboolean receive_settings(AjExecSession *session)
{
    aj_autofd int file = -1;

    if (!receive_descriptor(session, AJ_EXEC_SETTINGS, &file) || lseek(file, 0, SEEK_SET) < 0)
        return FALSE;

    g_autoptr(GString) bytes = aj_fd_read_all(file, AJ_FRAME_MAX_BODY);
    if (bytes == NULL)
        return FALSE;

    g_autoptr(GVariant) settings = g_variant_new_from_data(
        G_VARIANT_TYPE(AJ_EXEC_SETTINGS_TYPE), bytes->str, bytes->len, FALSE, NULL, NULL);
    g_variant_get(settings, AJ_EXEC_SETTINGS_FORMAT, &session->environment,
                  &session->terminal_variables, &session->secrets, &session->directory,
                  &session->prompt_directory, &session->prompt_mark, &session->has_command_rules);
    return TRUE;
}

gboolean aj_exec_session_open(AjExecSession *session, const AjStore *store, const char *run,
                              const char *program, const char *directory, gboolean wants_terminal,
                              GError **error)
{
    aj_autofd int control = aj_live_connect(store, run);

    *session =
        (AjExecSession){ .leader = -1, .master = -1, .supervisor = aj_live_supervisor(control) };
    if (control < 0 || !send_request(control, program, directory, wants_terminal))
        return fail_as_ended(run, error);
    if (!receive_leader(session, store, run, control, error))
        return FALSE;
    return ((!wants_terminal || receive_descriptor(session, AJ_EXEC_TERMINAL, &session->master)) &&
            receive_settings(session)) ||
           aj_fail(error, "too many files are open; raise the limit with ulimit -n");
}

void aj_exec_session_clear(AjExecSession *session)
{
    aj_fd_clear(&session->leader);
    aj_fd_clear(&session->master);
    g_strfreev(session->environment);
    g_strfreev(session->terminal_variables);
    g_strfreev(session->secrets);
    g_free(session->directory);
    g_free(session->prompt_directory);
    g_free(session->prompt_mark);
}

/* The jail keeps its placeholder for a secret, since its other processes can read this command. */
static void pass_variables(const AjExecSession *session, const char *pattern, GStrv *environment)
{
    g_auto(GStrv) names = g_listenv();

    for (char **name = names; *name != NULL; name++)
        if (aj_text_fits(pattern, *name) &&
            !g_strv_contains((const char *const *)session->secrets, *name))
            aj_environment_set(environment, *name, g_getenv(*name));
}

GStrv aj_exec_session_environment(const AjExecSession *session, const GPtrArray *options)
{
    GStrv environment = g_strdupv(session->environment);

    for (char **name = session->terminal_variables; *name != NULL; name++) {
        environment = g_environ_unsetenv(environment, *name);
        pass_variables(session, *name, &environment);
    }
    for (guint i = 0; i < options->len; i++) {
        const AjRule *rule = options->pdata[i];

        if (rule->section == AJ_SECTION_ENVIRONMENT && rule->verdict == AJ_VERDICT_SET)
            aj_environment_set(&environment, rule->subject, rule->value);
        else if (rule->section == AJ_SECTION_ENVIRONMENT)
            pass_variables(session, rule->subject, &environment);
    }
    return environment;
}
