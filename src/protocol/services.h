/* The sockets that the jail binds at its root, and on which the supervisor serves it. */
#pragma once

#include <sys/socket.h>

#include "protocol/browser_protocol.h"
#include "protocol/clipboard_protocol.h"
#include "protocol/grant_protocol.h"
#include "protocol/stand_in_protocol.h"

#define AJ_SSH_AGENT_SOCKET "/.agentjail-ssh-agent"

typedef enum {
    AJ_SERVICE_BROWSER,
    AJ_SERVICE_SSH_AGENT,
    AJ_SERVICE_COMMANDS,
    AJ_SERVICE_REQUESTS,
    AJ_SERVICE_CLIPBOARD,
    AJ_SERVICE_COUNT,
} AjServiceKind;

static const struct {
    const char *path;
    int type;
} aj_service_sockets[AJ_SERVICE_COUNT] = {
    [AJ_SERVICE_BROWSER] = { AJ_BROWSER_SOCKET, SOCK_SEQPACKET },
    [AJ_SERVICE_SSH_AGENT] = { AJ_SSH_AGENT_SOCKET, SOCK_STREAM },
    [AJ_SERVICE_COMMANDS] = { AJ_COMMANDS_SOCKET, SOCK_SEQPACKET },
    [AJ_SERVICE_REQUESTS] = { AJ_GRANT_SOCKET, SOCK_SEQPACKET },
    [AJ_SERVICE_CLIPBOARD] = { AJ_CLIPBOARD_SOCKET, SOCK_SEQPACKET },
};
