/* agentjail-keeper: holds a run's secrets, and speaks TLS and HTTP for the hosts that need it. */
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/filter.h"
#include "common/landlock.h"
#include "common/process.h"
#include "helpers/keeper/authority.h"
#include "helpers/keeper/session.h"
#include "helpers/keeper/uplink.h"
#include "helpers/keeper/vault.h"
#include "protocol/message.h"

/* It can open no file and no socket: the broker dials its servers. */
static gboolean confine(GError **error)
{
    static const int channel = AJ_HELPER_CHANNEL_FD;
    int abi = aj_landlock_abi(error);
    AjLandlock landlock;

    if (abi == 0)
        return FALSE;
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        !aj_fd_close_others(&channel, 1) || chdir("/") < 0)
        return aj_fail_errno(error, "the keeper cannot part from the supervisor");
    return aj_landlock_begin(&landlock, abi, error) && aj_landlock_enforce(&landlock, error) &&
           aj_filter_load(&aj_filter_keeper, NULL, error);
}

/* Returns its descriptor, or -1. */
static int receive(AjKeeperMessage *order)
{
    int fd;

    if (!aj_message_receive(AJ_HELPER_CHANNEL_FD, order, sizeof *order, &fd, 0))
        _exit(0);
    aj_keeper_message_clamp(order);
    return fd;
}

static gboolean start(GError **error)
{
    AjKeeperMessage order;

    if (!confine(error))
        return FALSE;

    aj_autofd int vault = receive(&order);
    aj_autofd int authority = receive(&order);
    return aj_vault_open(vault, error) && aj_authority_open(authority, aj_vault_domains(), error);
}

int main(void)
{
    g_autoptr(GError) error = NULL;

    if (!aj_process_is_helper())
        return AJ_EXIT_FAILED;

    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, 1);
    gboolean started = start(&error);
    aj_uplink_tell(AJ_KEEPER_READY, 0, started ? NULL : error->message);
    if (!started)
        return AJ_EXIT_FAILED;

    for (int server = -1;;) {
        AjKeeperMessage order;
        int fd = receive(&order);

        if (order.kind == AJ_KEEPER_UPSTREAM)
            server = fd;
        else if (order.kind == AJ_KEEPER_CLIENT)
            aj_session_start(&order, fd, aj_fd_steal(&server));
        else
            aj_uplink_deliver(&order);
    }
}
