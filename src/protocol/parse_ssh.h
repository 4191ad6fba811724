/* The SSH agent's protocol, as far as both agentjail and agentjail-parse need it. */
#pragma once

#define AJ_SSH_SESSION_BIND "session-bind@openssh.com"

enum {
    AJ_SSH_FAILURE = 5,
    AJ_SSH_REQUEST_IDENTITIES = 11,
    AJ_SSH_IDENTITIES_ANSWER = 12,
    AJ_SSH_SIGN_REQUEST = 13,
    AJ_SSH_EXTENSION = 27,
    AJ_SSH_USERAUTH_REQUEST = 50, /* within the data that a login signs */
};

typedef enum {
    AJ_SSH_LIST,
    AJ_SSH_BIND,
    AJ_SSH_SIGN,
    AJ_SSH_UNKNOWN_EXTENSION,
    AJ_SSH_FORBIDDEN, /* any other request, and any malformed one */
} AjSshRequestKind;
