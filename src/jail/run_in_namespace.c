#include "jail/run_in_namespace.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "protocol/helper.h"
#include "protocol/init_protocol.h"
#include "protocol/message.h"

G_NORETURN static void run_errand(int channel, int namespace, AjNamespaceFunc function,
                                  gconstpointer data)
{
    GError *error = NULL;
    int fd = -1;

    if (setns(ioctl(namespace, NS_GET_USERNS), CLONE_NEWUSER) < 0 || setns(namespace, 0) < 0)
        aj_fail_errno(&error, "cannot join the jail's namespaces");
    if (error == NULL && function(data, &fd, &error))
        aj_init_send(channel, AJ_INIT_READY, 0, fd);
    else
        aj_init_send_failure(channel, error);
    _exit(0);
}

gboolean aj_run_in_namespace(int namespace, AjNamespaceFunc function, gconstpointer data, int *fd,
                             GError **error)
{
    aj_autofd int given = -1;
    AjInitMessage report;
    int ends[2];

    if (!aj_message_pair(ends, error))
        return FALSE;

    aj_autofd int ours = ends[0];
    GPid child = fork();

    if (child == 0)
        run_errand(ends[1], namespace, function, data);
    aj_fd_clear(&ends[1]);

    gboolean answered = child > 0 && aj_message_receive(ours, &report, sizeof report, &given, 0);
    aj_helper_kill(&child);
    if (!answered)
        return aj_fail(error, "cannot send a process into the jail");

    if (fd != NULL)
        *fd = aj_fd_steal(&given);
    return report.kind == AJ_INIT_READY || aj_fail(error, "%s", report.text);
}
