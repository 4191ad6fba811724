#include "jail/run_in_namespace.h"

#include <linux/nsfs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "host/namespaces.h"
#include "protocol/helper.h"
#include "protocol/message.h"

enum {
    STACK_BYTES = 8 << 20,
};

typedef struct {
    char failure[1024]; /* empty after a success */
} Report;

G_NORETURN static void report_and_exit(int channel, int fd, const GError *failure)
{
    Report report = { "" };

    if (failure != NULL)
        g_strlcpy(report.failure, failure->message, sizeof report.failure);
    aj_message_send(channel, &report, sizeof report, fd, 0);
    _exit(0);
}

/* Closes `ends`, and reaps the child. `if_silent` is the error where no report comes. */
static gboolean await_report(int ends[2], GPid child, int *fd, const char *if_silent,
                             GError **error)
{
    aj_autofd int ours = ends[0];
    aj_autofd int given = -1;
    Report report;

    aj_fd_clear(&ends[1]);
    gboolean answered = aj_message_receive(ours, &report, sizeof report, &given, 0);
    aj_helper_kill(&child);
    if (!answered || *report.failure != '\0')
        return aj_fail(error, "%s", answered ? report.failure : if_silent);
    if (fd != NULL)
        *fd = aj_fd_steal(&given);
    return TRUE;
}

gboolean aj_run_in_namespace(int namespace, AjNamespaceFunc function, gconstpointer data, int *fd,
                             GError **error)
{
    int ends[2];

    if (!aj_message_pair(ends, error))
        return FALSE;

    GPid child = fork();
    if (child == 0) {
        GError *failure = NULL;
        int result = -1;

        if (setns(ioctl(namespace, NS_GET_USERNS), CLONE_NEWUSER) < 0 || setns(namespace, 0) < 0)
            aj_fail_errno(&failure, "cannot join the jail's namespaces");
        else if (!function(data, &result, &failure) && failure == NULL)
            _exit(1);
        report_and_exit(ends[1], result, failure);
    }
    return await_report(ends, child, fd, "cannot send a process into the jail", error);
}

typedef struct {
    int namespace;
    gboolean (*function)(gpointer data, GError **error);
    gpointer data;
    GError *failure;
    gboolean is_done;
} Call;

static int make_call(void *data)
{
    Call *call = data;
    aj_autofd int user = ioctl(call->namespace, NS_GET_USERNS);

    call->is_done = setns(user, CLONE_NEWUSER) == 0
                        ? call->function(call->data, &call->failure)
                        : aj_fail_errno(&call->failure, "cannot join the jail's namespaces");
    return 0;
}

gboolean aj_run_in_user_namespace(int namespace,
                                  gboolean (*function)(gpointer data, GError **error),
                                  gpointer data, GError **error)
{
    Call call = { namespace, function, data, NULL, FALSE };
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    sigset_t all;
    sigset_t before;

    if (stack == MAP_FAILED)
        return aj_fail_errno(error, "cannot send a process into the jail");

    /* A signal for the process group must not end the child halfway through the shared memory. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);

    pid_t child =
        clone(make_call, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | CLONE_FILES, &call);
    if (child > 0)
        waitpid(child, NULL, __WCLONE);
    sigprocmask(SIG_SETMASK, &before, NULL);
    munmap(stack, STACK_BYTES);
    if (call.failure != NULL)
        g_propagate_error(error, call.failure);
    else if (!call.is_done)
        aj_fail(error, "cannot send a process into the jail");
    return call.is_done;
}

gboolean aj_run_trial(int flags, gboolean (*trial)(GError **error), GError **error)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    int ends[2];

    if (!aj_message_pair(ends, error))
        return FALSE;

    GPid child = aj_namespaces_fork(flags, error);
    if (child == 0) {
        GError *failure = NULL;

        if (!((flags == 0 || aj_namespaces_map_ids(uid, gid, &failure)) && trial(&failure)) &&
            failure == NULL)
            _exit(1);
        report_and_exit(ends[1], -1, failure);
    }
    return await_report(ends, child, NULL,
                        "the trial was killed; a filter around agentjail may forbid its calls",
                        child < 0 ? NULL : error);
}
