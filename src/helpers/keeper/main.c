/* agentjail-keeper: speaks TLS and HTTP for the hosts that get secrets or have HTTP rules. */
#include <jansson.h>

#include "common/error.h"
#include "common/fd.h"
#include "helpers/keeper/authority.h"
#include "helpers/keeper/session.h"
#include "helpers/keeper/trust.h"
#include "helpers/keeper/uplink.h"
#include "protocol/helper.h"

static int receive(AjKeeperMessage *order)
{
    int fd = aj_helper_receive(order, sizeof *order);

    aj_keeper_message_clamp(order);
    return fd;
}

static gboolean start(GError **error)
{
    AjKeeperMessage order;

    json_object_seed(0); /* Later it could not open /dev/urandom. */
    /* The keeper can open no file and no socket. The broker connects to its servers. */
    if (!aj_helper_confine(&aj_filters[AJ_FILTER_KEEPER], NULL, 0, error))
        return FALSE;

    aj_autofd int trust = receive(&order);
    aj_autofd int authority = receive(&order);
    return aj_trust_open(trust, error) && aj_authority_open(authority, error);
}

int main(void)
{
    g_autoptr(GError) error = NULL;

    aj_helper_start();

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
