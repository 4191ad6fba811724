/* Hangs up on a client that looks for a daemon of the host's. See jail/daemon_sockets.h. */
#include <sys/socket.h>

#include "common/text.h"
#include "jail/caller.h"
#include "services/service.h"

static void start(AjClient *client)
{
    const AjService *service = client->service;
    g_auto(GStrv) paths = aj_setting_split(
        aj_policy_setting(aj_decider_policy(service->decider), AJ_SETTING_DAEMON_SOCKETS));
    g_autofree char *path = aj_text_escape(paths[GPOINTER_TO_UINT(service->data)]);
    g_autofree char *cure = g_strdup_printf(
        "to allow it, though that daemon acts outside the jail, under [filesystem]: %s = write",
        path);
    char program[AJ_PROGRAM_NAME_SIZE] = "";
    struct ucred peer;
    socklen_t length = sizeof peer;

    if (getsockopt(client->socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0)
        aj_caller_name(peer.pid, program, sizeof program);
    aj_decide_forbid(service->decider,
                     (AjAction){ AJ_SECTION_SERVICES, .subject = path, .program = program }, cure,
                     NULL);
    aj_client_drop(client);
}

static void stop(AjClient *client)
{
    (void)client;
}

const AjServiceClass aj_daemon_socket_service = { 1, sizeof(AjClient), start, stop };
