#include "cli/pager.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"

static GStrv make_environment(const char *project)
{
    const char *path = g_getenv("PATH");
    g_auto(GStrv) directories = g_strsplit(path != NULL ? path : "", ":", -1);
    g_autoptr(GString) kept = g_string_new(NULL);

    for (char **directory = directories; *directory != NULL; directory++) {
        g_autofree char *real = **directory == '/' ? realpath(*directory, NULL) : NULL;

        if (real != NULL && aj_path_beneath(real, project) == NULL)
            g_string_append_printf(kept, "%s:", real);
    }
    g_string_append(kept, "/usr/bin");

    GStrv environment = g_environ_setenv(g_get_environ(), "PATH", kept->str, TRUE);
    environment = g_environ_setenv(environment, "LESS", "FRX", FALSE);
    return g_environ_setenv(environment, "LV", "-c", FALSE);
}

void aj_pager_open(AjPager *pager, const char *project)
{
    const char *chosen = g_getenv("PAGER");
    const char *command[] = {
        "/bin/sh", "-c",
        chosen != NULL ? chosen : "command -v less >/dev/null && exec less -R; exec cat", NULL
    };
    g_auto(GStrv) environment = make_environment(project);
    aj_autofd int input = -1;

    *pager = (AjPager){ 0, -1 };
    if (!isatty(STDOUT_FILENO) || *command[2] == '\0' ||
        !g_spawn_async_with_pipes("/", (char **)command, environment, G_SPAWN_DO_NOT_REAP_CHILD,
                                  NULL, NULL, &pager->pid, &input, NULL, NULL, NULL))
        return;

    fflush(stdout);
    pager->terminal = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(input, STDOUT_FILENO);
    /* The pager handles Ctrl-C, and may exit before it has read everything. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, SIG_IGN);
}

void aj_pager_close(AjPager *pager)
{
    if (pager->pid == 0)
        return;

    /* Output that the pager did not read is no error. */
    fflush(stdout);
    __fpurge(stdout);
    clearerr(stdout);
    dup2(pager->terminal, STDOUT_FILENO);
    aj_fd_clear(&pager->terminal);
    TEMP_FAILURE_RETRY(waitpid(pager->pid, NULL, 0));
    signal(SIGPIPE, SIG_DFL);
    signal(SIGINT, SIG_DFL);
}
