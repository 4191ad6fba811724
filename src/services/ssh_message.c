#include "services/ssh_message.h"

enum {
    USERAUTH_REQUEST = 50,
    SHA256_BYTES = 32,
};

static AjBytes take_string(AjBytes *rest)
{
    return aj_bytes_take_counted(rest, 4);
}

static void skip_strings(AjBytes *rest, guint count)
{
    for (guint i = 0; i < count; i++)
        take_string(rest);
}

static gboolean are_equal(AjBytes a, AjBytes b)
{
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

static gboolean is_text(AjBytes bytes, const char *text)
{
    return are_equal(bytes, (AjBytes){ (const guint8 *)text, strlen(text), FALSE });
}

/* Leaves `name` alone where there is none. */
static gboolean take_name(AjBytes *rest, AjBytes *name)
{
    AjBytes taken = take_string(rest);

    if (!taken.failed)
        *name = taken;
    return !taken.failed;
}

/*
 * RFC 4252, section 7. Whatever starts as a request to authenticate counts, whatever its method:
 * a server might take it, so it must not pass for "other".
 */
static gboolean is_login(AjBytes data, AjBytes *user)
{
    skip_strings(&data, 1);
    return aj_bytes_take_number(&data, 1) == USERAUTH_REQUEST && take_name(&data, user);
}

/* OpenSSH's PROTOCOL.sshsig. Read as a length, its first bytes are more than any message has. */
static gboolean is_file_signature(AjBytes data, AjBytes *space)
{
    return is_text(aj_bytes_take(&data, strlen("SSHSIG")), "SSHSIG") && take_name(&data, space);
}

static gboolean read_signing(AjBytes rest, AjSshSigning *signing)
{
    signing->key = take_string(&rest);

    AjBytes data = take_string(&rest);
    aj_bytes_take(&rest, 4); /* the flags */
    if (rest.failed || rest.length != 0)
        return FALSE;

    signing->name = (AjBytes){ data.data, 0, FALSE };
    if (is_login(data, &signing->name))
        signing->purpose = AJ_PURPOSE_LOGIN;
    else if (is_file_signature(data, &signing->name) && is_text(signing->name, "git"))
        signing->purpose = AJ_PURPOSE_COMMIT;
    else
        signing->purpose = AJ_PURPOSE_OTHER;
    return TRUE;
}

/*
 * A key that is limited to some hosts signs only on a connection that is bound to one. The agent
 * checks the host's signature, and the binding ends with that connection.
 */
static AjSshRequestKind read_extension(AjBytes rest)
{
    AjBytes name = take_string(&rest);

    if (name.failed)
        return AJ_SSH_FORBIDDEN;
    if (!is_text(name, "session-bind@openssh.com"))
        return AJ_SSH_UNKNOWN_EXTENSION;
    skip_strings(&rest, 3);
    return rest.length == 1 ? AJ_SSH_BIND : AJ_SSH_FORBIDDEN;
}

AjSshRequestKind aj_ssh_read_request(AjBytes message, AjSshSigning *signing)
{
    switch (aj_bytes_take_number(&message, 1)) {
    case AJ_SSH_REQUEST_IDENTITIES:
        return message.length == 0 ? AJ_SSH_LIST : AJ_SSH_FORBIDDEN;
    case AJ_SSH_SIGN_REQUEST:
        return read_signing(message, signing) ? AJ_SSH_SIGN : AJ_SSH_FORBIDDEN;
    case AJ_SSH_EXTENSION:
        return read_extension(message);
    default:
        return AJ_SSH_FORBIDDEN;
    }
}

gboolean aj_ssh_find_key(AjBytes list, AjBytes key, AjBytes *comment)
{
    if (aj_bytes_take_number(&list, 1) != AJ_SSH_IDENTITIES_ANSWER)
        return FALSE;
    for (guint32 count = aj_bytes_take_number(&list, 4); count > 0; count--) {
        AjBytes listed = take_string(&list);

        if (!take_name(&list, comment))
            return FALSE;
        if (are_equal(listed, key))
            return TRUE;
    }
    return FALSE;
}

/* A certificate has its type, a nonce, and then the fields of its key. */
static gboolean add_certified_key(GChecksum *sum, AjBytes rest)
{
    static const struct {
        const char *stem;
        const char *ending;
        guint fields;
    } types[] = {
        { "ssh-ed25519", "", 1 },
        { "ssh-rsa", "", 2 },
        { "ssh-dss", "", 4 },
        { "ecdsa-sha2-nistp256", "", 2 },
        { "ecdsa-sha2-nistp384", "", 2 },
        { "ecdsa-sha2-nistp521", "", 2 },
        { "sk-ssh-ed25519", "@openssh.com", 2 },
        { "sk-ecdsa-sha2-nistp256", "@openssh.com", 3 },
    };
    AjBytes type = take_string(&rest);

    skip_strings(&rest, 1);
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++) {
        g_autofree char *certified = g_strconcat(types[i].stem, "-cert-v01@openssh.com", NULL);
        AjBytes after = rest;

        skip_strings(&after, types[i].fields);
        if (!is_text(type, certified) || after.failed)
            continue;

        g_autofree char *plain = g_strconcat(types[i].stem, types[i].ending, NULL);
        guint32 length = GUINT32_TO_BE(strlen(plain));

        g_checksum_update(sum, (const guint8 *)&length, sizeof length);
        g_checksum_update(sum, (const guint8 *)plain, -1);
        g_checksum_update(sum, rest.data, (gssize)(rest.length - after.length));
        return TRUE;
    }
    return FALSE;
}

char *aj_ssh_fingerprint(AjBytes key)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[SHA256_BYTES];
    gsize length = sizeof digest;

    if (!add_certified_key(sum, key))
        g_checksum_update(sum, key.data, (gssize)key.length);
    g_checksum_get_digest(sum, digest, &length);

    g_autofree char *text = g_base64_encode(digest, length);
    return g_strdup_printf("SHA256:%.*s", (int)strcspn(text, "="), text);
}
