#include "helpers/init/session.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "protocol/greeting.h"
#include "protocol/init_protocol.h"

enum {
    /* A terminal, standard output and standard error. */
    MAX_OUTPUTS = 3,
    /* Processes that keep forking are not chased for ever. */
    MAX_KILL_PASSES = 100,
};

typedef struct Leader Leader;
struct Leader {
    Leader *next;
    pid_t pid;
    int client; /* kept to tell the client if the leader is killed */
};

static Leader *leaders;
static struct pollfd outputs[MAX_OUTPUTS];
static guint output_count;

static gboolean become_leader(AjCommand *command, int client, int signals, GError **error)
{
    int kept[] = { AJ_HELPER_CHANNEL_FD, command->proc, signals };

    /* First, so that nothing from here on goes to the supervisor. */
    if (dup2(client, AJ_HELPER_CHANNEL_FD) < 0)
        _exit(AJ_EXIT_FAILED);
    leaders = NULL;
    *command = (AjCommand){ command->proc, command->shares_pids, command->inherited,
                            .session = getpid(), .terminal = -1 };
    sigemptyset(&command->inherited.signal_mask);

    /* No descriptor of another command or client stays. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!aj_fd_redirect_to_null(fd))
            return aj_fail_errno(error, "cannot open /dev/null");
    return (aj_fd_close_others(kept, G_N_ELEMENTS(kept)) && setsid() >= 0) ||
           aj_fail_errno(error, "cannot give the command its own session");
}

void aj_session_fork(AjCommand *command, int client, int signals)
{
    Leader *leader = malloc(sizeof *leader);
    pid_t pid = leader == NULL ? -1 : fork();
    GError *error = NULL;

    if (pid > 0) {
        *leader = (Leader){ leaders, pid, client };
        leaders = leader;
        return;
    }
    if (pid < 0) {
        aj_command_fail_to_fork(&error);
        aj_init_send_failure(client, AJ_MAIN_COMMAND, error);
        close(client);
    } else if (!become_leader(command, client, signals, &error)) {
        aj_init_send_failure(AJ_HELPER_CHANNEL_FD, AJ_MAIN_COMMAND, error);
        _exit(AJ_EXIT_FAILED);
    }
    free(leader);
}

void aj_session_note_child(pid_t pid, int status)
{
    static const char killed[] = "the agentjail-init that watched the command was killed; the "
                                 "command may still run in the jail";
    Leader **link = &leaders;

    while (*link != NULL && (*link)->pid != pid)
        link = &(*link)->next;

    Leader *leader = *link;
    if (leader == NULL || WIFSTOPPED(status))
        return;
    if (WIFSIGNALED(status))
        aj_frame_send(leader->client, AJ_TEXT_FRAME(AJ_INIT_FAILED, AJ_MAIN_COMMAND, killed), -1,
                      MSG_DONTWAIT);
    *link = leader->next;
    close(leader->client);
    free(leader);
}

static gboolean set_stream(AjCommand *command, int number, int fd, GError **error)
{
    if (dup2(fd, number) < 0)
        return aj_fail_errno(error, "cannot give the command its streams");
    return command->terminal >= 0 || !isatty(fd) ||
           (ioctl(fd, TIOCSCTTY, 0) == 0 &&
            (command->terminal = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0) ||
           aj_fail_errno(error, "cannot give the command its terminal");
}

/* All signals are blocked here, so their actions matter only to the command. */
static void inherit(AjCommand *command, guint32 ignored, mode_t mask)
{
    for (int number = 1; number < 32; number++) {
        struct sigaction action = { .sa_handler = ignored >> number & 1 ? SIG_IGN : SIG_DFL };

        if (number == SIGCHLD)
            command->inherited.child_action = action;
        else
            sigaction(number, &action, NULL);
    }
    umask(mask);
}

gboolean aj_session_takes(const AjCommand *command, const AjFrame *order)
{
    if (order->kind == AJ_INIT_DISCARD)
        return output_count < MAX_OUTPUTS;
    return !command->has_started && (order->kind == AJ_INIT_INHERIT ||
                                     (order->kind == AJ_INIT_STREAM && order->id <= STDERR_FILENO));
}

gboolean aj_session_obey(AjCommand *command, const AjFrame *order, int *fd, GError **error)
{
    if (order->kind == AJ_INIT_STREAM)
        return set_stream(command, (int)order->id, *fd, error);
    if (order->kind == AJ_INIT_INHERIT)
        inherit(command, aj_frame_number(order, 0), aj_frame_number(order, 1));
    else if (*fd >= 0)
        outputs[output_count++] = (struct pollfd){ aj_fd_steal(fd), POLLIN, 0 };
    return TRUE;
}

void aj_session_leave(const AjCommand *command)
{
    char block[16384];

    /* When a leader exits, the kernel hangs up the job that has the terminal. */
    if (command->terminal >= 0) {
        tcsetpgrp(command->terminal, getpid());
        close(command->terminal);
    }

    /* With no reader, a server in the background would die when it next logs a line. */
    while (output_count > 0 && (poll(outputs, output_count, -1) >= 0 || errno == EINTR)) {
        for (guint i = output_count; i-- > 0;) {
            gssize length = outputs[i].revents == 0 ? 1 : read(outputs[i].fd, block, sizeof block);

            if (length == 0 || (length < 0 && errno != EAGAIN))
                outputs[i] = outputs[--output_count];
        }
    }
}

void aj_session_end(const AjCommand *command)
{
    for (int pass = 0; pass < MAX_KILL_PASSES &&
                       aj_freezer_signal_session(command->proc, command->session, SIGKILL);
         pass++)
        poll(NULL, 0, 1);
}
