/* Messages of the SSH agent's protocol. Each is given without the length that precedes it. */
#pragma once

#include "common/bytes.h"
#include "policy/signing.h"
#include "protocol/parse_ssh.h"

typedef struct {
    AjBytes key; /* points into the request */
    AjPurpose purpose;
    char name[256]; /* for display only: a login's user, a signature's namespace, or "" */
} AjSshSigning;

/*
 * Has agentjail-parse read a jail's request, and fills `signing` for AJ_SSH_SIGN. If the helper
 * fails, the result is AJ_SSH_FORBIDDEN and `error` is set.
 */
AjSshRequestKind aj_ssh_read_request(AjBytes message, AjSshSigning *signing, GError **error);

/* Whether the list that the user's agent sent has this key, byte for byte. */
gboolean aj_ssh_find_key(AjBytes list, AjBytes key, AjBytes *comment);

/*
 * Returns the fingerprint as ssh-add -l shows it; a certificate has that of its key. Call it only
 * for a key that the agent has listed.
 */
char *aj_ssh_fingerprint(AjBytes key);
