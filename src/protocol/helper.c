#include "protocol/helper.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "protocol/message.h"

static int spawn(const char *program, char **environment, int channel, GPid *pid)
{
    char *const arguments[] = { strrchr(program, '/') + 1, NULL };
    char *const no_environment[] = { NULL };
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);

    /* Its own session keeps Ctrl-C from it: a command may trap that and go on using the network. */
    int failure = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    if (failure == 0)
        failure = posix_spawn_file_actions_adddup2(&actions, channel, AJ_HELPER_CHANNEL_FD);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && failure == 0; fd++)
        failure = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (failure == 0)
        failure = posix_spawn(pid, program, &actions, &attributes, arguments,
                              environment != NULL ? environment : no_environment);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

int aj_helper_spawn(const char *program, char **environment, GPid *pid, GError **error)
{
    int ends[2];

    if (!aj_message_pair(ends, error))
        return -1;

    aj_autofd int ours = ends[0];
    aj_autofd int theirs = ends[1];
    int failure = spawn(program, environment, theirs, pid);
    if (failure == 0)
        return aj_fd_steal(&ours);

    *pid = 0;
    aj_error_set(error, failure, "cannot start %s", program);
    return -1;
}

gboolean aj_helper_send(int socket, const void *message, gsize size, int fd)
{
    return aj_message_send(socket, message, size, fd, 0) || errno == EPIPE || errno == ECONNRESET;
}

gboolean aj_helper_hear_and_kill(const char *program, int socket, GPid *pid, void *message,
                                 gsize size, GError **error)
{
    aj_autofd int none = -1;
    gboolean heard = aj_message_receive(socket, message, size, &none, 0);

    aj_helper_kill(pid);
    return heard || aj_fail(error, "%s ended as it started; install agentjail again", program);
}

void aj_helper_kill(GPid *pid)
{
    if (*pid > 0) {
        kill(*pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(*pid, NULL, 0));
    }
    *pid = 0;
}
