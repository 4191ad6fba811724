#include "protocol/helper.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/landlock.h"
#include "common/process.h"
#include "common/text.h"
#include "protocol/message.h"

#define ENDED_AT_ONCE "%s ended as it started; install agentjail again"

enum {
    GREETING_TIMEOUT_MS = 30000,
};

static const char *const names[] = {
    AJ_ATTACH_NAME,       AJ_BROKER_NAME, AJ_DIFF_NAME,   AJ_INIT_NAME,  AJ_KEEPER_NAME,
    AJ_LOGIN_HELPER_NAME, AJ_PARSE_NAME,  AJ_PROMPT_NAME, AJ_SCOPE_NAME, AJ_STAND_IN_NAME,
};

void aj_helper_list_programs(GPtrArray *paths)
{
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        char *path = aj_process_find_helper(names[i], NULL);

        if (path != NULL)
            g_ptr_array_add(paths, path);
    }
}

static int spawn(const char *program, char **environment, int channel, GPid *pid)
{
    char *const arguments[] = { (char *)strrchr(program, '/') + 1, NULL };
    char *const no_environment[] = { NULL };
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);

    /* A new session shields the helper from Ctrl-C, which the command may trap and outlive. */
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

static gboolean is_readable(int socket, int timeout_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, timeout_ms)) > 0;
}

static gboolean check_version(const char *program, int socket, GError **error)
{
    if (!is_readable(socket, GREETING_TIMEOUT_MS))
        return aj_fail(error, "%s does not answer; install agentjail again", program);
    if (aj_greeting_receive(socket))
        return TRUE;
    if (errno != EPROTO)
        return aj_fail(error, ENDED_AT_ONCE, program);
    return aj_fail(error,
                   "%s is " AJ_OTHER_VERSION "; after an upgrade start agentjail again, or else "
                   "install it again",
                   program);
}

int aj_helper_spawn(const char *program, char **environment, GPid *pid, GError **error)
{
    int ends[2];

    *pid = 0;
    if (!aj_message_pair(ends, error))
        return -1;

    aj_autofd int ours = ends[0];
    /* Our greeting is queued before the helper exists, so the helper never waits for it. */
    int failure = aj_greeting_send(ours) ? spawn(program, environment, ends[1], pid) : errno;

    aj_fd_clear(&ends[1]);
    if (failure != 0) {
        *pid = 0;
        aj_error_set(error, failure, "cannot start %s", program);
        return -1;
    }
    if (check_version(program, ours, error))
        return aj_fd_steal(&ours);
    aj_helper_kill(pid);
    return -1;
}

gboolean aj_helper_send(int socket, const void *message, gsize size, int fd)
{
    return aj_message_send(socket, message, size, fd, 0) || errno == EPIPE || errno == ECONNRESET;
}

gboolean aj_helper_await(int socket, void *message, gsize size, int timeout_ms)
{
    return is_readable(socket, timeout_ms) && aj_message_receive(socket, message, size, NULL, 0);
}

gboolean aj_helper_await_and_kill(const char *program, int socket, GPid *pid, void *message,
                                  gsize size, GError **error)
{
    gboolean received = aj_helper_await(socket, message, size, -1);

    aj_helper_kill(pid);
    return received || aj_fail(error, ENDED_AT_ONCE, program);
}

void aj_helper_kill(GPid *pid)
{
    if (*pid > 0 && kill(*pid, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(*pid, NULL, 0));
    *pid = 0;
}

void aj_helper_start(void)
{
    const char *problem = aj_greeting_exchange();

    if (problem != NULL)
        aj_say("%s", problem);
    if (problem != NULL || !aj_fd_close_others(&(int){ AJ_HELPER_CHANNEL_FD }, 1) || chdir("/") < 0)
        _exit(AJ_EXIT_FAILED);
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, 1); /* Our threads allocate too little to need an arena each. */
}

gboolean aj_helper_confine(const struct sock_fprog *filter, const int *readable, gsize count,
                           GError **error)
{
    int abi = aj_landlock_abi(error);
    AjLandlock landlock;

    if (abi == 0)
        return FALSE;
    /* If agentjail died before this, the next read of the channel ends the helper instead. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return aj_fail_errno(error, "%s cannot confine itself", program_invocation_short_name);
    if (!aj_landlock_begin(&landlock, abi, error))
        return FALSE;
    for (gsize i = 0; i < count; i++)
        if (readable[i] >= 0 &&
            !aj_landlock_allow(&landlock, readable[i], AJ_ACCESS_READ, "a helper's input", error))
            return FALSE;
    return aj_landlock_enforce(&landlock, error) && aj_filter_load(filter, NULL, error);
}

int aj_helper_receive(void *message, gsize size)
{
    int fd;

    if (!aj_message_receive(AJ_HELPER_CHANNEL_FD, message, size, &fd, 0))
        _exit(errno == EPIPE ? 0 : AJ_EXIT_FAILED);
    return fd;
}

void aj_helper_reply(const void *message, gsize size)
{
    /* After a lost reply, each side would wait for the other. */
    if (!aj_message_send(AJ_HELPER_CHANNEL_FD, message, size, -1, 0))
        _exit(AJ_EXIT_FAILED);
}
