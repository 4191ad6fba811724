#include "jail/launch.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "host/namespaces.h"
#include "jail/init.h"
#include "jail/landlock_only.h"
#include "jail/walls.h"
#include "protocol/init_protocol.h"
#include "protocol/message.h"

G_NORETURN static void become_init(AjLaunch *launch, int control, uid_t uid, gid_t gid)
{
    g_autoptr(GError) error = NULL;
    int terminal = -1;

    if (!aj_walls_build(launch, control, uid, gid, &terminal, &error) ||
        !aj_init_serve(launch, control, terminal, &error))
        aj_init_send_failure(control, error);
    aj_landlock_only_end_all();
    _exit(error == NULL ? 0 : AJ_EXIT_FAILED);
}

gboolean aj_jail_launch(AjLaunch *launch, AjJail *jail, GError **error)
{
    gboolean host_network =
        aj_policy_number(launch->plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST;
    uid_t uid = geteuid();
    gid_t gid = getegid();
    int ends[2];

    if (!aj_message_pair(ends, error))
        return FALSE;

    jail->control = ends[0];
    jail->is_bare = !(launch->plan->features & AJ_HAS_MOUNTS);
    launch->supervisor = getpid();
    jail->pid = aj_namespaces_fork(
        jail->is_bare ? 0 : AJ_NAMESPACES & ~(host_network ? CLONE_NEWNET : 0), error);
    if (jail->pid == 0) {
        close(ends[0]);
        become_init(launch, ends[1], uid, gid);
    }
    close(ends[1]);
    return jail->pid > 0;
}

void aj_jail_abort(const AjJail *jail)
{
    /* Without a PID namespace, init must live to end the others. */
    if (jail->pid > 0 && jail->is_bare)
        shutdown(jail->control, SHUT_RDWR);
    if (jail->pid > 0)
        kill(jail->pid, jail->is_bare ? SIGCONT : SIGKILL);
}

void aj_jail_destroy(AjJail *jail)
{
    /* The kernel ends the whole PID namespace before it lets init be reaped. */
    if (jail->pid > 0) {
        aj_jail_abort(jail);
        TEMP_FAILURE_RETRY(waitpid(jail->pid, NULL, 0));
    }
    jail->pid = -1;
    aj_fd_clear(&jail->control);
}
