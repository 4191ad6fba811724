#include "jail/launch.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "host/namespaces.h"
#include "host/pid_files.h"
#include "jail/backend.h"
#include "jail/prompt.h"
#include "plan/environment.h"
#include "protocol/helper.h"

/* Returns only after a failure. The exec is by descriptor, as the jail's root lacks the file. */
static void execute_init(AjWalls *walls, GError **error)
{
    /* A copy, since the original may have the number that the socket is about to get. */
    int program = fcntl(walls->init, F_DUPFD_CLOEXEC, AJ_HELPER_CHANNEL_FD + 1);

    if (program >= 0 && dup2(walls->control, AJ_HELPER_CHANNEL_FD) >= 0 &&
        fcntl(AJ_HELPER_CHANNEL_FD, F_SETFD, 0) == 0 &&
        aj_frame_send(walls->control, &(AjFrame){ .kind = AJ_INIT_WALLS_BUILT }, -1, 0) &&
        sigaction(SIGCHLD, &walls->launch->child_action, NULL) == 0 &&
        setrlimit(RLIMIT_NOFILE, &walls->launch->descriptor_limit) == 0)
        fexecve(program, (char *[]){ AJ_INIT_NAME, NULL }, (char *[]){ NULL });
    aj_fail_errno(error, "cannot start %s", walls->init_path);
    aj_error_add_cure(error, "install agentjail again");
}

/* The search looks at every process, so it runs while the child builds the walls. */
static gboolean send_taken_pids(const AjPlan *plan, const AjJail *jail, GError **error)
{
    g_autoptr(GArray) files = aj_plan_find_servers(plan);

    for (guint i = 0; i < files->len; i++) {
        const AjPidFile *file = &g_array_index(files, AjPidFile, i);

        if (!aj_jail_send(jail, AJ_TEXT_FRAME(AJ_INIT_RESERVE_PID, file->pid, file->path), error))
            return FALSE;
    }
    return aj_jail_send(jail, &(AjFrame){ .kind = AJ_INIT_RESERVE_PID }, error);
}

static gboolean replace_streams(const int streams[3], GError **error)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (streams[fd] >= 0 && dup2(streams[fd], fd) < 0)
            return aj_fail_errno(error, "cannot give the jail its streams");
    return TRUE;
}

gboolean aj_jail_launch(const AjLaunch *launch, const int streams[3], AjJail *jail, GError **error)
{
    const AjBackend *backend = launch->backend;
    g_autofree char *init_path = aj_process_find_helper(AJ_INIT_NAME, error);
    AjWalls walls = {
        .launch = launch, .init_path = init_path, .uid = geteuid(), .gid = getegid()
    };
    int ends[2];

    if (init_path == NULL)
        return FALSE;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return aj_fail_errno(error, "cannot make a socket pair");

    int flags = backend->choose_namespaces == NULL ? 0 : backend->choose_namespaces(launch->plan);
    *jail = (AjJail){ backend, aj_namespaces_fork(flags, error), .control = ends[0] };
    if (jail->pid == 0) {
        GError *failure = NULL;

        close(ends[0]);
        walls.control = ends[1];
        if (replace_streams(streams, &failure) && backend->build_walls(&walls, &failure))
            execute_init(&walls, &failure);
        aj_init_send_failure(walls.control, 0, failure);
        _exit(AJ_EXIT_FAILED);
    }
    close(ends[1]);
    return jail->pid > 0 &&
           (!(backend->features & AJ_HAS_OWN_PIDS) || send_taken_pids(launch->plan, jail, error));
}

gboolean aj_jail_send(const AjJail *jail, const AjFrame *frame, GError **error)
{
    return aj_frame_send(jail->control, frame, -1, 0) || errno == EPIPE || errno == ECONNRESET ||
           aj_fail_errno(error, "cannot talk to the jail's init");
}

gboolean aj_jail_order(const AjJail *jail, const AjFrame *frame)
{
    return aj_frame_send(jail->control, frame, -1, MSG_DONTWAIT);
}

gboolean aj_jail_fail(const AjFrame *frame, GError **error)
{
    if (frame->kind != AJ_INIT_FAILED)
        return aj_fail(error, AJ_INIT_NAME " is " AJ_OTHER_VERSION "; install agentjail again");
    aj_fail(error, "%s", frame->body);
    aj_error_refer_to_doctor(error);
    return FALSE;
}

gboolean aj_jail_receive(AjJail *jail, AjFrame *frame, int *fd, GError **error)
{
    if (aj_frame_receive(jail->control, frame, fd)) {
        jail->walls_built |= frame->kind == AJ_INIT_WALLS_BUILT;
        return frame->kind != AJ_INIT_FAILED || aj_jail_fail(frame, error);
    }
    if (errno == EPROTO || errno == EBADMSG)
        return aj_jail_fail(frame, error);
    if (jail->walls_built)
        return aj_fail(error, AJ_INIT_NAME " ended as it started; install agentjail again");
    return aj_fail(error, "the jail's init died while it built the walls; see agentjail doctor");
}

GStrv aj_jail_environment(const AjLaunch *launch)
{
    GStrv environment = g_strdupv(launch->inputs->environment);

    aj_environment_set(&environment, "AGENTJAIL", launch->run_id);
    if (launch->gate == AJ_GATE_PROXY)
        environment = aj_environment_add_proxy(environment);
    if (launch->backend->adapt_environment != NULL)
        environment = launch->backend->adapt_environment(launch, environment);
    return environment;
}

static void append_strings(GString *body, char *const *strings)
{
    for (; *strings != NULL; strings++)
        g_string_append_len(body, *strings, (gssize)strlen(*strings) + 1);
}

gboolean aj_jail_send_spawn(const AjJail *jail, const AjSpawn *spawn, GError **error)
{
    guint32 numbers[] = { GUINT32_TO_LE(spawn->foreground),
                          GUINT32_TO_LE(g_strv_length(spawn->arguments)) };
    g_autoptr(GString) body = g_string_new_len((char *)numbers, sizeof numbers);

    append_strings(body, (char *[]){ spawn->directory, spawn->program, NULL });
    append_strings(body, spawn->arguments);
    append_strings(body, spawn->environment);
    return aj_jail_send(jail, &(AjFrame){ AJ_INIT_SPAWN, AJ_MAIN_COMMAND, body->len, body->str },
                        error);
}

gboolean aj_jail_spawn(const AjJail *jail, const AjLaunch *launch, gboolean foreground,
                       GError **error)
{
    const AjPlan *plan = launch->plan;

    if (plan->command[0] == NULL)
        return aj_jail_send(jail, &(AjFrame){ .kind = AJ_INIT_IDLE, .id = AJ_MAIN_COMMAND }, error);

    g_auto(GStrv) environment = aj_jail_environment(launch);
    g_auto(GStrv) command = g_strdupv(launch->command != NULL ? launch->command : plan->command);
    g_autofree char *scripts = aj_prompt_directory(launch);
    g_autofree char *mark = aj_prompt_mark(launch);
    /* A relative name is kept, since a script's $0 would show the difference. */
    gboolean by_name = plan->program == NULL || strchr(plan->command[0], '/') != NULL;

    if (launch->is_terminal[STDIN_FILENO])
        aj_prompt_apply(scripts, mark, &command, &environment);
    /* No directory is given: init is already in it, and a profile may deny chdir(). */
    return aj_jail_send_spawn(jail,
                              &(AjSpawn){ "", by_name ? plan->command[0] : plan->program, command,
                                          environment, foreground },
                              error);
}

void aj_jail_abort(const AjJail *jail)
{
    if (jail->pid > 0)
        jail->backend->kill(jail);
}

void aj_jail_destroy(AjJail *jail)
{
    aj_jail_abort(jail);
    if (jail->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(jail->pid, NULL, 0));
    jail->pid = -1;
    aj_fd_clear(&jail->control);
}
