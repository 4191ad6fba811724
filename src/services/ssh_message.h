/* Reading the SSH agent's protocol. A message is given without the length that goes before it. */
#pragma once

#include "common/bytes.h"
#include "policy/signing.h"

enum {
    AJ_SSH_FAILURE = 5,
    AJ_SSH_REQUEST_IDENTITIES = 11,
    AJ_SSH_IDENTITIES_ANSWER = 12,
    AJ_SSH_SIGN_REQUEST = 13,
    AJ_SSH_EXTENSION = 27,
};

typedef enum {
    AJ_SSH_LIST,
    AJ_SSH_BIND,
    AJ_SSH_SIGN,
    AJ_SSH_UNKNOWN_EXTENSION,
    AJ_SSH_FORBIDDEN, /* all else, and whatever is malformed */
} AjSshRequestKind;

/* It points into its message. */
typedef struct {
    AjBytes key;
    AjPurpose purpose;
    AjBytes name; /* a login's user, or a signature's namespace; may be empty */
} AjSshSigning;

/* Fills `signing` for AJ_SSH_SIGN. */
AjSshRequestKind aj_ssh_read_request(AjBytes message, AjSshSigning *signing);

/* Whether the agent's list has this key, byte for byte. */
gboolean aj_ssh_find_key(AjBytes list, AjBytes key, AjBytes *comment);

/* As ssh-add -l shows it: a certificate has its key's. */
char *aj_ssh_fingerprint(AjBytes key);
