/* Reads a request to the SSH agent, without the length that precedes it. */
#include "common/bytes.h"
#include "helpers/parse/parsers.h"
#include "protocol/parse_ssh.h"

static AjBytes take_string(AjBytes *rest)
{
    return aj_bytes_take_counted(rest, 4);
}

/* The user in a login (RFC 4252, section 7), or the namespace in OpenSSH's PROTOCOL.sshsig. */
static AjBytes find_name(AjBytes data)
{
    AjBytes login = data;

    take_string(&login);
    if (aj_bytes_take_number(&login, 1) == AJ_SSH_USERAUTH_REQUEST)
        return take_string(&login);
    data.failed = !aj_bytes_is_text(aj_bytes_take(&data, strlen("SSHSIG")), "SSHSIG");
    return take_string(&data);
}

static AjSshRequestKind read_signing(AjBytes rest, AjBytes *name)
{
    take_string(&rest); /* the key */
    *name = find_name(take_string(&rest));
    aj_bytes_take(&rest, 4); /* the flags */
    return !rest.failed && rest.length == 0 ? AJ_SSH_SIGN : AJ_SSH_FORBIDDEN;
}

/*
 * A key that is limited to some hosts signs only on a connection that is bound to one. Binding is
 * harmless: the agent checks the host's signature, and the binding ends with the connection.
 */
static AjSshRequestKind read_extension(AjBytes rest)
{
    AjBytes name = take_string(&rest);

    if (name.failed)
        return AJ_SSH_FORBIDDEN;
    if (!aj_bytes_is_text(name, AJ_SSH_SESSION_BIND))
        return AJ_SSH_UNKNOWN_EXTENSION;
    for (int i = 0; i < 3; i++)
        take_string(&rest); /* the host's key, the session and the signature */
    return rest.length == 1 ? AJ_SSH_BIND : AJ_SSH_FORBIDDEN;
}

static AjSshRequestKind read_request(AjBytes message, AjBytes *name)
{
    switch (aj_bytes_take_number(&message, 1)) {
    case AJ_SSH_REQUEST_IDENTITIES:
        return message.length == 0 ? AJ_SSH_LIST : AJ_SSH_FORBIDDEN;
    case AJ_SSH_SIGN_REQUEST:
        return read_signing(message, name);
    case AJ_SSH_EXTENSION:
        return read_extension(message);
    default:
        return AJ_SSH_FORBIDDEN;
    }
}

GStrv aj_parse_ssh_request(const GString *input, char **arguments)
{
    AjBytes message = { (const guint8 *)input->str, input->len, FALSE };
    AjBytes name = { message.data, 0, FALSE };
    AjSshRequestKind kind = read_request(message, &name);
    g_autofree char *answer =
        g_strdup_printf("%c%.*s", '0' + kind, (int)name.length, (const char *)name.data);

    (void)arguments;
    return AJ_ANSWER(answer);
}
