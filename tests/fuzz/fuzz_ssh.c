/* A message of the SSH agent's protocol, read as a request and as the agent's list of keys. */
#include "fuzz.h"
#include "services/ssh_message.h"

static void check_fingerprint(AjBytes key)
{
    g_autofree char *fingerprint = aj_ssh_fingerprint(key);

    require(strlen(fingerprint) == strlen("SHA256:") + 43);
}

static void fuzz_request(AjBytes message)
{
    AjSshSigning signing;
    AjSshRequestKind kind = aj_ssh_read_request(message, &signing, NULL);

    if (kind == AJ_SSH_FORBIDDEN || kind == AJ_SSH_UNKNOWN_EXTENSION)
        return;
    if (kind == AJ_SSH_SIGN) {
        require(lies_within(signing.key, message));
        check_fingerprint(signing.key);
    }

    /* What is passed on has been read to its last byte. */
    message.length--;
    require(aj_ssh_read_request(message, &signing, NULL) == AJ_SSH_FORBIDDEN);
}

static void fuzz_list(AjBytes list)
{
    AjBytes key = { (const guint8 *)"key", strlen("key"), FALSE };
    AjBytes comment;

    if (aj_ssh_find_key(list, key, &comment))
        require(lies_within(comment, list) && memmem(list.data, list.length, "\3key", 4) != NULL);
}

void fuzz(AjBytes input)
{
    fuzz_request(input);
    fuzz_list(input);
    check_fingerprint(input);
}
