#include "services/opener.h"

#include <unistd.h>

#include "common/error.h"
#include "plan/host_program.h"

char *aj_opener_find(const AjFileMap *files, GError **error)
{
    char *program =
        g_getenv("BROWSER") == NULL ? NULL : aj_host_program_find(files, g_getenv("BROWSER"));

    if (program == NULL && (program = aj_host_program_find(files, "xdg-open")) == NULL)
        aj_fail(error, "the host has no xdg-open; install it, or set BROWSER to a program");
    return program;
}

static void leave_our_job(gpointer unused)
{
    sigset_t none;

    (void)unused;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
}

gboolean aj_opener_run(const AjFileMap *files, const char *program, const char *url, GError **error)
{
    g_auto(GStrv) environment = aj_host_program_environment(files);

    return g_spawn_async("/", (char *[]){ (char *)program, (char *)url, NULL }, environment,
                         G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, leave_our_job,
                         NULL, NULL, error);
}
