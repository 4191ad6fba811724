#include "common/process.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "config.h"

void aj_process_raise_descriptor_limit(struct rlimit *previous)
{
    struct rlimit limit = { 0 };

    getrlimit(RLIMIT_NOFILE, &limit);
    if (previous != NULL)
        *previous = limit;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit); /* Failure only means running out sooner. */
}

char *aj_process_executable(GError **error)
{
    char *path = g_file_read_link("/proc/self/exe", NULL);

    if (path == NULL)
        aj_fail(error, "cannot read /proc/self/exe; agentjail needs /proc to be mounted");
    return path;
}

char *aj_process_find_helper(const char *name, GError **error)
{
    g_autofree char *executable = aj_process_executable(error);
    if (executable == NULL)
        return NULL;

    g_autofree char *directory = g_path_get_dirname(executable);
    g_autofree char *installed = g_build_filename(directory, AJ_HELPERS_FROM_BINDIR, name, NULL);
    g_autofree char *beside = g_build_filename(directory, name, NULL);
    const char *path = access(installed, X_OK) == 0 ? installed : beside;

    if (access(path, X_OK) == 0)
        return g_canonicalize_filename(path, NULL);
    aj_fail(error, "the helper %s is missing; install agentjail again", installed);
    return NULL;
}

int aj_process_open_interruptions(void)
{
    static const int interruptions[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
    sigset_t set;

    sigemptyset(&set);
    for (gsize i = 0; i < G_N_ELEMENTS(interruptions); i++)
        sigaddset(&set, interruptions[i]);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

void aj_process_release_signals(void)
{
    sigset_t blocked;

    sigprocmask(SIG_BLOCK, NULL, &blocked);
    while (sigtimedwait(&blocked, NULL, &(struct timespec){ 0 }) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, &blocked, NULL);
}

pid_t aj_process_fork_detached(const int *keep, gsize count)
{
    pid_t child = fork();
    sigset_t all;

    if (child != 0)
        return child;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        aj_fd_redirect_to_null(fd);
    if (!aj_fd_close_others(keep, count))
        _exit(1);
    return 0;
}

/* A process that has gone has the state X. */
static char read_state(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
    g_autofree char *status = NULL;
    const char *state = g_file_get_contents(path, &status, NULL, NULL)
                            ? aj_text_after_key(status, "State:\t")
                            : NULL;

    return *(state != NULL ? state : "X");
}

gboolean aj_process_is_stopped(pid_t pid)
{
    return read_state(pid) == 'T';
}

gboolean aj_process_is_awake(pid_t pid)
{
    return strchr("TZX", read_state(pid)) == NULL;
}
